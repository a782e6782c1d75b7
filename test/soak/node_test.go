//go:build e2e

package soak

import (
	"context"
	"errors"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

var faultPace = flag.Duration("pace", 3500*time.Millisecond, "On a node, the time from one fault to the next, on average, if they take no longer.")

const (
	notesChart    = "notes"
	faultsPerRest = 70
)

// nodeRecords is what the owners share.
type nodeRecords struct {
	witness *witness
	history *history
	tally   *tally
	// charts is the URL of the registry that holds chart notes.
	charts string
}

// nodeTrial is a trial with a real node, whose tenants have data.
type nodeTrial struct {
	*trial
	records *nodeRecords
	owners  []*owner
	// due holds the faults that are left of this round.
	due []fault
}

func TestNodeFaults(t *testing.T) {
	r := startNodeTrial(t)
	began := time.Now()
	for r.injected < *faultCount {
		rest := r.startOwners()
		r.until("each application to have a backup", func() bool {
			return len(r.found.all()) > 0 || !slices.ContainsFunc(r.owners, func(o *owner) bool { return !o.hasBackup.Load() })
		})
		r.injectAtPace(min(faultsPerRest, *faultCount-r.injected))
		restBegan := time.Now()
		rest()
		r.until("a paused leader to wake", r.hasStandby)
		if len(r.found.all()) == 0 {
			r.report(r.workload.settle(t, controllers...))
		}
		r.report(r.verdict(), r.auditData())
		t.Logf("every promise holds after %d faults; the rest took %s", r.injected, time.Since(restBegan).Round(time.Second))
	}
	r.restoreByEachMethod()
	t.Logf("seed %d, %d faults in %s", *seed, r.injected, time.Since(began).Round(time.Second))
	r.summarize()
	r.plantNodeFaults()
}

func startNodeTrial(t *testing.T) *nodeTrial {
	t.Setenv("NODE_ARGO", "0")
	r := &nodeTrial{trial: &trial{site: startSite(t, cluster.Options{Node: true}), mix: nodeMix, found: &breaches{}, dice: dice(0)}}
	r.keep(append(slices.Clone(csiPrograms), tools.VolSync.Name)...)
	history := openHistory(t, r.Env)
	t.Logf("follow the run in %s", history.file.Name())
	r.proxy.reportWrites(history.write)
	r.workload = connectWorkload(t, r.Env, r.proxy.route(t, tenantsRoute, tenantAccount(t, r.Env)), r.found)
	r.workload.leftovers = r.leftovers
	r.witness = startWitness(t, r.Env, newReferee(r.workload.ledger, r.found), nodeKeys, history.change)

	registry := r.Registry()
	for _, version := range []string{firstVersion, otherVersion, damagingVersion} {
		registry.Push(t, r.Chart(t, notesChart, version))
	}
	r.records = &nodeRecords{witness: r.witness, history: history, tally: newTally(), charts: registry.URL}
	for id, method := range methods {
		user := &tenant{workload: r.workload, id: id, dice: dice(100 + id)}
		r.workload.tenants = append(r.workload.tenants, user)
		r.owners = append(r.owners, &owner{
			tenant: user, nodeRecords: r.records, method: method, patience: patience,
			retained: map[string]files{}, unsure: sets.New[string](), volumes: map[string]string{},
		})
	}
	return r
}

// startOwners has them work until rest is called, which waits for each to finish its task. A broken promise stops them all at once.
func (r *nodeTrial) startOwners() (rest func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var mustRest atomic.Bool
	var group sync.WaitGroup
	for _, o := range r.owners {
		group.Go(func() {
			var broken breach
			if errors.As(o.work(ctx, mustRest.Load), &broken) {
				r.found.add(broken.promise, "%s", broken.detail)
				cancel()
			}
		})
	}
	rest = func() {
		mustRest.Store(true)
		group.Wait()
		cancel()
	}
	r.t.Cleanup(rest)
	return rest
}

// injectAtPace injects so many faults. The time that quick ones save is spent on waiting for a restore to be past its staging.
func (r *nodeTrial) injectAtPace(count int) {
	isSwapping := func(step string) bool { return step != stagingStep && step != string(opsv1alpha1.PhaseRunning) }
	var hit []string
	r.onStrike = func() { hit = r.witness.runningRestores() }
	for due := time.Now(); count > 0 && len(r.found.all()) == 0; count-- {
		due = due.Add(*faultPace)
		// Some strike at once, so that they don't all meet the first step that follows the staging.
		pause(r.t.Context(), time.Duration(r.dice.Int64N(int64(time.Second))))
		r.until("the next fault", func() bool {
			return time.Now().After(due) || slices.ContainsFunc(r.witness.runningRestores(), isSwapping)
		})
		fault, began := r.draw(), time.Now()
		r.injected++
		r.records.history.note("%s %d: %s", faultMark, r.injected, fault.name)
		r.onStrike()
		fault.inject(r.trial)
		r.t.Logf("%s fault %d, %s: %.1fs, with restores at %v", began.Format(time.TimeOnly), r.injected, fault.name, time.Since(began).Seconds(), hit)
		r.records.tally.add(faultsInjected, fault.name)
		r.records.tally.add(stepsHit, hit...)
		r.records.tally.add(faultsThatHit, map[bool]string{true: "yes", false: "no"}[len(hit) > 0])
	}
}

// draw returns the round's next fault that has a target. One that finds none all round is left out.
func (r *nodeTrial) draw() fault {
	for {
		if i := slices.IndexFunc(r.due, func(f fault) bool { return f.hasTarget == nil || f.hasTarget(r.trial) }); i >= 0 {
			next := r.due[i]
			r.due = slices.Delete(r.due, i, i+1)
			return next
		}
		r.due = r.deck()
		r.round++
	}
}

// leftovers takes stock of the cluster's storage.
func (r *nodeTrial) leftovers(ctx context.Context) ([]breach, error) {
	all := &inventory{veleroSnapshots: r.records.history.snapshotsByVelero()}
	for _, list := range []client.ObjectList{&all.namespaces, &all.claims, &all.volumes, &all.snapshots, &all.contents} {
		if err := r.workload.admin.List(ctx, list); err != nil {
			return nil, err
		}
	}
	for folder, dirs := range map[string]*[]string{"volumes": &all.volumeDirs, "snapshots": &all.snapshotDirs} {
		entries, err := os.ReadDir(driverPath(r.Env, folder))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			*dirs = append(*dirs, entry.Name())
		}
	}
	return all.leftovers(), nil
}

