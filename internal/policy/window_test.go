package policy

import (
	"testing"
	"time"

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
