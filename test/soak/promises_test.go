package soak

import (
	"fmt"
	"slices"
	"sync"
	"testing"
)

// promise names one of the checks.
type promise string

const (
	writesLast      promise = "no acknowledged write is lost"
	linearizable    promise = "the history is linearizable"
	startsOnce      promise = "no Operation starts twice"
	noOverlap       promise = "conflicting Operations never overlap"
	honestSuccess   promise = "Succeeded means that the work was done"
	workResumes     promise = "a crash costs no Upgrade, Backup or Restore"
	noFalseRefusal  promise = "an outage is never taken for a refusal"
	noUninstall     promise = "no release is uninstalled unasked"
	finalizersLetGo promise = "no finalizer hangs"
	converges       promise = "everything converges"
	noCrash         promise = "no program panics or races"
	staysFlat       promise = "nothing leaks"
	noDataLost      promise = "no data is lost"
	restorable      promise = "a Backup that succeeds can be restored"
	staysUp         promise = "no application is left down"
	noIdleStop      promise = "staging costs no downtime"
	nothingStaged   promise = "nothing staged is left behind"
	staysDeleted    promise = "a deleted namespace stays deleted"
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
