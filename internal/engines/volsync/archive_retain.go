package volsync

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
)

var withinTerm = regexp.MustCompile(`([0-9]{1,5})([ymdh])`)

// remembered replays a repository's Backups, and returns those whose snapshots restic still has, newest first.
func remembered(all []success) []success {
	slices.SortFunc(all, func(a, b success) int {
		return cmp.Or(newestFirst(a.attempt, b.attempt), b.End.Compare(a.End.Time), cmp.Compare(a.operation, b.operation))
	})
	// A full history has lost its beginning, and with it the repository's oldest snapshot.
	knowsOldest := len(all) < keptSuccesses
	var held []success
	for _, next := range slices.Backward(all[:min(len(all), keptSuccesses)]) {
		if next.Retain == nil {
			for i := range held {
				held[i].isUncertain = true
			}
		}
		if held = slices.Insert(held, 0, next); next.Retain != nil {
			held = next.Retain.keep(held, knowsOldest)
		}
	}
	return held
}

// quota is one rule of restic forget: the newest snapshot of each of so many periods stays.
type quota struct {
	room   int
	period func(time.Time) string
	last   string
}

// keep returns the snapshots, given newest first, that restic forget leaves.
func (r retain) keep(snapshots []success, knowsOldest bool) []success {
	by := func(room int32, layout string) *quota {
		return &quota{room: int(room), period: func(t time.Time) string { return t.Format(layout) }}
	}
	quotas := []*quota{
		by(r.Hourly, "2006-01-02 15"), by(r.Daily, time.DateOnly), by(r.Monthly, "2006-01"), by(r.Yearly, "2006"),
		{room: int(r.Weekly), period: func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
	}
	newest, _ := strconv.Atoi(r.Last)
	since := r.horizon(snapshots[0].Start.UTC())
	var kept []success
	for i, one := range snapshots {
		stays := i == 0 || i < newest || one.Start.After(since)
		// A rule that has room left at the end takes the oldest snapshot too.
		isOldest := knowsOldest && i == len(snapshots)-1
		for _, q := range quotas {
			if q.room <= 0 {
				continue
			}
			if period := q.period(one.Start.UTC()); period != q.last || isOldest {
				q.room, q.last, stays = q.room-1, period, true
			}
		}
		if stays {
			kept = append(kept, one)
		}
	}
	return kept
}

// horizon returns the time after which within keeps every snapshot.
func (r retain) horizon(newest time.Time) time.Time {
	amounts := map[string]int{}
	for _, term := range withinTerm.FindAllStringSubmatch(r.Within, 4) {
		amounts[term[2]], _ = strconv.Atoi(term[1])
	}
	return newest.AddDate(-amounts["y"], -amounts["m"], -amounts["d"]).Add(-time.Duration(amounts["h"]) * time.Hour)
}
