package policy

import (
	"slices"
	"time"
	// The image has no zone files.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// windowsOpen reports whether a type may start now and, if not, when it next may.
// That time is zero if no window ever opens.
func windowsOpen(windows []opsv1alpha1.MaintenanceWindow, operationType opsv1alpha1.OperationType, now time.Time) (open bool, next time.Time) {
	open = true
	for _, window := range windows {
		if !binds(window, operationType) {
			continue
		}
		open = false
		opens := openingAfter(window, now.Add(-window.Duration.Value()))
		switch {
		case opens.IsZero():
		case !opens.After(now):
			return true, time.Time{}
		case next.IsZero() || opens.Before(next):
			next = opens
		}
	}
	return open, next
}

func binds(window opsv1alpha1.MaintenanceWindow, operationType opsv1alpha1.OperationType) bool {
	return len(window.Types) == 0 || slices.Contains(window.Types, operationType)
}

// openingAfter returns the first opening after a time, or zero. A time of day that the
// clocks skip opens as they jump, and one that they repeat opens the first time only.
// The cron library would drop the one and double the other, so it sees wall times alone.
func openingAfter(window opsv1alpha1.MaintenanceWindow, after time.Time) time.Time {
	schedule, err := cron.ParseStandard(window.Schedule)
	if err != nil {
		return time.Time{}
	}
	zone, err := time.LoadLocation(window.TimeZone)
	if err != nil {
		return time.Time{}
	}
	for wall := schedule.Next(wallTime(after.In(zone))); !wall.IsZero(); wall = schedule.Next(wall) {
		if opens := firstReached(wall, zone); opens.After(after) {
			return opens
		}
	}
	return time.Time{}
}

// wallTime returns what the clocks show at t, as if that were UTC.
func wallTime(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstReached returns the first moment at which the zone's clocks show wall or later.
func firstReached(wall time.Time, zone *time.Location) time.Time {
	// No zone is a day ahead of UTC. Walk its periods of constant offset from there.
	t := wall.Add(-24 * time.Hour).In(zone)
	for wallTime(t).Before(wall) {
		reached := t.Add(wall.Sub(wallTime(t)))
		if _, end := t.ZoneBounds(); end.After(t) && !reached.Before(end) {
			reached = end
		}
		t = reached
	}
	return t
}
