package engines

import (
	"strconv"
	"strings"
	"time"
)

// ParsePeriod reads a parameter that is a duration such as 720h, or a number of days such as 30d, and checks its range.
func ParsePeriod(text string, least, most time.Duration) (period time.Duration, isValid bool) {
	period, err := time.ParseDuration(text)
	if number, isInDays := strings.CutSuffix(text, "d"); isInDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		period = time.Duration(days) * 24 * time.Hour
	}
	return period, err == nil && period >= least && period <= most
}
