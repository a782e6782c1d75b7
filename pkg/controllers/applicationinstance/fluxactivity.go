package applicationinstance

import (
	"context"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

const (
	helmController   = "helm-controller"
	sourceController = "source-controller"
	// fetchPatience is how long one fetch can occupy a worker of source-controller.
	fetchPatience = 5 * time.Minute
)

// fluxProgram is one running controller of Flux's. Each has a queue of its own.
type fluxProgram struct {
	name, shard string
}

// fluxActivity tells a backlog in Flux from its absence, by what Flux does to all the objects that we watch.
type fluxActivity struct {
	mutex    sync.Mutex
	programs map[fluxProgram]*programActivity
}

type programActivity struct {
	// lastSign is when it last changed any condition, and lastWork when it last began or ended a Helm action or a fetch.
	lastSign, lastWork time.Time
	// inHand holds the objects that occupy its workers, each with the time by which it must be done.
	inHand map[types.UID]time.Time
}

// observe notes a change of an object. Old is nil for one that is new to us, and current for one that is gone.
func (a *fluxActivity) observe(old, current client.Object, now time.Time) {
	object := current
	if object == nil {
		object = old
	}
	program, patience := fluxProgram{sourceController, object.GetLabels()[flux.ShardLabel]}, fetchPatience
	if release, isRelease := object.(*helmv2.HelmRelease); isRelease {
		program.name, patience = helmController, actionPatience(release.GetTimeout().Duration)
	}
	wasInHand, isInHand := flux.InHand(old), flux.InHand(current)
	isSign := old != nil && current != nil && !equality.Semantic.DeepEqual(flux.Conditions(old), flux.Conditions(current))
	if !isSign && wasInHand == isInHand {
		return
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.programs == nil {
		a.programs = map[fluxProgram]*programActivity{}
	}
	if a.programs[program] == nil {
		a.programs[program] = &programActivity{inHand: map[types.UID]time.Time{}}
	}
	activity := a.programs[program]
	activity.lastSign = now
	switch {
	case isInHand && !wasInHand:
		activity.lastWork, activity.inHand[object.GetUID()] = now, now.Add(patience)
	case wasInHand && !isInHand:
		activity.lastWork = now
		delete(activity.inHand, object.GetUID())
	}
}

// turnDue returns the time by which an object that has been in a program's queue since some time should have had its turn.
// That moves on while the program has work in hand. Otherwise the program may be silent for a while, and idle for longer:
// after its start it checks every release, but one that goes on checking others doesn't watch this one.
func (a *fluxActivity) turnDue(program fluxProgram, since time.Time, silent, idle time.Duration) time.Time {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	activity := a.programs[program]
	if activity == nil {
		activity = &programActivity{}
	}
	due := later(since, activity.lastSign).Add(silent)
	if idleUntil := later(since, activity.lastWork).Add(idle); idleUntil.Before(due) {
		due = idleUntil
	}
	for _, doneBy := range activity.inHand {
		due = later(due, doneBy)
	}
	return due
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// activityWatcher shows each event to a fluxActivity, before its handler gets it. Objects that aren't Flux's have no effect.
type activityWatcher struct {
	handler.EventHandler
	activity *fluxActivity
	clock    clock.PassiveClock
}

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (w activityWatcher) Create(ctx context.Context, e event.CreateEvent, queue requestQueue) {
	w.activity.observe(nil, e.Object, w.clock.Now())
	w.EventHandler.Create(ctx, e, queue)
}

func (w activityWatcher) Update(ctx context.Context, e event.UpdateEvent, queue requestQueue) {
	w.activity.observe(e.ObjectOld, e.ObjectNew, w.clock.Now())
	w.EventHandler.Update(ctx, e, queue)
}

func (w activityWatcher) Delete(ctx context.Context, e event.DeleteEvent, queue requestQueue) {
	w.activity.observe(e.Object, nil, w.clock.Now())
	w.EventHandler.Delete(ctx, e, queue)
}
