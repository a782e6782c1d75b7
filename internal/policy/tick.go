package policy

import (
	"time"
	// The image has no zone files.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxSetBack is how far the clock may go back before ticks go on from the new time. Within it, none runs twice.
const MaxSetBack = 24 * time.Hour

// Ticks is the schedule of an OperationSchedule or a FleetOperation, and what its status remembers.
type Ticks struct {
	Expression, TimeZone string
	CreatedAt            time.Time
	// IsNew is true until the controller has written a status.
	IsNew bool
	// Next is status.nextScheduleTime.
	Next *metav1.Time
}

// Due returns the latest tick that has come and hasn't been dealt with, or zero.
func (t Ticks) Due(now time.Time) time.Time {
	after := func(moment time.Time) time.Time { return NextTick(t.Expression, t.TimeZone, moment) }
	var first time.Time
	switch {
	case t.IsNew:
		first = after(t.CreatedAt)
	case t.Next != nil && after(t.Next.Add(-time.Second)).Equal(t.Next.Time):
		first = t.Next.Time
	}
	// Otherwise it was suspended or given other times, and owes nothing for the past.
	if first.IsZero() || first.After(now) {
		return time.Time{}
	}
	// Looking back in growing steps keeps a long outage from costing a step for each tick.
	latest := first
	for back := time.Minute; now.Add(-back).After(first); back *= 2 {
		if tick := after(now.Add(-back)); !tick.After(now) {
			latest = tick
			break
		}
	}
	for tick := after(latest); !tick.IsZero() && !tick.After(now); tick = after(tick) {
		latest = tick
	}
	return latest
}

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
