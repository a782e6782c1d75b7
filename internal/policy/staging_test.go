package policy

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestAStagingNamespaceIsNeverGated(t *testing.T) {
	gate := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}
	for name, want := range map[string]bool{"team": true, "vworkspace-staging-eu": true, StagingNamespace(NewOperationUID()): false} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: gate}}
		if refusal := CheckGate(namespace); Gated(namespace) != want || (refusal == nil) != want {
			t.Errorf("%s: gated is %v, with refusal %v", name, Gated(namespace), refusal)
		}
	}
}
