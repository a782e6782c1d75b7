package applicationinstance

import (
	"context"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	secretKind    = "Secret"
	configMapKind = "ConfigMap"
	claimKind     = "PersistentVolumeClaim"
	podKind       = "Pod"
	// ownerIndex finds objects by the release or the instance that they belong to.
	ownerIndex = "owner"
)

// caches holds what the controller watches beside our own kinds, each cut down to what is read.
type caches struct {
	releases, ociRepositories, helmRepositories, helmCharts client.Reader
	// These six hold metadata only.
	secrets, configMaps, accounts, bindings, claims, records client.Reader
	deployments, statefulSets, daemonSets, cronJobs, pods    client.Reader
	services, ingresses, routes                              client.Reader
}

func newCaches(route router, trackInventory bool, watch func(apiwatch.Options) client.Reader) caches {
	add := func(object client.Object, selector labels.Selector, requests handler.MapFunc, trim func(client.Object), owner client.IndexerFunc) client.Reader {
		options := apiwatch.Options{Object: object, Selector: selector, Handler: handler.EnqueueRequestsFromMapFunc(requests)}
		options.Transform = func(item any) (any, error) {
			if object, ok := item.(client.Object); ok {
				trim(object)
			}
			return item, nil
		}
		if owner != nil {
			options.Indexes = map[string]client.IndexerFunc{ownerIndex: owner}
		}
		return watch(options)
	}
	trimRelease := func(object client.Object) {
		flux.Trim(object)
		if release, ok := object.(*helmv2.HelmRelease); ok && !trackInventory {
			release.Status.Inventory = nil
		}
	}
	hasOrigin, err := labels.NewRequirement(flux.OriginNameLabel, selection.Exists, nil)
	utilruntime.Must(err)
	released := labels.NewSelector().Add(*hasOrigin)
	isRecord, err := labels.NewRequirement(revisions.Label, selection.Exists, nil)
	utilruntime.Must(err)
	nobody := func(context.Context, client.Object) []reconcile.Request { return nil }
	ours := labels.SelectorFromSet(labels.Set{appsv1alpha1.ManagedByLabel: appsv1alpha1.ManagedByOperator})
	httpRoute := &unstructured.Unstructured{}
	httpRoute.SetGroupVersionKind(httpRouteKind)
	core := corev1.SchemeGroupVersion

	return caches{
		releases:         add(&helmv2.HelmRelease{}, nil, route.release, trimRelease, storedAs),
		ociRepositories:  add(&sourcev1.OCIRepository{}, nil, route.source, flux.Trim, nil),
		helmRepositories: add(&sourcev1.HelmRepository{}, nil, route.source, flux.Trim, nil),
		helmCharts:       add(&sourcev1.HelmChart{}, released, route.origin, flux.Trim, nil),
		secrets:          add(metadataOf(core.WithKind(secretKind)), nil, route.secret, trimSecret, secretOwner),
		configMaps:       add(metadataOf(core.WithKind(configMapKind)), nil, route.configMap, trimConfigMap, label(appsv1alpha1.InstanceLabel)),
		accounts:         add(metadataOf(core.WithKind("ServiceAccount")), ours, route.neighbours, trimToName, nil),
		bindings:         add(metadataOf(rbacv1.SchemeGroupVersion.WithKind("RoleBinding")), ours, route.neighbours, trimToName, nil),
		claims:           add(metadataOf(core.WithKind(claimKind)), nil, route.claim, trimClaim, nil),
		records:          add(metadataOf(recordKind), labels.NewSelector().Add(*isRecord), nobody, trimRecord, label(revisions.Label)),
		deployments:      add(&appsv1.Deployment{}, released, route.origin, workloads.Trim, origin),
		statefulSets:     add(&appsv1.StatefulSet{}, released, route.origin, workloads.Trim, origin),
		daemonSets:       add(&appsv1.DaemonSet{}, released, route.origin, workloads.Trim, origin),
		cronJobs:         add(&batchv1.CronJob{}, released, route.origin, workloads.Trim, origin),
		pods:             add(&corev1.Pod{}, nil, route.unsettledNeighbours, workloads.Trim, nil),
		services:         add(&corev1.Service{}, released, route.origin, trimEndpoint, origin),
		ingresses:        add(&networkingv1.Ingress{}, released, route.origin, trimEndpoint, origin),
		routes:           add(httpRoute, released, route.origin, trimEndpoint, origin),
	}
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

func metadataListOf(kind string) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
	return list
}

func label(key string) client.IndexerFunc {
	return func(object client.Object) []string {
		if value := object.GetLabels()[key]; value != "" {
			return []string{value}
		}
		return nil
	}
}

