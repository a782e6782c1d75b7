package flux

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Keys that Trim adds to the annotations, and that no stored annotation can have.
const (
	trimmedMark = "(trimmed)"
	// hooksRefusedMark keeps, of a message that may be withheld, that Flux's post-renderer has refused the chart's hooks.
	hooksRefusedMark = "(hooks refused)"
	// rollbackOutwaitedMark keeps likewise that a rollback has failed only in its wait.
	rollbackOutwaitedMark = "(rollback outwaited)"
)

// Trim reduces a Flux object, in place, to what this package reads. It is where
// messages that could quote a Secret are withheld, so that they never reach a cache.
// Values give way to their digest. Trimming again changes nothing.
func Trim(object client.Object) {
	if _, trimmed := object.GetAnnotations()[trimmedMark]; trimmed {
		return
	}
	switch object := object.(type) {
	case *helmv2.HelmRelease:
		trimRelease(object)
	case *sourcev1.OCIRepository:
		trimSource(&object.ObjectMeta, object.Status.Conditions, object.Status.Artifact)
		object.Status.URL, object.Status.ObservedLayerSelector = "", nil
	case *sourcev1.HelmRepository:
		trimSource(&object.ObjectMeta, object.Status.Conditions, object.Status.Artifact)
		object.Status.URL = ""
	case *sourcev1.HelmChart:
		trimSource(&object.ObjectMeta, object.Status.Conditions, object.Status.Artifact)
		object.Status.URL = ""
	}
}

func trimRelease(release *helmv2.HelmRelease) {
	trimMetadata(&release.ObjectMeta)
	release.Spec.Values = valuesDigest(release.Spec.Values)
	withhold := Confidential(release)
	for i := range release.Status.Conditions {
		condition := &release.Status.Conditions[i]
		condition.Reason = exactReason(condition)
		if condition.Type == helmv2.ReleasedCondition && strings.Contains(condition.Message, refusedHooks) {
			release.Annotations[hooksRefusedMark] = ""
		}
		if condition.Type == helmv2.RemediatedCondition && rollbackWait.MatchString(condition.Message) {
			release.Annotations[rollbackOutwaitedMark] = ""
		}
		if troubled(condition) {
			condition.Message = explain(release, condition, withhold)
		} else {
			condition.Message = ""
		}
	}
	for _, snapshot := range release.Status.History {
		*snapshot = helmv2.Snapshot{
			Name: snapshot.Name, Namespace: snapshot.Namespace, Version: snapshot.Version, Status: snapshot.Status,
			ChartName: snapshot.ChartName, ChartVersion: snapshot.ChartVersion, ConfigDigest: snapshot.ConfigDigest, OCIDigest: snapshot.OCIDigest,
		}
	}
	// History.Latest sorts in place, which must not happen to a shared object.
	release.Status.History.SortByVersion()
}

// exactReason tells apart the states to which Flux gives one reason.
func exactReason(condition *metav1.Condition) string {
	reason, message := condition.Reason, condition.Message
	lacksSource := strings.HasPrefix(message, "could not get Source object") || strings.HasPrefix(message, "Source not ready")
	switch {
	case reason == helmv2.ArtifactFailedReason && lacksSource:
		// These two pass by themselves, unlike a chart that can't be loaded.
		return sourceNotReadyReason
	case reason == stateErrorReason && strings.Contains(message, " dry-run failed"):
		return driftRefusedReason
	case condition.Type == fluxmeta.ReadyCondition && message == "correcting cluster drift":
		return correctingDriftReason
	default:
		return reason
	}
}

func troubled(condition *metav1.Condition) bool {
	switch condition.Type {
	case helmv2.DriftedCondition, fluxmeta.StalledCondition:
		return condition.Status == metav1.ConditionTrue
	default:
		return condition.Status == metav1.ConditionFalse
	}
}

func trimSource(object *metav1.ObjectMeta, conditions []metav1.Condition, artifact *fluxmeta.Artifact) {
	trimMetadata(object)
	for i := range conditions {
		switch condition := &conditions[i]; {
		case !slices.Contains(sourceFailures, condition.Type):
			condition.Message = ""
		case condition.Reason == sourcev1.AuthenticationFailedReason:
			// The parser's error can quote the Secret.
			condition.Message = "the Secret in spec.chart.secretRef or certSecretRef can't be used; check its type and its keys"
		default:
			condition.Message = followedBy(printable(condition.Message), sourceAdvice(condition.Message))
		}
	}
	if artifact != nil {
		*artifact = fluxmeta.Artifact{Revision: artifact.Revision, LastUpdateTime: artifact.LastUpdateTime}
	}
}

// trimMetadata leaves, of managedFields, one bare entry if another manager has a part of the spec.
func trimMetadata(object *metav1.ObjectMeta) {
	shared := slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		ours := entry.Manager == appsv1alpha1.ManagedByOperator && entry.Operation == metav1.ManagedFieldsOperationApply
		return !ours && (entry.FieldsV1 == nil || bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec"`)))
	})
	object.ManagedFields, object.OwnerReferences, object.Finalizers = nil, nil, nil
	if shared {
		object.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	}
	maps.DeleteFunc(object.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, appsv1alpha1.GroupName+"/") && !strings.HasPrefix(key, "reconcile.fluxcd.io/")
	})
	metav1.SetMetaDataAnnotation(object, trimmedMark, "")
}

// valuesDigest returns a JSON string that is the same for equal values.
func valuesDigest(values *apiextensionsv1.JSON) *apiextensionsv1.JSON {
	if values == nil || bytes.HasPrefix(values.Raw, []byte(`"`)) {
		return values
	}
	normal := &runtime.RawExtension{Raw: values.Raw}
	freeform.Normalize(normal, nil)
	return &apiextensionsv1.JSON{Raw: fmt.Appendf(nil, `"%x"`, sha256.Sum256(normal.Raw))}
}

// Confidential reports whether Helm's messages for a release, trimmed or not, could quote a Secret and are withheld.
func Confidential(release *helmv2.HelmRelease) bool {
	// Until it is adopted, nothing is known about where a release's values have come from.
	return hasSecretValues(release) || release.Labels[appsv1alpha1.InstanceLabel] == ""
}

// hasSecretValues reports whether the release's values come, or ever came, from a Secret.
func hasSecretValues(release *helmv2.HelmRelease) bool {
	return release.Annotations[secretAnnotation] != "" ||
		slices.ContainsFunc(release.Spec.ValuesFrom, func(reference helmv2.ValuesReference) bool { return reference.Kind == "Secret" })
}
