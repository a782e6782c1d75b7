package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestWindowsOpen(t *testing.T) {
	type windows = []opsv1alpha1.MaintenanceWindow
	nightly := windows{{Schedule: "30 2 * * *", Duration: "1h", TimeZone: "Europe/Berlin"}}
	short := windows{{Schedule: "30 2 * * *", Duration: "10m", TimeZone: "Europe/Berlin"}}
	const open, never = "open", "never"
	tests := []struct {
		name      string
		windows   windows
		now, want string
	}{
		{"no window", nil, "2027-01-10T12:00:00Z", open},
		{"a window for other types", windows{{Schedule: "0 2 * * *", Duration: "1h", Types: []opsv1alpha1.OperationType{"Restore"}}}, "2027-01-10T12:00:00Z", open},
		{"just before", nightly, "2027-01-10T01:29:59.5Z", "2027-01-10T01:30:00Z"},
		{"as it opens", nightly, "2027-01-10T01:30:00Z", open},
		{"its last moment", nightly, "2027-01-10T02:29:59.9Z", open},
		{"as it closes", nightly, "2027-01-10T02:30:00Z", "2027-01-11T01:30:00Z"},
		{"in summer", nightly, "2027-07-10T00:00:00Z", "2027-07-10T00:30:00Z"},
		{"UTC by default", windows{{Schedule: "@daily", Duration: "1h"}}, "2027-01-10T12:00:00+05:00", "2027-01-11T00:00:00Z"},
		{"across midnight", windows{{Schedule: "0 22 * * 6", Duration: "6h"}}, "2027-01-10T03:00:00Z", open},
		{"the soonest of two", windows{{Schedule: "0 20 * * *", Duration: "1h"}, {Schedule: "0 14 * * *", Duration: "1h"}}, "2027-01-10T12:00:00Z", "2027-01-10T14:00:00Z"},
		{"a skipped time opens as the clocks jump", nightly, "2027-03-28T00:00:00Z", "2027-03-28T01:00:00Z"},
		{"and stays open for its whole length", nightly, "2027-03-28T01:59:00Z", open},
		{"a repeated time opens the first time", short, "2027-10-31T00:00:00Z", "2027-10-31T00:30:00Z"},
		{"and not the second", short, "2027-10-31T01:35:00Z", "2027-11-01T01:30:00Z"},
		{"nor is it due again in the repeated hour", short, "2027-10-31T01:15:00Z", "2027-11-01T01:30:00Z"},
		{"a skipped midnight", windows{{Schedule: "@daily", Duration: "1h", TimeZone: "America/Santiago"}}, "2027-09-05T03:00:00Z", "2027-09-05T04:00:00Z"},
		{"a jump of half an hour", windows{{Schedule: "15 2 * * *", Duration: "1h", TimeZone: "Australia/Lord_Howe"}}, "2027-10-02T15:00:00Z", "2027-10-02T15:30:00Z"},
		{"a day that doesn't exist", windows{{Schedule: "0 0 30 2 *", Duration: "1h"}}, "2027-01-10T12:00:00Z", never},
		{"a malformed window stays shut", windows{{Schedule: "soon", Duration: "1h"}}, "2027-01-10T12:00:00Z", never},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			now, err := time.Parse(time.RFC3339, test.now)
			if err != nil {
				t.Fatal(err)
			}
			got := open
			if isOpen, next := windowsOpen(test.windows, opsv1alpha1.TypeUpgrade, now); next.IsZero() && !isOpen {
				got = never
			} else if !isOpen {
				got = next.UTC().Format(time.RFC3339)
			}
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

// A valid window that is shut names the very moment at which it opens, in any zone and across any change of the clocks.
func FuzzWindow(f *testing.F) {
	f.Add("30 2 * * *", "Europe/Berlin", "1h", uint32(1806192000))
	f.Add("*/20 0-3 * * 0", "Australia/Lord_Howe", "10m", uint32(1822489200))
	f.Add("@monthly", "Pacific/Apia", "36h", uint32(1325160000))
	f.Add("0 0 29 2 *", "", "1s", uint32(0))
	f.Fuzz(func(t *testing.T, schedule, zone, length string, seconds uint32) {
		window := opsv1alpha1.MaintenanceWindow{Schedule: schedule, TimeZone: zone, Duration: appsv1alpha1.Duration(length)}
		errs := slices.Concat(fieldcheck.Cron(schedule, nil), fieldcheck.TimeZone(zone, nil), fieldcheck.Duration(window.Duration, nil, 365*24*time.Hour))
		if len(errs) > 0 || length == "" {
			return
		}
		at := func(now time.Time) (bool, time.Time) {
			return windowsOpen([]opsv1alpha1.MaintenanceWindow{window}, opsv1alpha1.TypeBackup, now)
		}
		// This ends before 2096, after which a leap day is further off than the cron library looks.
		now := time.Unix(int64(seconds%3_900_000_000), 0)
		open, next := at(now)
		if open {
			return
		}
		if !next.After(now) {
			t.Fatalf("shut at %s, and opens at %s", now, next)
		}
		for _, early := range []time.Time{now.Add(next.Sub(now) / 2), next.Add(-time.Nanosecond)} {
			if open, then := at(early); open || !then.Equal(next) {
				t.Errorf("opens at %s, but at %s it is open: %t, or opens at %s", next, early, open, then)
			}
		}
		for _, inside := range []time.Time{next, next.Add(window.Duration.Value() - time.Nanosecond)} {
			if open, _ := at(inside); !open {
				t.Errorf("opens at %s, but is shut at %s", next, inside)
			}
		}
	})
}
