// Package soak holds the product to its promises under faults, a failing store and long churn.
// Without flags each test runs its short form. docs/reliability.md describes them.
package soak

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

var (
	seed       = flag.Uint64("seed", 1, "Seeds the order of the faults, and each client's choices.")
	faultCount = flag.Int("faults", 1, "The least number of faults. They come in rounds, of which the first holds each kind once.")
	churnTime  = flag.Duration("churn", 20*time.Second, "How long the churn lasts.")
	programDir = flag.String("programs", "", "A folder with an apiserver and a controller to run in place of a fresh build.")
)

// patience is the longest that anything may take: finalizers are promised to let go in five minutes.
const patience = 6 * time.Minute

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, cluster.Options{}))
}

func startCluster(t *testing.T, options cluster.Options) *harness.Env {
	t.Helper()
	if *programDir != "" {
		options.Programs = map[string]string{}
		for _, name := range []string{cluster.APIServer, cluster.Controller} {
			options.Programs[name] = filepath.Join(*programDir, name)
		}
	}
	return harness.Start(t, options)
}

// dice returns one of the seed's independent streams.
func dice(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, uint64(stream)))
}

func pick[T any](dice *rand.Rand, choices ...T) T {
	return choices[dice.IntN(len(choices))]
}

func shuffle[T any](dice *rand.Rand, items []T) {
	dice.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

// pause lets time pass, and reports whether the context is still alive.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

// repeat calls each step again and again, in a goroutine of its own, until the returned
// function is called or the test ends. A step that has begun is never cut short by that call.
func repeat(t *testing.T, pace time.Duration, steps ...func(context.Context)) (stop func()) {
	running, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for _, step := range steps {
		group.Go(func() {
			for pause(running, pace) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				step(ctx)
				cancel()
			}
		})
	}
	stop = func() {
		cancel()
		group.Wait()
	}
	t.Cleanup(stop)
	return stop
}
