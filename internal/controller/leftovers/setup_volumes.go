package leftovers

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/eventqueue"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var operationEnds = builder.WithPredicates(endsOrGoes)

// endsOrGoes passes an Operation that finishes or goes. At a start, each leftover's own watch reports it.
var endsOrGoes = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		// A watch that fell behind reports a deletion and a creation as one change.
		isReplaced := e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
		return isReplaced || unfinishedUID(e.ObjectOld) != nil && unfinishedUID(e.ObjectNew) == nil
	},
}

// addVolumeSweepers adds the controllers that remove volumes, and the Secrets that go with them. None acts on what it has read from a cache.
func addVolumeSweepers(ctx context.Context, mgr manager.Manager, options Options) error {
	live, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
	})
	if err != nil {
		return err
	}
	return errors.Join(
		addStagedSweeper(ctx, mgr, options.APIs, live), addRetainedSweeper(mgr, options.APIs, live), addBundleSweeper(mgr, options, live))
}

// addStagedSweeper has an Operation's UID looked at when it ends, and when anything that is staged for it changes.
func addStagedSweeper(ctx context.Context, mgr manager.Manager, apis *apiwatch.Tracker, live client.Client) error {
	labelled, err := labels.Parse(staging.Label)
	if err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &opsv1alpha1.Operation{}, byUnfinishedUID, unfinishedUID); err != nil {
		return err
	}
	stagedBy := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		if uid := staging.OperationOf(object); uid != "" {
			return []reconcile.Request{requestNamed(string(uid))}
		}
		return nil
	})
	ownUID := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, op client.Object) []reconcile.Request {
		return []reconcile.Request{requestNamed(string(op.GetUID()))}
	})
	sweeper := &stagedSweeper{cache: mgr.GetCache(), live: live, staged: map[schema.GroupVersionKind]client.Reader{}}
	b := builder.ControllerManagedBy(mgr).Named("staged-volumes").WithOptions(retrying(1)).
		Watches(&corev1.Namespace{}, stagedBy).
		Watches(&opsv1alpha1.Operation{}, ownUID, operationEnds)
	for _, kind := range stagedKinds {
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(kind)
		watch := apis.Watch(apiwatch.Options{Object: object, Selector: labelled, Transform: trimVolume, Handler: stagedBy})
		sweeper.staged[kind], b = watch, b.WatchesRawSource(watch)
	}
	return b.Complete(sweeper)
}

// addRetainedSweeper has a retained volume looked at when it changes, and when a Restore of its namespace ends.
func addRetainedSweeper(mgr manager.Manager, apis *apiwatch.Tracker, live client.Client) error {
	labelled, err := labels.Parse(inplace.RetainedLabel)
	if err != nil {
		return err
	}
	recorder, err := eventqueue.Add(mgr)
	if err != nil {
		return err
	}
	volumes := apis.Watch(apiwatch.Options{
		Object: metadataOf("PersistentVolume"), Selector: labelled, Transform: trimVolume, Handler: &handler.EnqueueRequestForObject{},
	})
	sweeper := &retainedSweeper{volumes: volumes, live: live, events: recorder, clock: clock.RealClock{}}
	return builder.ControllerManagedBy(mgr).Named("retained-volumes").WithOptions(retrying(1)).
		WatchesRawSource(volumes).
		Watches(&opsv1alpha1.Operation{}, handler.EnqueueRequestsFromMapFunc(sweeper.volumesOf), operationEnds).
		Complete(sweeper)
}
