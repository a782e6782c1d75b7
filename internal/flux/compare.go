package flux

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// MutatedAnnotation records, on a HelmRelease or a source, what the cluster's admission made of the spec that
// we last wrote. That tells a mutating policy's change, which would come back at each write, from an edit to undo.
const MutatedAnnotation = "apps.vworkspace.io/mutated"

// Owns reports whether an object is labelled as the instance's.
func Owns(instance *appsv1alpha1.ApplicationInstance, object client.Object) bool {
	return object.GetLabels()[appsv1alpha1.InstanceLabel] == instance.Name
}

// HeldBy returns the Operation that holds a release, which may be nil.
func HeldBy(release *helmv2.HelmRelease) string {
	if release == nil {
		return ""
	}
	return release.Annotations[HeldByAnnotation]
}

// Staged reports whether a release, which may be nil, was built with Input.Staged.
func Staged(release *helmv2.HelmRelease) bool {
	return release != nil && release.Annotations[stagedAnnotation] != ""
}

// Spec returns the spec of a HelmRelease or a source.
func Spec(object client.Object) any {
	switch object := object.(type) {
	case *helmv2.HelmRelease:
		return object.Spec
	case *sourcev1.OCIRepository:
		return object.Spec
	case *sourcev1.HelmRepository:
		return object.Spec
	default:
		return nil
	}
}

// SameSpec reports whether an existing object has the spec that was built, or what the cluster's admission made of it.
func SameSpec(wanted, existing client.Object) bool {
	release, isRelease := wanted.(*helmv2.HelmRelease)
	if other, ok := existing.(*helmv2.HelmRelease); ok && isRelease {
		return release.Spec.Suspend == other.Spec.Suspend && sameInputs(release, other) && sameSettings(release, other)
	}
	return samePart(Spec(wanted), Spec(existing), existing)
}

func sameInputs(wanted, existing *helmv2.HelmRelease) bool {
	return samePart(inputsOf(wanted.Spec), inputsOf(existing.Spec), existing)
}

func sameSettings(wanted, existing *helmv2.HelmRelease) bool {
	return samePart(settingsOf(wanted.Spec), settingsOf(existing.Spec), existing)
}

// samePart compares a part of a wanted spec with that part of an existing object's.
func samePart(wanted, stored any, existing client.Object) bool {
	if reflect.DeepEqual(wanted, stored) {
		return true
	}
	record := existing.GetAnnotations()[MutatedAnnotation]
	return record != "" && strings.Contains(record, outcome(wanted, stored))
}

// outcome is a short name for the fact that writing one value has stored another.
func outcome(written, stored any) string {
	// Both are parts of API objects, which always encode.
	pair, _ := json.Marshal([]any{written, stored})
	return Digest(string(pair))
}

// Mutation takes an object that was written and the cluster's answer. If admission has changed
// the spec in a way that isn't on record yet, it returns a value for MutatedAnnotation.
func Mutation(written, stored client.Object) (record string, isNew bool) {
	release, isRelease := written.(*helmv2.HelmRelease)
	other, ok := stored.(*helmv2.HelmRelease)
	switch {
	case !ok || !isRelease:
		if SameSpec(written, stored) {
			return "", false
		}
		return outcome(Spec(written), Spec(stored)), true
	case sameInputs(release, other) && sameSettings(release, other):
		return "", false
	default:
		return outcome(inputsOf(release.Spec), inputsOf(other.Spec)) + "," + outcome(settingsOf(release.Spec), settingsOf(other.Spec)), true
	}
}

// changesInputs reports whether Helm would be given other inputs, the chart's source aside.
func changesInputs(wanted, existing *helmv2.HelmRelease) bool {
	return !sameInputs(wanted, existing) || wanted.Annotations[revisionAnnotation] != existing.Annotations[revisionAnnotation]
}

// Since returns the JSON pointer and the value of the annotation that must change in one write with an existing object's spec.
// The pointer is empty if there is none.
func Since(wanted, existing client.Object) (pointer, value string) {
	if existing.GetAnnotations()[sinceAnnotation] == "" {
		return "", ""
	}
	return annotationPath(sinceAnnotation), wanted.GetAnnotations()[sinceAnnotation]
}

// SameMetadata reports whether an existing object has the labels and annotations that were built.
func SameMetadata(wanted, existing client.Object) bool {
	return covers(existing.GetLabels(), wanted.GetLabels(), appsv1alpha1.ClusterIDLabel) &&
		covers(existing.GetAnnotations(), wanted.GetAnnotations(), stagedAnnotation, IntegrationsAnnotation, shardAnnotation)
}

func covers(have, want map[string]string, optional ...string) bool {
	for key, value := range want {
		if have[key] != value {
			return false
		}
	}
	for _, key := range optional {
		if have[key] != want[key] {
			return false
		}
	}
	return true
}

// NeedsReplace reports whether server-side apply alone could leave another spec
// than the wanted one: it keeps other managers' fields, and it drops a null or an
// empty map that replaces a filled one.
func NeedsReplace(wanted, existing client.Object) bool {
	if len(existing.GetManagedFields()) > 0 || existing.GetLabels()[appsv1alpha1.InstanceLabel] == "" {
		return true
	}
	release, ok := wanted.(*helmv2.HelmRelease)
	return ok && release.Spec.Values != nil &&
		(bytes.Contains(release.Spec.Values.Raw, []byte(":null")) || bytes.Contains(release.Spec.Values.Raw, []byte(":{}")))
}

// TakeOverProblem says why making a HelmRelease the instance's would have Flux
// uninstall what it holds. It is empty if that is safe.
func TakeOverProblem(instance *appsv1alpha1.ApplicationInstance, release *helmv2.HelmRelease) string {
	name, target, storage := release.GetReleaseName(), release.GetReleaseNamespace(), release.GetStorageNamespace()
	chart := ""
	if release.Spec.Chart != nil {
		chart = release.Spec.Chart.Spec.Chart
	}
	// Flux compares with what it last released, which a suspended release's spec may have left behind.
	if latest := release.Status.History.Latest(); latest != nil {
		name, target, chart = latest.Name, latest.Namespace, latest.ChartName
		if release.Status.StorageNamespace != "" {
			storage = release.Status.StorageNamespace
		}
	}
	// A chart's own name can differ from its name in a registry.
	if ours := release.Annotations[chartAnnotation]; ours != "" {
		chart = ours
	}
	switch {
	case release.Spec.KubeConfig != nil:
		return "it installs into another cluster"
	case name != instance.Spec.Release.Name:
		return fmt.Sprintf("its Helm release is named %q, not %q", name, instance.Spec.Release.Name)
	case target != instance.Namespace:
		return fmt.Sprintf("its target namespace is %q", target)
	case storage != instance.Namespace:
		return fmt.Sprintf("its storage namespace is %q", storage)
	case chart != "" && chart != instance.Spec.Chart.Name:
		return fmt.Sprintf("its chart is %q, not %q", chart, instance.Spec.Chart.Name)
	default:
		return ""
	}
}
