// Package valuekeys finds the keys in a chart's values that look mistyped.
package valuekeys

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/nearest"
)

// MaxUnknown is the most keys that are reported.
const MaxUnknown = 20

const (
	// maxComparisons bounds the work for values and charts with very many keys.
	maxComparisons = 200_000
	// shortestOpenKey is the shortest key that is judged in an open map. Among shorter ones, http and https are both right.
	shortestOpenKey = 5
)

var (
	// freeMap matches the names of maps whose keys are the user's to choose.
	freeMap = regexp.MustCompile(`(?i)(annotations|labels|selector|env|envs|envvars|environment)$`)
	// dataKey matches what is more likely a file's or a variable's name than a setting's.
	dataKey = regexp.MustCompile(`[./]|^[A-Z0-9_]+$`)
)

// Chart is what is known of a chart.
type Chart struct {
	// Defaults is its values.yaml.
	Defaults map[string]any
	// Reads is what its templates take from the values. The zero value stands for nothing.
	Reads Reads
	// Subcharts has its dependencies under their aliases or names, with nil for one whose content isn't known.
	Subcharts map[string]*Chart
}

// Unknown is a key that the chart doesn't have, and that is near one which it has.
type Unknown struct {
	// Path and Nearest are whole paths, such as persistence.enabled.
	Path, Nearest string
}

// Message says what is wrong with Path.
func (u Unknown) Message() string {
	return fmt.Sprintf("the chart has no such key; did you mean %s?", u.Nearest)
}

// UnknownValues returns, in order, the keys of given that are near misses of the chart's.
// A key that is near none is not reported, since many charts read more than their values.yaml lists.
func UnknownValues(chart Chart, given map[string]any) []Unknown {
	var s search
	s.inMap(place{chart: &chart, defaults: []map[string]any{chart.Defaults}}, given)
	return s.found
}

// place is one map in the values.
type place struct {
	// chart is nil inside a subchart whose content isn't known.
	chart *Chart
	// path leads here from the top of all values, and inChart from the top of chart's.
	path, inChart []string
	// defaults has what the chart, and the charts above it, say for this map.
	defaults []map[string]any
	// above has the charts above, which can read a subchart's values too.
	above []place
}

func (p place) enter(key string) place {
	next := place{chart: p.chart, path: with(p.path, key), inChart: with(p.inChart, key), above: p.above}
	for _, defaults := range p.defaults {
		if inner, isMap := defaults[key].(map[string]any); isMap {
			next.defaults = append(next.defaults, inner)
		}
	}
	if subchart, isSubchart := p.subcharts()[key]; isSubchart {
		next.chart, next.inChart, next.above = subchart, nil, append(slices.Clip(p.above), p)
		if subchart != nil {
			next.defaults = append(next.defaults, subchart.Defaults)
		}
	}
	return next
}

func (p place) subcharts() map[string]*Chart {
	if p.chart == nil || len(p.inChart) > 0 {
		return nil
	}
	return p.chart.Subcharts
}

// keys returns, in order, the keys that the charts list for this map.
func (p place) keys() []string {
	keys := slices.Collect(maps.Keys(p.subcharts()))
	for _, defaults := range p.defaults {
		keys = slices.AppendSeq(keys, maps.Keys(defaults))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (p place) isRead(key string) bool {
	return p.chart != nil && p.chart.Reads.has(with(p.inChart, key)) ||
		slices.ContainsFunc(p.above, func(parent place) bool { return parent.chart.Reads.has(with(p.path[len(parent.path):], key)) })
}

// isOpen reports whether the chart may use keys of this map that it never names.
func (p place) isOpen() bool {
	return p.chart == nil || p.chart.Reads.takesWhole(p.inChart)
}

type search struct {
	found       []Unknown
	comparisons int
}

func (s *search) inMap(at place, given map[string]any) {
	known := at.keys()
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if len(s.found) == MaxUnknown || s.comparisons > maxComparisons || len(known) == 0 {
			return
		}
		// Any subchart may read any key of global.
		if key == "global" && len(at.inChart) == 0 {
			continue
		}
		if _, isKnown := slices.BinarySearch(known, key); isKnown {
			if inner, isMap := given[key].(map[string]any); isMap && !freeMap.MatchString(key) {
				s.inMap(at.enter(key), inner)
			}
			continue
		}
		s.comparisons += len(known)
		if meant := meantBy(key, known, at); meant != "" {
			above := dotted(at.path)
			s.found = append(s.found, Unknown{Path: above + key, Nearest: above + meant})
		}
	}
}

// meantBy returns the known key that an unknown one is a slip for, or "".
func meantBy(key string, known []string, at place) string {
	meant := nearest.Of(key, known)
	if meant == "" || at.isRead(key) {
		return ""
	}
	isSibling := strings.TrimRight(key, "0123456789") == strings.TrimRight(meant, "0123456789")
	isPlainSlip := nearest.OneSlipApart(key, meant) && min(len(key), len(meant)) >= shortestOpenKey &&
		!dataKey.MatchString(key) && !isSibling
	if at.isOpen() && !isPlainSlip {
		return ""
	}
	return meant
}

func with(path []string, key string) []string {
	return append(slices.Clip(path), key)
}
