package general

import (
	"context"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// BuiltInTemplates returns the plugin that keeps the built-in OperationTemplates read-only.
func BuiltInTemplates() admission.Interface {
	return rule.Late(func(_ context.Context, r rule.Request[*opsv1alpha1.OperationTemplate]) error {
		if !templates.Reserved(r.Old.Name) {
			return nil
		}
		return refusal.Forbidden(opsv1alpha1.CauseBuiltInTemplate,
			"built-in template %q is read-only; to narrow it, create a template of your own with the same type and engine", r.Old.Name)
	}, admission.Update, admission.Delete)
}
