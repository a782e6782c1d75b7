package applicationinstance

import (
	"cmp"
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// usesIndex finds instances by "<kind>/<name>" of what they refer to.
	usesIndex = "instance.uses"
	// unfinishedIndex finds unfinished Operations by their target's UID.
	unfinishedIndex = "instance.unfinished"
)

func uses(object client.Object) []string {
	instance, _ := object.(*appsv1alpha1.ApplicationInstance)
	if !managed(instance) {
		return nil
	}
	instance = policy.Released(instance)
	keys := []string{releaseKey(instance.Spec.Release.Name)}
	// While an edit is held, Flux has the objects that the spec named before.
	for _, version := range []*appsv1alpha1.ApplicationInstance{instance, policy.Released(instance)} {
		for _, source := range flux.ValuesSources(version) {
			keys = append(keys, source.Kind+"/"+source.Name)
		}
		for _, name := range credentialSecrets(version) {
			keys = append(keys, secretKind+"/"+name)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func releaseKey(name string) string {
	return "release/" + name
}

func unfinishedTarget(object client.Object) []string {
	operation, _ := object.(*opsv1alpha1.Operation)
	if operation.Status.Phase.Terminal() || operation.Status.Admitted == nil {
		return nil
	}
	return []string{string(operation.Status.Admitted.TargetUID)}
}

// router finds the instances that an object's change concerns.
type router struct {
	instances client.Reader
}

func (r router) list(ctx context.Context, options ...client.ListOption) []reconcile.Request {
	return r.listIf(ctx, func(*appsv1alpha1.ApplicationInstance) bool { return true }, options...)
}

func (r router) listIf(ctx context.Context, concerns func(*appsv1alpha1.ApplicationInstance) bool, options ...client.ListOption) []reconcile.Request {
	var list appsv1alpha1.ApplicationInstanceList
	if err := r.instances.List(ctx, &list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		log.FromContext(ctx).Error(err, "Could not find the instances that a change concerns")
	}
	var requests []reconcile.Request
	for i := range list.Items {
		if concerns(&list.Items[i]) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
	}
	return requests
}

func (r router) using(ctx context.Context, namespace, key string) []reconcile.Request {
	return r.list(ctx, client.InNamespace(namespace), client.MatchingFields{usesIndex: key})
}

func (r router) namespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	return r.list(ctx, client.InNamespace(namespace.GetName()))
}

func (r router) neighbours(ctx context.Context, object client.Object) []reconcile.Request {
	return r.list(ctx, client.InNamespace(object.GetNamespace()))
}

// unsettledNeighbours is for Pods. Those of a healthy application matter only once a workload's own status changes.
func (r router) unsettledNeighbours(ctx context.Context, pod client.Object) []reconcile.Request {
	return r.listIf(ctx, func(instance *appsv1alpha1.ApplicationInstance) bool {
		return instance.Status.Health != appsv1alpha1.HealthHealthy && instance.Status.Health != appsv1alpha1.HealthUnknown
	}, client.InNamespace(pod.GetNamespace()))
}

// claim finds the instance that a claim is marked for. One that has no mark yet, or is being deleted, may be any neighbour's.
func (r router) claim(ctx context.Context, claim client.Object) []reconcile.Request {
	annotations := claim.GetAnnotations()
	release := cmp.Or(annotations[helmstore.ReleaseNameAnnotation], annotations[appsv1alpha1.ClaimOfAnnotation])
	if release == "" || claim.GetDeletionTimestamp() != nil {
		return r.neighbours(ctx, claim)
	}
	return r.using(ctx, claim.GetNamespace(), releaseKey(release))
}

func (r router) rivals(ctx context.Context, object client.Object) []reconcile.Request {
	if instance, _ := object.(*appsv1alpha1.ApplicationInstance); managed(instance) {
		return r.using(ctx, instance.Namespace, releaseKey(instance.Spec.Release.Name))
	}
	return nil
}

// waitingTarget finds an Operation's target, if its deletion, its stop, its install, an edit or its health may be waiting for that Operation.
func (r router) waitingTarget(ctx context.Context, object client.Object) []reconcile.Request {
	operation, _ := object.(*opsv1alpha1.Operation)
	key := client.ObjectKey{Namespace: operation.Namespace, Name: operation.Spec.TargetRef.Name}
	var target appsv1alpha1.ApplicationInstance
	err := r.instances.Get(ctx, key, &target, client.UnsafeDisableDeepCopy)
	mayWait := target.DeletionTimestamp != nil || target.Spec.Stopped || policy.AwaitsRestore(&target.Status)
	mayWait = mayWait || target.Status.HeldEdit != nil || policy.DeploysEdit(operation) ||
		slices.ContainsFunc(target.Status.Revisions, func(revision appsv1alpha1.Revision) bool {
			return revision.Operation == operation.Name && revision.Outcome == appsv1alpha1.RevisionPending
		})
	mayBePaused := operation.Spec.Type == opsv1alpha1.TypeBackup && target.Status.Health == appsv1alpha1.HealthProgressing
	if err != nil || !mayWait && !mayBePaused {
		return nil
	}
	return []reconcile.Request{{NamespacedName: key}}
}

func (r router) release(ctx context.Context, object client.Object) []reconcile.Request {
	release, _ := object.(*helmv2.HelmRelease)
	requests := r.using(ctx, release.Namespace, releaseKey(release.Name))
	if release.GetReleaseName() != release.Name || release.GetStorageNamespace() != release.Namespace {
		requests = append(requests, r.using(ctx, release.GetStorageNamespace(), releaseKey(release.GetReleaseName()))...)
	}
	return requests
}

func (r router) source(ctx context.Context, source client.Object) []reconcile.Request {
	if release, ok := strings.CutSuffix(source.GetName(), flux.SourceSuffix); ok {
		return r.using(ctx, source.GetNamespace(), releaseKey(release))
	}
	return nil
}

func (r router) origin(ctx context.Context, object client.Object) []reconcile.Request {
	return r.using(ctx, object.GetNamespace(), releaseKey(object.GetLabels()[flux.OriginNameLabel]))
}

func (r router) secret(ctx context.Context, secret client.Object) []reconcile.Request {
	requests := r.using(ctx, secret.GetNamespace(), secretKind+"/"+secret.GetName())
	set := secret.GetLabels()
	if release := cmp.Or(set[helmstore.NameLabel], set[composedLabel], set[keptdata.CopyLabel], set[flux.OriginNameLabel]); release != "" {
		requests = append(requests, r.using(ctx, secret.GetNamespace(), releaseKey(release))...)
	}
	return requests
}

func (r router) configMap(ctx context.Context, configMap client.Object) []reconcile.Request {
	requests := r.using(ctx, configMap.GetNamespace(), configMapKind+"/"+configMap.GetName())
	if owner := configMap.GetLabels()[appsv1alpha1.InstanceLabel]; owner != "" {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: configMap.GetNamespace(), Name: owner}})
	}
	return requests
}
