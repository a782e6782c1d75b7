package rule

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// A deletecollection admits each item without a name, for which Kubernetes writes "Unknown".
func TestARefusalNamesTheItemOfACollection(t *testing.T) {
	plugin := Late(func(context.Context, Request[*opsv1alpha1.Operation]) error {
		return refusal.Forbidden(opsv1alpha1.CauseRightMissing, "no")
	}, admission.Delete)
	version, stored := opsv1alpha1.SchemeGroupVersion, &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}}
	err := plugin.Validate(t.Context(), admission.NewAttributesRecord(nil, stored, version.WithKind("Operation"), "team", "",
		version.WithResource("operations"), "", admission.Delete, &metav1.DeleteOptions{}, false, nil), nil)
	if want := `operations.ops.vworkspace.io "nightly" is forbidden: no`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
