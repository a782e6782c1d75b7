// Package retention decides which of an instance's backups a retention lets go.
//
// A rule counts only the periods that have a backup, and never measures an age. So neither
// an outage nor a clock that jumps forwards can use up a rule: only a newer backup can.
package retention

import (
	"cmp"
	"slices"
	"time"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// MaxClockSkew is how far ahead of ours an engine's clock is taken to be, at most.
const MaxClockSkew = time.Hour

// State says what a backup is worth.
type State int

const (
	// Unsettled is a backup that may yet turn out either way. It stays, and counts for no rule.
	Unsettled State = iota
	// Restorable is a good backup.
	Restorable
	// Failed is a backup that lacks some or all of its data.
	Failed
)

// Point is what the rules need to know of a restore point.
type Point struct {
	// Name is unique among the points.
	Name string
	// TakenAt is by the engine's clock, and ListedAt, the point's creation, by the server's.
	TakenAt, ListedAt time.Time
	State             State
	IsVerified        bool
	IsPinned          bool
	// Expires is set if the engine will delete the backup by itself.
	Expires bool
}

// Policy is a retention, and the time zone of its periods.
type Policy struct {
	opsv1alpha1.Retention
	Zone *time.Location
}

// Surplus names the points that may be deleted, oldest first. They must all be of one instance, one engine and one owner.
func (p Policy) Surplus(points []Point, now time.Time) []string {
	if max(p.Last, p.Hourly, p.Daily, p.Weekly, p.Monthly, p.Yearly) <= 0 {
		return nil
	}
	// A point from the future would be the newest, and push out real ones. It stays, since our own clock may be the wrong one.
	settled := without(points, func(point Point) bool { return point.State == Unsettled || point.TakenAt.Sub(now) > MaxClockSkew })
	slices.SortFunc(settled, func(a, b Point) int { return cmp.Or(b.TakenAt.Compare(a.TakenAt), cmp.Compare(b.Name, a.Name)) })
	restorable := without(settled, func(point Point) bool { return point.State != Restorable })
	lasting := without(restorable, func(point Point) bool { return point.Expires })

	// A failed backup, or one that will expire, stays as long as a sound one would, but never in the place of one.
	kept := map[string]bool{}
	for _, newestFirst := range [][]Point{settled, restorable, lasting} {
		p.keep(newestFirst, kept)
	}
	if len(restorable) > 0 {
		// An engine whose clock has gone back dates its newest backup before older ones.
		lastListed := slices.MaxFunc(restorable, func(a, b Point) int { return a.ListedAt.Compare(b.ListedAt) })
		kept[lastListed.Name] = true
	}

	var surplus []string
	for _, point := range slices.Backward(settled) {
		if !kept[point.Name] && !point.IsPinned {
			surplus = append(surplus, point.Name)
		}
	}
	return surplus
}

// keep adds to kept the newest point, the newest verified one, and those that a rule asks for.
func (p Policy) keep(newestFirst []Point, kept map[string]bool) {
	for _, point := range newestFirst[:min(len(newestFirst), max(int(p.Last), 1))] {
		kept[point.Name] = true
	}
	if i := slices.IndexFunc(newestFirst, func(point Point) bool { return point.IsVerified }); i >= 0 {
		kept[newestFirst[i].Name] = true
	}
	for _, rule := range []struct {
		count    int32
		periodOf func(time.Time) period
	}{{p.Hourly, hourOf}, {p.Daily, dayOf}, {p.Weekly, weekOf}, {p.Monthly, monthOf}, {p.Yearly, yearOf}} {
		seen := map[period]bool{}
		for _, point := range newestFirst {
			if len(seen) >= int(rule.count) {
				break
			}
			if own := rule.periodOf(point.TakenAt.In(p.Zone)); !seen[own] {
				seen[own], kept[point.Name] = true, true
			}
		}
	}
}

func without(points []Point, isLeftOut func(Point) bool) []Point {
	return slices.DeleteFunc(slices.Clone(points), isLeftOut)
}
