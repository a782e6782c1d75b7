// The bench command measures the API server beside CRDs with a webhook, and at scale.
// docs/performance.md describes its method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// bench is one run.
type bench struct {
	// size is the share of the full counts of objects and requests to use.
	size float64
	// profiles is the folder for profiles, or empty.
	profiles string
	report   report
}

type stage struct {
	name string
	run  func(*bench, context.Context) error
}

var stages = []stage{
	{"compare", (*bench).compare},
	{"flux", (*bench).withFlux},
	{"backlog", (*bench).backlog},
	{"flood", (*bench).flood},
	{"share", (*bench).share},
	{"lists", (*bench).lists},
	{"scale", (*bench).atScale},
}

func stageNames() string {
	names := make([]string, len(stages))
	for i, s := range stages {
		names[i] = s.name
	}
	return strings.Join(names, ",")
}

func main() {
	b := &bench{report: report{figures: map[string]float64{}}}
	dir := flag.String("dir", ".run", "The folder that gets bench.json.")
	only := flag.String("stages", stageNames(), "The stages to run, with commas.")
	flag.Float64Var(&b.size, "size", 1, "The share of the full size to run at, from 0.05 to 1. Only 1 gives the published figures.")
	flag.StringVar(&b.profiles, "profiles", "", "A folder for profiles: our server's CPU for each kind of request, and both programs' heaps. Profiling adds to the cost.")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, *dir, strings.Split(*only, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, dir string, only []string) error {
	if b.size < 0.05 || b.size > 1 {
		return errors.New("-size must be from 0.05 to 1")
	}
	for _, name := range only {
		if !slices.ContainsFunc(stages, func(s stage) bool { return s.name == name }) {
			return fmt.Errorf("-stages has %q: choose from %s", name, stageNames())
		}
	}
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.MkdirAll(cmp.Or(b.profiles, dir), 0o700)); err != nil {
		return err
	}
	b.report.figures["size"] = b.size
	// A run that fails late still shows what it has measured.
	defer b.report.print(os.Stdout)
	for _, s := range stages {
		if slices.Contains(only, s.name) {
			if err := s.run(b, ctx); err != nil {
				return fmt.Errorf("stage %s: %w", s.name, err)
			}
		}
	}
	return b.report.save(filepath.Join(dir, "bench.json"))
}

// sized scales a count by -size.
func (b *bench) sized(full int) int {
	return max(1, int(float64(full)*b.size))
}

func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}
