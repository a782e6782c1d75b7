// Package rebuild makes, from a restore point's manifest, the objects that ask for its application again. It does no I/O.
package rebuild

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ownerDomains and ownerKeys are the labels and annotations by which a tool knows its own objects. It deletes one that its source lacks.
var (
	ownerDomains = []string{
		"fluxcd.io", "argoproj.io", "helm.sh", "applyset.kubernetes.io", "config.k8s.io", "k14s.io", "objectset.rio.cattle.io",
		"configmanagement.gke.io", "configsync.gke.io",
	}
	ownerKeys = []string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by"}
)

// unowned returns labels or annotations without those of a GitOps tool. One that still wants the object takes it over again.
func unowned(pairs map[string]string) map[string]string {
	kept := maps.Clone(pairs)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		isOfTool := slices.ContainsFunc(ownerDomains, func(owner string) bool { return strings.HasSuffix("."+domain, "."+owner) })
		return slices.Contains(ownerKeys, key) || isOfTool && key != shardLabel
	})
	return kept
}

// shardLabel chooses one of Flux's controllers, and owns nothing.
const shardLabel = "sharding.fluxcd.io/key"

func metadata(recorded metav1.ObjectMeta, namespace string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: recorded.Name, Labels: unowned(recorded.Labels), Annotations: unowned(recorded.Annotations),
	}
}

// Instance returns the instance of a manifest, set to start from its point in the namespace that it was in.
func Instance(
	point *opsv1alpha1.RestorePoint, manifest *opsv1alpha1.RestorePointManifest, classes map[string]string,
) (*appsv1alpha1.ApplicationInstance, error) {
	source := point.Status.Source
	if manifest.Instance.Name != source.Instance {
		return nil, fmt.Errorf("the manifest of %s is of %q, not of %s", point.Name, manifest.Instance.Name, source.Instance)
	}
	instance := &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metadata(manifest.Instance.ObjectMeta, source.Namespace), Spec: *manifest.Instance.Spec.DeepCopy(),
	}
	// It would take over a release with the rights of whoever writes the instance now.
	delete(instance.Annotations, appsv1alpha1.AdoptAnnotation)
	spec := &instance.Spec
	spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Name: point.Name, StorageClassMapping: classes}
	spec.Suspend = false // A suspended instance is never installed.
	if spec.Release != nil {
		spec.Release.Namespace = source.Namespace
	}
	if spec.Values == nil || spec.Values.Inline == nil {
		return instance, nil
	}
	values, err := freeform.Decode(spec.Values.Inline)
	if err != nil {
		return nil, fmt.Errorf("the values in the manifest of %s %w", point.Name, err)
	}
	if bundle.MapClasses(values, classes) {
		spec.Values.Inline, err = freeform.Encode(values)
	}
	return instance, err
}

// Schedules returns a manifest's schedules of Backups, and its others. Whoever writes a schedule lends
// it their rights, so the others, which can run commands or replace data, are for a person to review.
func Schedules(manifest *opsv1alpha1.RestorePointManifest, namespace string) (backups, others []*opsv1alpha1.OperationSchedule) {
	for _, recorded := range manifest.Schedules {
		schedule := &opsv1alpha1.OperationSchedule{ObjectMeta: metadata(recorded.ObjectMeta, namespace), Spec: *recorded.Spec.DeepCopy()}
		if work := schedule.Spec.Operation; work.Type == opsv1alpha1.TypeBackup && work.TargetRef.Name == manifest.Instance.Name {
			backups = append(backups, schedule)
		} else {
			others = append(others, schedule)
		}
	}
	return backups, others
}

// Namespace returns the namespace that a point is from, set to get the points of that former one.
func Namespace(point *opsv1alpha1.RestorePoint, manifest *opsv1alpha1.RestorePointManifest) *corev1.Namespace {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: point.Status.Source.Namespace, Labels: unowned(manifest.NamespaceLabels),
		Annotations: map[string]string{opsv1alpha1.RecoversAnnotation: string(point.Status.Source.NamespaceUID)},
	}}
	if allowed, isSet := manifest.NamespaceAnnotations[opsv1alpha1.AllowedTypesAnnotation]; isSet {
		namespace.Annotations[opsv1alpha1.AllowedTypesAnnotation] = allowed
	}
	return namespace
}

// Copy moves an instance that Instance has returned into another namespace. Its values are left to a Change.
func Copy(instance *appsv1alpha1.ApplicationInstance, point *opsv1alpha1.RestorePoint, namespace string) {
	instance.Namespace, instance.Spec.RestoreFrom.Namespace = namespace, point.Namespace
	instance.Spec.Stopped = false
	if instance.Spec.Release != nil {
		instance.Spec.Release.Namespace = namespace
	}
	// A GitOps tool can be set to know its objects by any key, so only the capabilities stay.
	instance.Labels = nil
	maps.DeleteFunc(instance.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, opsv1alpha1.GroupName+"/") })
}
