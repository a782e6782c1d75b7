package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// fault is one kind of fault.
type fault struct {
	name string
	// inject returns when the cause is gone, which may be long before its effects are.
	inject func(*trial)
	// roundsOff is how many rounds go without the fault after each that has it.
	roundsOff int
	// hasTarget, if set, reports whether there is anything to strike just now.
	hasTarget func(*trial) bool
}

// mix is a set of faults, and what they aim at.
type mix struct {
	// faults lists first those whose effects last longest, which is the order of the first round.
	faults []fault
	// leaderWrites match the paths of the writes at which a leader is struck. Each fault picks one.
	leaderWrites []*regexp.Regexp
	// watches are the resources whose watches are held stale.
	watches []string
	// lostResponses is how many answers the controllers must miss before that fault ends.
	lostResponses int32
	// isHurried has a fault settle for any write after longestAim, and never lets a Lease run out by itself.
	isHurried bool
}

const longestAim = 2 * time.Second

var (
	operationWrite  = regexp.MustCompile(`/operations/`)
	operationStatus = regexp.MustCompile(`/operations/.*/status$`)
)

// The faults that need neither a node nor its absence.
var (
	leaderKilled = fault{name: "kill the leader", inject: (*trial).killLeader, hasTarget: (*trial).hasStandby}
	leaderPaused = fault{name: "pause the leader", inject: (*trial).pauseLeader, hasTarget: (*trial).hasStandby}
	// kube-apiserver can take as long to start as all other faults take together.
	hostKilled    = fault{name: "kill kube-apiserver", inject: func(r *trial) { r.outage(cluster.KubeAPIServer) }, roundsOff: 3}
	etcdKilled    = fault{name: "kill etcd", inject: func(r *trial) { r.outage(cluster.Etcd) }}
	serversKilled = fault{name: "kill a server or both", inject: func(r *trial) { r.outage(pick(r.dice, servers[:1], servers[1:], servers)...) }}
	serverPaused  = fault{name: "pause a server", inject: (*trial).pauseServer}
	responsesLost = fault{name: "lose responses", inject: (*trial).loseResponses}
	watchesHeld   = fault{name: "hold watches stale", inject: (*trial).holdWatches}
)

var controlPlaneMix = mix{
	faults: []fault{
		leaderKilled, leaderPaused, hostKilled, etcdKilled, serversKilled,
		{name: "withdraw Flux's API", inject: (*trial).withdrawFlux},
		{name: "remove Argo's CRDs", inject: (*trial).removeArgo},
		serverPaused, responsesLost, watchesHeld,
		{name: "delete a running Job", inject: (*trial).deleteJob},
	},
	leaderWrites:  []*regexp.Regexp{operationStatus, regexp.MustCompile(`/(jobs|workflows)$`)},
	watches:       []string{"operations", "applicationinstances", "helmreleases", "ocirepositories", "jobs", "workflows", "namespaces", "operationschedules"},
	lostResponses: 10,
}

// linger lets a fault last a while.
func (r *trial) linger() {
	pause(r.t.Context(), 500*time.Millisecond+time.Duration(r.dice.Int64N(int64(2500*time.Millisecond))))
}

func (r *trial) outage(names ...string) {
	r.kill(names...)
	r.linger()
	r.start(names...)
	r.must(r.CheckAPIServed)
}

// aim returns a test for the write that a fault waits for. A leader renews its Lease, so some write always comes.
func (r *trial) aim(wanted *regexp.Regexp) func(*http.Request) bool {
	began := time.Now()
	return func(request *http.Request) bool {
		return wanted.MatchString(request.URL.Path) || r.mix.isHurried && time.Since(began) > longestAim
	}
}

// strikeLeader acts on the leader between one of its writes and the answer, and returns its name.
func (r *trial) strikeLeader(write *regexp.Regexp, strike func(leader string)) string {
	isAimedAt := r.aim(write)
	var once sync.Once
	var struck atomic.Pointer[string]
	r.proxy.setTrap(func(client string, request *http.Request) error {
		if client != tenantsRoute && isAimedAt(request) {
			once.Do(func() {
				strike(client)
				if r.onStrike != nil {
					r.onStrike()
				}
				struck.Store(&client)
			})
		}
		return nil
	})
	defer r.proxy.setTrap(nil)
	r.until("a write by the leader", func() bool { return struck.Load() != nil })
	return *struck.Load()
}

// hasStandby reports whether a controller could take over from the leader.
func (r *trial) hasStandby() bool {
	return !r.isOversleeping.Load()
}

