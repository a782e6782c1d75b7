package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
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

// fault returns when its cause is gone, which may be long before its effects are.
type fault struct {
	name   string
	inject func(*trial)
}

const killHost = "kill kube-apiserver"

// faults lists first those whose effects last longest, which is the order of the first round.
var faults = []fault{
	{"kill the leader", (*trial).killLeader},
	{"pause the leader", (*trial).pauseLeader},
	{killHost, func(r *trial) { r.outage(cluster.KubeAPIServer) }},
	{"kill etcd", func(r *trial) { r.outage(cluster.Etcd) }},
	{"kill a server or both", func(r *trial) { r.outage(pick(r.dice, servers[:1], servers[1:], servers)...) }},
	{"withdraw Flux's API", (*trial).withdrawFlux},
	{"remove Argo's CRDs", (*trial).removeArgo},
	{"pause a server", (*trial).pauseServer},
	{"lose responses", (*trial).loseResponses},
	{"hold watches stale", (*trial).holdWatches},
	{"delete a running Job", (*trial).deleteJob},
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

// strikeLeader acts on the leader between one of its writes and the answer, and returns its name.
// The write is one to an Operation's status, or the creation of an engine's object.
func (r *trial) strikeLeader(strike func(leader string)) string {
	endings := pick(r.dice, []string{"/status"}, []string{"/jobs", "/workflows"})
	var once sync.Once
	var struck atomic.Pointer[string]
	r.proxy.setTrap(func(client string, request *http.Request) error {
		for _, ending := range endings {
			path := request.URL.Path
			if client != tenantsRoute && strings.HasSuffix(path, ending) && (ending != "/status" || strings.Contains(path, "/operations/")) {
				once.Do(func() {
					strike(client)
					struck.Store(&client)
				})
			}
		}
		return nil
	})
	defer r.proxy.setTrap(nil)
	r.until("a write by the leader", func() bool { return struck.Load() != nil })
	return *struck.Load()
}

// failOver waits until the other controller is at work. In one of four later rounds the Lease runs out by itself.
func (r *trial) failOver(former string) {
	if r.round == 0 || r.dice.IntN(4) > 0 {
		r.expireLease()
	}
	var seen atomic.Bool
	r.proxy.setTrap(func(client string, request *http.Request) error {
		if client != tenantsRoute && client != former && strings.Contains(request.URL.Path, "/operations/") {
			seen.Store(true)
		}
		return nil
	})
	defer r.proxy.setTrap(nil)
	r.until("a write by the new leader", seen.Load)
}

func (r *trial) killLeader() {
	leader := r.strikeLeader(func(leader string) { r.kill(leader) })
	r.failOver(leader)
	r.start(leader)
}

// pauseLeader wakes it behind its successor. It goes on leading for ten seconds, until it gives up on its Lease.
func (r *trial) pauseLeader() {
	leader := r.strikeLeader(func(leader string) { r.signal(leader, syscall.SIGSTOP) })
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
	r.until("the controller to lose ten responses", func() bool { return lost.Load() >= 10 })
}

// holdWatches lets some of the controller's caches fall behind the others.
func (r *trial) holdWatches() {
	resources := []string{"operations", "applicationinstances", "helmreleases", "ocirepositories", "jobs", "workflows", "namespaces", "operationschedules"}
	r.dice.Shuffle(len(resources), func(i, j int) { resources[i], resources[j] = resources[j], resources[i] })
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
