package main

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

var (
	withinPattern = regexp.MustCompile(`^(\d{1,6}[ymdh])+$`)
	withinTerm    = regexp.MustCompile(`(\d+)(.)`)
)

// retain is the rules of `restic forget`.
type retain struct {
	Hourly, Daily, Weekly, Monthly, Yearly, Last int
	Within                                       string
}

// expired returns the snapshots that `restic forget` would drop. Times are newest first.
func (p retain) expired(times []time.Time) ([]time.Time, error) {
	if p == (retain{}) {
		p.Last = 1
	}
	oldest, err := p.oldestWithin(times[0])
	if err != nil {
		return nil, err
	}
	format := func(layout string) func(time.Time) string {
		return func(t time.Time) string { return t.Format(layout) }
	}
	// Each rule keeps the newest snapshot of its latest periods.
	rules := []struct {
		left   int
		period func(time.Time) string
		seen   string
	}{
		{left: p.Last, period: format(time.RFC3339Nano)},
		{left: p.Hourly, period: format("2006010215")},
		{left: p.Daily, period: format("20060102")},
		{left: p.Weekly, period: func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
		{left: p.Monthly, period: format("200601")},
		{left: p.Yearly, period: format("2006")},
	}
	var expired []time.Time
	for i, taken := range times {
		keep := taken.After(oldest)
		for j := range rules {
			// A rule with room to spare also keeps the oldest snapshot.
			if rule := &rules[j]; rule.left > 0 && (rule.period(taken) != rule.seen || i == len(times)-1) {
				rule.left, rule.seen, keep = rule.left-1, rule.period(taken), true
			}
		}
		if !keep {
			expired = append(expired, taken)
		}
	}
	return expired, nil
}

// oldestWithin returns the time after which `within` keeps every snapshot.
func (p retain) oldestWithin(newest time.Time) (time.Time, error) {
	if p.Within != "" && !withinPattern.MatchString(p.Within) {
		return newest, fmt.Errorf("invalid argument %q for --keep-within", p.Within)
	}
	units := map[string]int{}
	for _, term := range withinTerm.FindAllStringSubmatch(p.Within, -1) {
		units[term[2]], _ = strconv.Atoi(term[1]) // The pattern admits only short numbers.
	}
	return newest.AddDate(-units["y"], -units["m"], -units["d"]).Add(-time.Duration(units["h"]) * time.Hour), nil
}