func origin(object client.Object) []string {
	if object.GetLabels()[flux.OriginNamespaceLabel] != object.GetNamespace() {
		return nil
	}
	return label(flux.OriginNameLabel)(object)
}

// storedAs indexes a HelmRelease whose Helm release goes by another name or lies elsewhere.
func storedAs(object client.Object) []string {
	release, _ := object.(*helmv2.HelmRelease)
	if release.Spec.KubeConfig != nil || release.GetReleaseName() == release.Name && release.GetStorageNamespace() == release.Namespace {
		return nil
	}
	return []string{release.GetStorageNamespace() + "/" + release.GetReleaseName()}
}

// keepLabels drops all annotations, and all labels but these.
func keepLabels(object client.Object, keys ...string) {
	object.SetLabels(workloads.Only(object.GetLabels(), keys...))
	object.SetAnnotations(nil)
	object.SetManagedFields(nil)
	object.SetOwnerReferences(nil)
	object.SetFinalizers(nil)
}

func trimToName(object client.Object) {
	keepLabels(object)
}

func trimRecord(record client.Object) {
	keepLabels(record, revisions.Label)
}

// trimSecret drops annotations too, since kubectl apply leaves a copy of the data in one.
// What stays tells a current revision of a Helm release, one that we composed, a copy that we made, and a Secret that a release made.
func trimSecret(secret client.Object) {
	set, release := secret.GetLabels(), keptdata.ReleaseOf(secret)
	status := helmstore.Status(set[helmstore.StatusLabel])
	switch {
	case set[helmstore.OwnerLabel] == helmstore.Owner && status != helmstore.Superseded && status != helmstore.Uninstalled:
		keepLabels(secret, helmstore.OwnerLabel, helmstore.NameLabel, helmstore.StatusLabel, helmstore.VersionLabel)
	case set[composedLabel] != "":
		keepLabels(secret, composedLabel, appsv1alpha1.InstanceLabel)
	case keptdata.IsCopy(secret):
		annotations := workloads.Only(secret.GetAnnotations(), keptdata.CopyAnnotations...)
		keepLabels(secret, keptdata.CopyLabel)
		secret.SetAnnotations(annotations)
	case release != "":
		annotations := workloads.Only(secret.GetAnnotations(), keptdata.SecretAnnotations...)
		keepLabels(secret)
		secret.SetAnnotations(annotations)
		secret.SetLabels(map[string]string{flux.OriginNameLabel: release})
	default:
		keepLabels(secret)
	}
}

// secretOwner indexes a trimmed Secret: a revision by its release's name, and the others by composedKey, copiesKey and secretsKey.
func secretOwner(secret client.Object) []string {
	switch set := secret.GetLabels(); {
	case set[composedLabel] != "":
		return []string{composedKey(set[composedLabel])}
	case set[keptdata.CopyLabel] != "":
		return []string{copiesKey(set[keptdata.CopyLabel])}
	case set[flux.OriginNameLabel] != "":
		return []string{secretsKey(set[flux.OriginNameLabel])}
	default:
		return label(helmstore.NameLabel)(secret)
	}
}

func copiesKey(release string) string {
	return "copies/" + release
}

func secretsKey(release string) string {
	return "secrets/" + release
}

func trimClaim(claim client.Object) {
	annotations := workloads.Only(claim.GetAnnotations(), append([]string{boundAnnotation}, keptdata.ClaimAnnotations...)...)
	owners := claim.GetOwnerReferences()
	keepLabels(claim)
	claim.SetAnnotations(annotations)
	claim.SetOwnerReferences(owners)
}

func trimConfigMap(configMap client.Object) {
	if configMap.GetLabels()[contentLabel] == "" {
		keepLabels(configMap)
		return
	}
	keepLabels(configMap, appsv1alpha1.InstanceLabel, contentLabel)
}

// find reads an object that may be absent, with or without its API.
func find(ctx context.Context, reader client.Reader, namespace, name string, into client.Object) (bool, error) {
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	if apierrors.IsNotFound(err) || errors.Is(err, apiwatch.ErrNotServed) {
		return false, nil
	}
	return err == nil, err
}

// owned lists the objects with one key in ownerIndex. They are the cache's own, and must not be changed.
func owned(ctx context.Context, reader client.Reader, namespace, owner string, into client.ObjectList) error {
	err := reader.List(ctx, into, client.InNamespace(namespace), client.MatchingFields{ownerIndex: owner}, client.UnsafeDisableDeepCopy)
	if errors.Is(err, apiwatch.ErrNotServed) {
		return nil
	}
	return err
}
