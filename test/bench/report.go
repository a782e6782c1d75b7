package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// report holds what a run has measured.
type report struct {
	figures map[string]float64
	rows    []row
}

// row is one kind of request, sent to one design or cluster.
type row struct {
	request, to string
	clients     int
	sample      sample
}

type target struct {
	key     string
	atLeast bool
	bound   float64
}

var targets = []target{
	{"create", true, 1.5}, {"apply", true, 2}, {"status", true, 1.5}, {"get", true, 1.1},
	{"listJSON", true, 3.5}, {"listProtobuf", true, 7}, {"heap", true, 3},
	{"writesPerInstance", false, 6}, {"eventsPerInstance", false, 3}, {"flaps", false, 0}, {"slowestListSeconds", false, 2},
	{"writesAtRest", false, 0}, {"writesOnRestart", false, 0},
	{"convergeVsPlainClient", false, 1.5}, {"serverMiB", false, 450}, {"controllerMiB", false, 300}, {"growthAtTenfold", false, 1.2},
	{"shareGrowthPerStoredBytes", false, 3},
}

func (r *report) set(key string, value float64) {
	r.figures[key] = math.Round(value*100) / 100
	say("%s: %g", key, r.figures[key])
}

// setLatency records <prefix>P50Ms and <prefix>P99Ms.
func (r *report) setLatency(prefix string, s sample) {
	r.set(prefix+"P50Ms", milliseconds(s.percentile(50)))
	r.set(prefix+"P99Ms", milliseconds(s.percentile(99)))
}

func (r *report) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	line("\nREQUEST\tTO\tCLIENTS\tCOUNT\tCPU MS\tIN OUR SERVER\tP50 MS\tP99 MS\tPER SECOND")
	for _, row := range r.rows {
		s := row.sample
		line("%s\t%s\t%d\t%d\t%.2f\t%.0f%%\t%.1f\t%.1f\t%.1f", row.request, row.to, row.clients, len(s.latencies),
			s.cost(), 100*s.own.Seconds()/s.cpu.Seconds(), milliseconds(s.percentile(50)), milliseconds(s.percentile(99)), float64(len(s.latencies))/s.elapsed.Seconds())
	}
	line("\nKEY\tMEASURED\tTARGET")
	rest := maps.Clone(r.figures)
	for _, t := range targets {
		value, measured := rest[t.key]
		if !measured {
			continue
		}
		delete(rest, t.key)
		sign, verdict := "<=", "met"
		if t.atLeast {
			sign = ">="
		}
		if t.atLeast && value < t.bound || !t.atLeast && value > t.bound {
			verdict = "MISSED"
		}
		line("%s\t%g\t%s %g, %s", t.key, value, sign, t.bound, verdict)
	}
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		line("%s\t%g\t", key, rest[key])
	}
	_ = table.Flush()
}

func (r *report) save(path string) error {
	content, err := json.MarshalIndent(r.figures, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}

func milliseconds(d time.Duration) float64 {
	return float64(d) / float64(time.Millisecond)
}
