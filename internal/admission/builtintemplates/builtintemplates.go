// Package builtintemplates keeps the built-in OperationTemplates read-only.
package builtintemplates

import (
	"context"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// New returns the plugin.
func New() admission.Interface {
	return rule.Late(func(_ context.Context, r rule.Request[*opsv1alpha1.OperationTemplate]) error {
		if !templates.Reserved(r.Old.Name) {
			return nil
		}
		return r.Forbid("built-in template %q is read-only; to narrow it, create a template of your own with the same type and engine", r.Old.Name)
	}, admission.Update, admission.Delete)
}
