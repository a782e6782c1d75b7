package main

import (
	"context"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/predicates"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// watch wakes the reconciler no more often than Flux wakes its own, so that a
// client which forgets to ask for a reconciliation fails here too.
func (r *reconciler) watch(mgr ctrl.Manager) error {
	newArtifact := builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		DeleteFunc: func(event.DeleteEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			before, after := e.ObjectOld.(source), e.ObjectNew.(source)
			return after.GetArtifact() != nil && (!before.GetArtifact().HasRevision(after.GetArtifact().Revision) ||
				!conditions.IsReady(before) && conditions.IsReady(after))
		},
	})
	labelled := builder.WithPredicates(predicate.NewPredicateFuncs(func(o client.Object) bool {
		return o.GetLabels()[meta.LabelKeyWatch] == meta.LabelValueWatchEnabled
	}))
	cache := mgr.GetCache()
	return ctrl.NewControllerManagedBy(mgr).
		For(&helmv2.HelmRelease{}, builder.WithPredicates(predicate.Or[client.Object](
			predicate.GenerationChangedPredicate{}, predicates.ReconcileRequestedPredicate{}))).
		Watches(&sourcev1.OCIRepository{}, enqueue(cache, awaitsSource(sourcev1.OCIRepositoryKind)), newArtifact).
		Watches(&sourcev1.HelmChart{}, enqueue(cache, awaitsSource(sourcev1.HelmChartKind)), newArtifact).
		WatchesMetadata(&corev1.Secret{}, enqueue(cache, takesValues("Secret")), labelled).
		WatchesMetadata(&corev1.ConfigMap{}, enqueue(cache, takesValues("ConfigMap")), labelled).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: r.concurrent,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](750*time.Millisecond, 15*time.Minute),
		}).
		Complete(r)
}

// concern reports whether a change to an object matters to a release.
type concern func(*helmv2.HelmRelease, client.Object) bool

func enqueue(cache client.Reader, concerns concern) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) []ctrl.Request {
		var list helmv2.HelmReleaseList
		if err := cache.List(ctx, &list); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot list HelmReleases")
		}
		var requests []ctrl.Request
		for i := range list.Items {
			if hr := &list.Items[i]; concerns(hr, changed) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(hr)})
			}
		}
		return requests
	})
}

func awaitsSource(kind string) concern {
	return func(hr *helmv2.HelmRelease, changed client.Object) bool {
		if k, key := sourceOf(hr); k != kind || key != client.ObjectKeyFromObject(changed) {
			return false
		}
		artifact := changed.(source).GetArtifact()
		if artifact == nil {
			return false
		}
		attempted := hr.Status.LastAttemptedRevision
		if kind == sourcev1.OCIRepositoryKind {
			attempted = hr.Status.LastAttemptedRevisionDigest
		}
		// An OCI revision is <tag>@<digest>; a HelmChart's is the chart version.
		known := artifact.Revision[strings.LastIndex(artifact.Revision, "@")+1:] == attempted
		return !known || !conditions.IsReady(hr) && !conditions.IsReconciling(hr)
	}
}

func takesValues(kind string) concern {
	return func(hr *helmv2.HelmRelease, changed client.Object) bool {
		return hr.Namespace == changed.GetNamespace() && slices.ContainsFunc(hr.Spec.ValuesFrom, func(ref helmv2.ValuesReference) bool {
			return ref.Kind == kind && ref.Name == changed.GetName()
		})
	}
}
