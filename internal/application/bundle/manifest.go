package bundle

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// readManifest describes the target, its schedules and its namespace.
func readManifest(ctx context.Context, run engines.Run, home *corev1.Namespace) (*opsv1alpha1.RestorePointManifest, error) {
	var schedules opsv1alpha1.OperationScheduleList
	if err := run.Client.List(ctx, &schedules, client.InNamespace(home.Name)); err != nil {
		return nil, fmt.Errorf("listing schedules: %w", err)
	}
	manifest := &opsv1alpha1.RestorePointManifest{Instance: *run.Target, NamespaceLabels: home.Labels, NamespaceAnnotations: home.Annotations}
	for _, schedule := range schedules.Items {
		if schedule.Spec.Operation.TargetRef.Name == run.Target.Name && schedule.DeletionTimestamp == nil {
			manifest.Schedules = append(manifest.Schedules, schedule)
		}
	}
	hosts := sets.New[string]()
	for _, endpoint := range run.Target.Status.Endpoints {
		if address, err := url.Parse(endpoint.URL); err == nil && endpoint.Type != "service" {
			hosts.Insert(address.Hostname())
		}
	}
	if integrations := run.Target.Spec.Integrations; integrations != nil && integrations.Ingress != nil {
		hosts.Insert(integrations.Ingress.Host)
	}
	manifest.Hosts = sets.List(hosts.Delete(""))
	return portable(manifest), nil
}

// portable returns a copy of a manifest without what belongs to one cluster, acts once, or would claim a right.
func portable(manifest *opsv1alpha1.RestorePointManifest) *opsv1alpha1.RestorePointManifest {
	instance := appsv1alpha1.ApplicationInstance{ObjectMeta: portableMeta(manifest.Instance.ObjectMeta), Spec: *manifest.Instance.Spec.DeepCopy()}
	instance.SetGroupVersionKind(appsv1alpha1.SchemeGroupVersion.WithKind("ApplicationInstance"))
	instance.Spec.RestoreFrom = nil
	// The data was written under these defaults, whatever the catalog has by now.
	if catalog := manifest.Instance.Status.CatalogValues; catalog != nil && catalog.Defaults != nil {
		instance.Status.CatalogValues = &appsv1alpha1.CatalogValues{Defaults: catalog.Defaults.DeepCopy()}
	}
	copied := &opsv1alpha1.RestorePointManifest{Instance: instance, Hosts: manifest.Hosts, NamespaceLabels: maps.Clone(manifest.NamespaceLabels)}
	delete(copied.NamespaceLabels, corev1.LabelMetadataName)
	if allowed, isSet := manifest.NamespaceAnnotations[opsv1alpha1.AllowedTypesAnnotation]; isSet {
		copied.NamespaceAnnotations = map[string]string{opsv1alpha1.AllowedTypesAnnotation: allowed}
	}
	for _, original := range manifest.Schedules {
		schedule := opsv1alpha1.OperationSchedule{ObjectMeta: portableMeta(original.ObjectMeta), Spec: *original.Spec.DeepCopy()}
		schedule.SetGroupVersionKind(opsv1alpha1.SchemeGroupVersion.WithKind("OperationSchedule"))
		copied.Schedules = append(copied.Schedules, schedule)
	}
	return copied
}

// portableMeta keeps an object's names, and those of its labels and annotations that still hold in another place.
func portableMeta(object metav1.ObjectMeta) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{
		Namespace: object.Namespace, Name: object.Name, Labels: maps.Clone(object.Labels), Annotations: maps.Clone(object.Annotations),
	}
	isOutdated := func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		isOfBackup := domain == "backup.ops.vworkspace.io" || domain == "velero.io" && key != opsv1alpha1.ExcludeFromBackupLabel
		return isOfBackup || slices.Contains([]string{
			corev1.LastAppliedConfigAnnotation, appsv1alpha1.AdoptAnnotation, appsv1alpha1.RetryAnnotation, appsv1alpha1.ClusterIDLabel,
			opsv1alpha1.RenewAnnotation, opsv1alpha1.OperationLabel, opsv1alpha1.RetentionHeldAnnotation,
		}, key)
	}
	maps.DeleteFunc(kept.Labels, isOutdated)
	maps.DeleteFunc(kept.Annotations, isOutdated)
	return kept
}
