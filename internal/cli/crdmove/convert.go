package crdmove

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// reasonMoved ends an Operation that the operator had not finished.
const reasonMoved = "InterruptedByMove"

// convert returns an old object as it is to be created.
func convert(old *unstructured.Unstructured, suspend bool) (client.Object, error) {
	metadata := metav1.ObjectMeta{
		Namespace: old.GetNamespace(), Name: old.GetName(), GenerateName: old.GetGenerateName(), Labels: old.GetLabels(), Annotations: old.GetAnnotations(),
		// Their owners are about to get new UIDs, so these would have the object collected.
		OwnerReferences: slices.DeleteFunc(old.GetOwnerReferences(), oldOwner),
	}
	switch old.GetKind() {
	case operationKind:
		return convertOperation(old, metadata)
	case clusterKind:
		cluster := &opsv1alpha1.Cluster{}
		err := decode(old, cluster)
		// kubectl's record may hold the registration token.
		delete(metadata.Annotations, corev1.LastAppliedConfigAnnotation)
		cluster.ObjectMeta, cluster.Status = metadata, opsv1alpha1.ClusterStatus{ManagedNamespaces: cluster.Status.ManagedNamespaces}
		return cluster, err
	}
	instance, bare := &appsv1alpha1.ApplicationInstance{}, old.DeepCopy()
	unstructured.RemoveNestedField(bare.Object, "status")
	err := decode(bare, instance)
	instance.ObjectMeta, instance.Spec.Suspend = metadata, instance.Spec.Suspend || suspend
	return instance, err
}

func convertOperation(old *unstructured.Unstructured, metadata metav1.ObjectMeta) (*opsv1alpha1.Operation, error) {
	old = old.DeepCopy()
	// The CRD let outputs hold anything, and approvedAt any text.
	outputs, _, _ := unstructured.NestedFieldNoCopy(old.Object, "status", "outputs")
	if outputs, ok := outputs.(freeform.Object); ok {
		for key, value := range outputs {
			if _, isText := value.(string); !isText {
				text, err := json.Marshal(value)
				if err != nil {
					return nil, err
				}
				outputs[key] = string(text)
			}
		}
	}
	approvedAt, _, _ := unstructured.NestedString(old.Object, "spec", "approvals", "approvedAt")
	if _, err := time.Parse(time.RFC3339, approvedAt); err != nil {
		unstructured.RemoveNestedField(old.Object, "spec", "approvals", "approvedAt")
	}
	unstructured.RemoveNestedField(old.Object, "spec", "approvals", "claim")

	op := &opsv1alpha1.Operation{}
	if err := decode(old, op); err != nil {
		return nil, err
	}
	metav1.SetMetaDataAnnotation(&metadata, opsv1alpha1.ImportedAnnotation, op.CreationTimestamp.UTC().Format(time.RFC3339))
	op.ObjectMeta = metadata
	// The operator took the target by its name alone.
	op.Spec.TargetRef.APIVersion, op.Spec.TargetRef.Kind = appsv1alpha1.SchemeGroupVersion.String(), instanceKind
	op.Status.Conditions = slices.DeleteFunc(op.Status.Conditions, func(condition metav1.Condition) bool {
		return len(metavalidation.ValidateCondition(condition, nil)) > 0
	})
	finish(&op.Status)
	return op, nil
}

// finish puts an Operation in a final phase, with the conditions that go with it.
func finish(status *opsv1alpha1.OperationStatus) {
	// The operator put a finished Operation back to Pending when its target was deleted.
	for _, phase := range []opsv1alpha1.OperationPhase{opsv1alpha1.PhaseFailed, opsv1alpha1.PhaseSucceeded} {
		if status.Phase == opsv1alpha1.PhasePending && status.FinishedAt != nil && meta.IsStatusConditionTrue(status.Conditions, string(phase)) {
			status.Phase = phase
		}
	}
	end := metav1.Condition{Status: metav1.ConditionTrue, Reason: "Imported", Message: "It had finished under the CRD-based operator"}
	switch {
	case status.Phase == opsv1alpha1.PhaseRunning:
		status.Phase, status.FinishedAt, end.Reason = opsv1alpha1.PhaseFailed, new(metav1.Now()), reasonMoved
		end.Message = "It was running when the cluster left the CRD-based operator. Its engine was not stopped, and the result is unknown"
	case !status.Phase.Terminal():
		status.Phase, status.FinishedAt, end.Reason = opsv1alpha1.PhaseCancelled, new(metav1.Now()), reasonMoved
		end.Message = "It was waiting when the cluster left the CRD-based operator, and is never run. Create it again if it is still wanted"
	}
	if end.Type = string(status.Phase); end.Reason == reasonMoved || !meta.IsStatusConditionTrue(status.Conditions, end.Type) {
		meta.SetStatusCondition(&status.Conditions, end)
	}
	for _, name := range []string{opsv1alpha1.ConditionRunning, opsv1alpha1.ConditionBlocked} {
		if meta.IsStatusConditionTrue(status.Conditions, name) {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: end.Reason})
		}
	}
}

func decode(object *unstructured.Unstructured, into client.Object) error {
	content, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(content, into)
}

func toUnstructured(object client.Object) (*unstructured.Unstructured, error) {
	content, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	converted := &unstructured.Unstructured{}
	return converted, converted.UnmarshalJSON(content)
}

func foreignFinalizer(finalizer string) bool {
	group, _, _ := strings.Cut(finalizer, "/")
	return !ourGroup(group)
}

func sorted[V any](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}
