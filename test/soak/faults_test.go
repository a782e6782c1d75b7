package soak

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

const (
	roundsPerRest = 2
	// kube-apiserver can take as long to start as all other faults take together.
	roundsPerHostKill = 4
)

// trial is a site under load, and what watches it.
type trial struct {
	*site
	workload        *workload
	registers       *registers
	witness         *witness
	found           *breaches
	dice            *rand.Rand
	round, injected int
}

func TestFaults(t *testing.T) {
	t.Parallel()
	r := &trial{site: startSite(t), found: &breaches{}, dice: dice(0)}
	viaProxy := r.proxy.route(t, tenantsRoute, tenantAccount(t, r.Env))
	r.workload = newWorkload(t, r.Env, viaProxy, r.found, 500*time.Millisecond)
	r.witness = startWitness(t, r.Env, r.workload.ledger, r.found)
	r.registers = newRegisters(t, direct(r.Env, cluster.APIServer), direct(r.Env, secondServer), viaProxy)

	var settling []time.Duration
	for r.injected < *faultCount {
		stopTenants, stopRegisters := r.workload.start(t), r.registers.start(t)
		for end := r.round + roundsPerRest; r.round < end && r.injected < *faultCount; r.round++ {
			r.injectEachKind()
		}
		stopTenants()
		stopRegisters()
		// Without this rest, the next restart would mend whatever is stuck.
		began := time.Now()
		stuck := r.workload.settle(t, controllers...)
		settling = append(settling, time.Since(began).Round(100*time.Millisecond))
		t.Logf("round %d settled in %s; %s", r.round, settling[len(settling)-1], r.witness)
		history, broken := r.registers.check(t)
		wantNone(t, slices.Concat(stuck, broken, r.verdict()))
		t.Logf("every promise holds after %d faults; %s", r.injected, history)
	}
	slices.Sort(settling)
	t.Logf("seed %d, %d faults; settling took %s at the median and %s at most", *seed, r.injected, settling[len(settling)/2], slices.Max(settling))
	t.Log(r.workload.ledger)
	r.plantFaults()
}

func (r *trial) injectEachKind() {
	deck := slices.Clone(faults)
	if r.round > 0 {
		r.dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	} else {
		r.until("each engine to succeed", r.witness.everyEngineSucceeded)
	}
	for _, fault := range deck {
		if fault.name == killHost && r.round%roundsPerHostKill != 0 {
			continue
		}
		r.injected++
		began := time.Now()
		// A third of the faults strike a system that has yet to recover from the last.
		if r.dice.IntN(3) > 0 {
			started := r.witness.started()
			r.until("an Operation to start", func() bool { return r.witness.started() > started })
		}
		struck := time.Now()
		fault.inject(r)
		r.t.Logf("%s %s: %.1fs, after a wait of %.1fs", struck.Format(time.TimeOnly), fault.name, time.Since(struck).Seconds(), struck.Sub(began).Seconds())
	}
}

// verdict returns all that has gone wrong so far, but for what is merely unfinished.
func (r *trial) verdict() []breach {
	r.must(r.workload.audit)
	r.must(r.witness.catchUp)
	return append(r.found.all(), crashes(r.t, r.Env, slices.Concat(servers, controllers)...)...)
}
