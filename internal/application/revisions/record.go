package revisions

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Label holds the name of the instance whose inputs a ControllerRevision has. It is a label
// of its own, because a StatefulSet or a DaemonSet takes over each one that its selector matches.
const Label = "apps.vworkspace.io/revision-of"

// Name returns the name of the ControllerRevision for the inputs of a digest. Revisions that are equal share one.
func Name(instance *appsv1alpha1.ApplicationInstance, digest string) string {
	return instance.Name + "-" + digest
}

// Record returns the ControllerRevision that keeps a set of inputs.
func Record(instance *appsv1alpha1.ApplicationInstance, inputs appsv1alpha1.ReleaseInputs) *appsv1.ControllerRevision {
	// Only values that aren't JSON could fail, and none are stored.
	data, _ := json.Marshal(inputs)
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: instance.Namespace, Name: Name(instance, policy.InputsDigest(inputs)),
			Labels: map[string]string{
				Label: instance.Name, appsv1alpha1.ManagedByLabel: appsv1alpha1.ManagedByOperator, opsv1alpha1.ExcludeFromBackupLabel: "true",
			},
		},
		Data: runtime.RawExtension{Raw: data},
	}
}
