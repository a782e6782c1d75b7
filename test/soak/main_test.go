// Package soak holds the product to its promises under faults, a failing store and long churn.
// Without flags each test runs its short form. docs/reliability.md describes them.
package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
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

// promise names one of the checks.
type promise string

const (
	writesLast      promise = "no acknowledged write is lost"
	linearizable    promise = "the history is linearizable"
	startsOnce      promise = "no Operation starts twice"
	noOverlap       promise = "conflicting Operations never overlap"
	honestSuccess   promise = "Succeeded means that the work was done"
	noFalseRefusal  promise = "an outage is never taken for a refusal"
	noUninstall     promise = "no release is uninstalled unasked"
	finalizersLetGo promise = "no finalizer hangs"
	converges       promise = "everything converges"
	noCrash         promise = "no program panics or races"
	staysFlat       promise = "nothing leaks"
)

// breach is a broken promise.
type breach struct {
	promise promise
	detail  string
}

func breachOf(broken promise, format string, args ...any) breach {
	return breach{broken, fmt.Sprintf(format, args...)}
}

func (b breach) Error() string {
	return fmt.Sprintf("broken: %s: %s", b.promise, b.detail)
}

// breaches collects what the checks that run in the background find.
type breaches struct {
	mu    sync.Mutex
	found []breach
}

func (b *breaches) add(broken promise, format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.found = append(b.found, breachOf(broken, format, args...))
}

func (b *breaches) all() []breach {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.found)
}

func wantNone(t *testing.T, found []breach) {
	t.Helper()
	for _, b := range found {
		t.Error(b)
	}
	if t.Failed() {
		t.FailNow()
	}
}
