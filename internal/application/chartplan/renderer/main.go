// Package renderer is the process that chartplan.Compute starts. It fetches a chart, renders it
// as helm-controller would, and asks the cluster in dry runs what would come of each object.
//
// It is the only code of ours that runs a chart, and only the controller may link it.
package renderer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
)

const (
	// maxStackBytes has room for the thousand nested includes that Helm allows.
	maxStackBytes = 16 << 20
	// collectAtBytes makes the garbage collector work harder well before the limit.
	collectAtBytes = chartplan.MaxMemoryBytes / 2
	watchInterval  = 20 * time.Millisecond
)

// RunIfAsked does the renderer's work and ends the process, if that was started for it. A program calls it before anything else.
func RunIfAsked() {
	if len(os.Args) != 2 || os.Args[1] != chartplan.Command {
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run() error {
	// The libraries' warnings quote values, and would crowd out the line that says why the process died.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	log.SetOutput(io.Discard)
	klog.SetLogger(logr.Discard())
	controllerlog.SetLogger(logr.Discard())

	debug.SetMaxStack(maxStackBytes)
	debug.SetMemoryLimit(collectAtBytes)
	go watchMemory()
	if err := limitMemory(); err != nil {
		return fmt.Errorf("limiting memory: %w", err)
	}
	var job chartplan.Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return fmt.Errorf("reading the job: %w", err)
	}
	go func() {
		// The input ends when the parent does, however that dies.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	return json.NewEncoder(os.Stdout).Encode(answer(context.Background(), job))
}

// watchMemory ends the process once it has passed its limit, also where the kernel doesn't.
func watchMemory() {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(watchInterval) {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > chartplan.MaxMemoryBytes {
			// The parent looks for the words that Go's runtime has for it.
			fmt.Fprintln(os.Stderr, "error: out of memory")
			os.Exit(1)
		}
	}
}
