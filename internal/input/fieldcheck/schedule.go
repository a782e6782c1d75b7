package fieldcheck

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const maxCronLength = 512

// Cron checks a required cron expression.
func Cron(value string, path *field.Path) field.ErrorList {
	const form = `a cron expression of five fields, such as "0 2 * * 6"`
	invalid := func(detail string) field.ErrorList { return field.ErrorList{field.Invalid(path, value, detail)} }
	switch {
	case value == "":
		return field.ErrorList{field.Required(path, form)}
	case len(value) > maxCronLength:
		return field.ErrorList{field.TooLong(path, nil, maxCronLength)}
	case strings.Contains(value, "TZ="):
		return invalid("must not name a time zone; use the field timeZone")
	case strings.HasPrefix(value, "@every"):
		return invalid("@every has no fixed times; use " + form)
	}
	schedule, err := cron.ParseStandard(value)
	if err != nil {
		return invalid(fmt.Sprintf("must be %s: %v", form, err))
	}
	// A field of only commas parses, and the search below would then step through years of minutes.
	if times, ok := schedule.(*cron.SpecSchedule); ok && (times.Minute == 0 || times.Hour == 0) {
		return invalid("must be " + form)
	}
	// The search from any date finds every day that exists, leap days too.
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return invalid("names a day that never comes")
	}
	return nil
}

// TimeZone checks an optional IANA time zone.
func TimeZone(value string, path *field.Path) field.ErrorList {
	if _, err := time.LoadLocation(value); err != nil || strings.EqualFold(value, "Local") {
		return field.ErrorList{field.Invalid(path, value, "must be an IANA time zone, such as Europe/Berlin or UTC")}
	}
	return nil
}
