package fleet

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// Surveys are at least minSurveyGap apart, and surveyGapPerObject for each instance and Operation that they read.
	minSurveyGap       = 250 * time.Millisecond
	surveyGapPerObject = 100 * time.Microsecond
	// recheck bounds a sleep, since timers stand still while a machine is paused.
	recheck = 5 * time.Minute
	// writesPerPass bounds the creations and deletions between two looks at the FleetOperation.
	writesPerPass = 50
	atOnce        = time.Millisecond
)

// Identity names a FleetOperation. It has the UID, since a deleted one's work must be wound up although another has taken its name.
type Identity struct {
	Name string
	UID  types.UID
}

// Reconciler carries out FleetOperations.
type Reconciler struct {
	caches Caches
	live   client.Reader
	client client.Client
	events events.EventRecorder
	clock  clock.PassiveClock
	// memories holds each FleetOperation's *memory by its UID.
	memories sync.Map
}

// New returns a Reconciler that knows nothing as yet. It writes through c, and live must not read from a cache.
func New(caches Caches, c client.Client, live client.Reader, recorder events.EventRecorder, now clock.PassiveClock) *Reconciler {
	return &Reconciler{caches: caches, live: live, client: c, events: recorder, clock: now}
}

// memory is what a process knows of a FleetOperation beyond what is stored. All of it may be lost.
// Only the worker that reconciles the FleetOperation uses it, but for the vigil.
type memory struct {
	// fleet is the FleetOperation as the last survey left it. It is nil if that survey failed.
	fleet      *opsv1alpha1.FleetOperation
	nextSurvey time.Time
	ledger     ledger
	run        runMemory
	backlog    backlog
	// surplus holds the Operations that are yet to be pruned.
	surplus []*opsv1alpha1.Operation
	vigil   vigil
}

// Reconcile surveys the FleetOperation if that is due, and then creates and prunes some of its Operations.
func (r *Reconciler) Reconcile(ctx context.Context, id Identity) (reconcile.Result, error) {
	known, _ := r.memories.LoadOrStore(id.UID, &memory{ledger: ledger{uid: id.UID, cache: r.caches.Operations, live: r.live, clock: r.clock}})
	m := known.(*memory)
	cached := find[opsv1alpha1.FleetOperation](r.caches.Fleets, id.Name)
	isUnchanged := m.fleet != nil && exists(cached, id) && cached.Generation <= m.fleet.Generation
	// Whatever has caused this pass, a survey must follow it.
	sleep := m.nextSurvey.Sub(r.clock.Now())
	wasClockSetBack := sleep > recheck
	if !isUnchanged || sleep <= 0 || wasClockSetBack {
		m.fleet, m.backlog.items, m.surplus = nil, nil, nil
		fleet := &opsv1alpha1.FleetOperation{}
		err := r.live.Get(ctx, client.ObjectKey{Name: id.Name}, fleet)
		if apierrors.IsNotFound(err) || err == nil && !exists(fleet, id) {
			return r.windUp(ctx, id, m)
		} else if err != nil {
			return reconcile.Result{}, err
		}
		if sleep, err = r.survey(ctx, fleet, m); apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: minSurveyGap}, nil
		} else if err != nil {
			return reconcile.Result{}, err
		}
	}
	backlogSize := len(m.backlog.items)
	hasMore, err := r.createDue(ctx, m)
	if err == nil && !hasMore {
		hasMore, err = r.prune(ctx, m)
	}
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case hasMore:
		sleep = atOnce
	case m.fleet == nil:
		sleep = minSurveyGap
	case len(m.backlog.items) < backlogSize:
		// A refusal writes nothing that would cause a pass.
		sleep = max(atOnce, m.nextSurvey.Sub(r.clock.Now()))
	}
	return reconcile.Result{RequeueAfter: sleep}, nil
}

func exists(fleet *opsv1alpha1.FleetOperation, id Identity) bool {
	return fleet != nil && fleet.UID == id.UID && fleet.DeletionTimestamp == nil
}

// windUp cancels what a deleted FleetOperation has left pending. One that the cache lacks as yet causes another pass.
func (r *Reconciler) windUp(ctx context.Context, id Identity, m *memory) (reconcile.Result, error) {
	r.memories.Delete(id.UID)
	_, err := r.cancel(ctx, m, m.ledger.indexed(pendingKey), isPending)
	return reconcile.Result{}, err
}