// failOver waits until the other controller is at work. In one of four later rounds the Lease runs out by itself.
func (r *trial) failOver(former string) {
	if r.round == 0 || r.mix.isHurried || r.dice.IntN(4) > 0 {
		r.expireLease()
	}
	isWork := r.aim(operationWrite)
	var seen atomic.Bool
	r.proxy.setTrap(func(client string, request *http.Request) error {
		if client != tenantsRoute && client != former && isWork(request) {
			seen.Store(true)
		}
		return nil
	})
	defer r.proxy.setTrap(nil)
	r.until("a write by the new leader", seen.Load)
}

func (r *trial) killLeader() {
	leader := r.strikeLeader(pick(r.dice, r.mix.leaderWrites...), func(leader string) { r.kill(leader) })
	r.failOver(leader)
	r.start(leader)
}

// pauseLeader wakes it behind its successor. It goes on leading for ten seconds, until it gives up on its Lease.
func (r *trial) pauseLeader() {
	leader := r.strikeLeader(pick(r.dice, r.mix.leaderWrites...), func(leader string) { r.signal(leader, syscall.SIGSTOP) })
	defer r.signal(leader, syscall.SIGCONT)
	r.failOver(leader)
	r.linger()
}

func (r *trial) pauseServer() {
	server := pick(r.dice, servers...)
	r.signal(server, syscall.SIGSTOP)
	defer r.signal(server, syscall.SIGCONT)
	r.linger()
}

func (r *trial) signal(name string, signal syscall.Signal) {
	if err := r.Processes.Signal(name, signal); err != nil {
		r.t.Error(err)
	}
}

// loseResponses loses half of the answers to writes that succeed.
func (r *trial) loseResponses() {
	var lost atomic.Int32
	r.proxy.setTrap(func(client string, _ *http.Request) error {
		if rand.IntN(2) == 0 {
			return nil
		}
		if client != tenantsRoute {
			lost.Add(1)
		}
		return errLost
	})
	defer r.proxy.setTrap(nil)
	r.linger()
	r.until("the controller to lose responses", func() bool { return lost.Load() >= r.mix.lostResponses })
}

// holdWatches lets some of the controller's caches fall behind the others.
func (r *trial) holdWatches() {
	resources := slices.Clone(r.mix.watches)
	shuffle(r.dice, resources)
	held := []string{resources[0], resources[1], resources[2], pick(r.dice, "operations", "applicationinstances")}
	defer r.proxy.hold(held...)()
	r.until("a watch to fall behind", func() bool { return r.proxy.stale() > 0 })
	r.linger()
	r.linger()
}

// removeArgo deletes the definitions, and with them every Workflow.
func (r *trial) removeArgo() {
	for _, definition := range argoDefinitions() {
		r.must(func(ctx context.Context) error {
			err := r.workload.admin.Delete(ctx, definition)
			if err == nil {
				return errors.New("the definition is still there")
			}
			return client.IgnoreNotFound(err)
		})
	}
	r.linger()
	r.workload.installArgo(r.t)
}

// withdrawFlux stops serving HelmReleases. Deleting their definition would ask Flux to uninstall them all.
func (r *trial) withdrawFlux() {
	serve := func(served bool) {
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/versions/0/served","value":%t}]`, served)
		r.must(func(ctx context.Context) error {
			return r.workload.admin.Patch(ctx, definitionNamed("helmreleases.helm.toolkit.fluxcd.io"), client.RawPatch(types.JSONPatchType, patch))
		})
	}
	r.kill(cluster.HelmController)
	serve(false)
	r.linger()
	serve(true)
	r.start(cluster.HelmController)
}

// deleteJob takes the Job from an Operation that has reported on it, and so must not create another.
func (r *trial) deleteJob() {
	r.must(func(ctx context.Context) error {
		var list opsv1alpha1.OperationList
		if err := r.Client.List(ctx, &list, client.MatchingFields{"status.phase": "Running", "spec.engine": "job"}); err != nil {
			return err
		}
		for _, op := range list.Items {
			if reasonOf(&op, opsv1alpha1.ConditionRunning) == "JobPending" {
				job := &batchv1.Job{}
				job.Namespace, job.Name = op.Namespace, op.Status.EngineRef.Name
				return r.Client.Delete(ctx, job, client.PropagationPolicy("Background"))
			}
		}
		return errors.New("no Job is running")
	})
}

func (r *trial) until(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); pause(r.t.Context(), 50*time.Millisecond) {
		harness.Must(r.t, context.Cause(r.Processes.Health()))
		if time.Now().After(deadline) {
			wantNone(r.t, append(r.found.all(), breachOf(converges, "waited %s for %s", patience, what)))
		}
	}
}