// auditData reads all data once more, since a deposed leader can act after an Operation has ended. The owners must be at rest.
func (r *nodeTrial) auditData() (found []breach) {
	if len(r.found.all()) > 0 {
		return nil // Some were stopped in the middle of an Operation.
	}
	for _, o := range r.owners {
		r.must(func(ctx context.Context) error {
			lost, err := o.auditRetained(ctx)
			found = append(found, lost...)
			return err
		})
		if o.furnished {
			found = append(found, r.breachIn(o.readBack(r.t.Context(), noDataLost, "a rest"))...)
		}
	}
	return found
}

// restoreByEachMethod makes up for a run that was too short to restore with each.
func (r *nodeTrial) restoreByEachMethod() {
	for _, o := range r.owners {
		for r.records.tally.count(restoresReadBack, o.method.name) == 0 {
			// An owner at rest takes its next steps for as long as it has a failure to make up for.
			o.hasFailed = true
			r.report(r.breachIn(o.work(r.t.Context(), func() bool { return true })))
		}
	}
}

// breachIn takes the result of an owner's step.
func (r *nodeTrial) breachIn(err error) []breach {
	var broken breach
	if errors.As(err, &broken) {
		return []breach{broken}
	}
	harness.Must(r.t, err)
	return nil
}

// subject matches the names by which the history is searched: a tenant's namespace, or the UID in any other name.
var subject = regexp.MustCompile(tenantPrefix + `\d+-\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// report ends the test if anything was found, with the history of what each finding names first.
func (r *nodeTrial) report(lists ...[]breach) {
	r.t.Helper()
	found := slices.Concat(lists...)
	if len(found) == 0 {
		return
	}
	r.summarize()
	subjects := sets.New[string]()
	for _, broken := range found {
		subjects.Insert(subject.FindString(broken.detail))
	}
	for _, name := range sets.List(subjects.Delete("")) {
		r.t.Log(r.records.history.excerpt(name))
	}
	r.t.Logf("the Pods' logs are in %s", r.Path("node", "log", "pods"))
	wantNone(r.t, found)
}

func (r *nodeTrial) summarize() {
	rows, failures := r.witness.endings()
	r.records.tally.add(operationsEnded, rows...)
	r.t.Logf("the Operations that failed:\n%s", strings.Join(failures, "\n"))
	r.t.Logf("what the run did:\n%s", r.records.tally)
}
