package policy

import (
	"time"
	// The image has no zone files.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"
)

// NextTick returns the first tick of a cron expression after a time, or zero. A time of day
// that the clocks skip ticks as they jump, and one that they repeat ticks the first time only.
// The cron library would drop the one and double the other, so it sees wall times alone.
func NextTick(expression, timeZone string, after time.Time) time.Time {
	schedule, err := cron.ParseStandard(expression)
	if err != nil {
		return time.Time{}
	}
	zone, err := time.LoadLocation(timeZone)
	if err != nil {
		return time.Time{}
	}
	for wall := schedule.Next(wallTime(after.In(zone))); !wall.IsZero(); wall = schedule.Next(wall) {
		if tick := firstReached(wall, zone); tick.After(after) {
			return tick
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
