package soak

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

const roundsPerRest = 2

// trial is a site under load, and what watches it.
type trial struct {
	*site
	mix             mix
	workload        *workload
	registers       *registers
	witness         *witness
	found           *breaches
	dice            *rand.Rand
	round, injected int
	// onStrike, if set, is called at the moment that a fault which has waited for a write strikes.
	onStrike func()
	// isOversleeping is set while a former leader stays paused through other faults.
	isOversleeping atomic.Bool
}

func TestFaults(t *testing.T) {
	t.Parallel()
	r := &trial{site: startSite(t, cluster.Options{}), mix: controlPlaneMix, found: &breaches{}, dice: dice(0)}
	viaProxy := r.proxy.route(t, tenantsRoute, tenantAccount(t, r.Env))
	r.workload = newWorkload(t, r.Env, viaProxy, r.found, 500*time.Millisecond)
	r.witness = startWitness(t, r.Env, newReferee(r.workload.ledger, r.found), controlPlaneKeys)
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

// deck returns this round's faults. The first round has every kind, in the order of the mix.
func (r *trial) deck() []fault {
	deck := slices.DeleteFunc(slices.Clone(r.mix.faults), func(f fault) bool { return r.round%(1+f.roundsOff) != 0 })
	if r.round > 0 {
		shuffle(r.dice, deck)
	}
	return deck
}

func (r *trial) injectEachKind() {
	if r.round == 0 {
		r.until("each engine to succeed", r.witness.everyEngineSucceeded)
	}
	for _, fault := range r.deck() {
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
