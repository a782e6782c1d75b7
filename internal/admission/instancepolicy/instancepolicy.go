// Package instancepolicy holds instances to the Cluster's and the catalog's rules.
package instancepolicy

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type instance = *appsv1alpha1.ApplicationInstance

// New returns the plugin.
func New(reader lookup.Reader, checker *access.Checker) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[instance]) error {
		if r.Old != nil && r.Object.Generation == r.Old.Generation {
			return nil
		}
		// An Upgrade was judged when it was admitted, and its rollback must never be refused.
		if options, ok := r.GetOperationOptions().(*metav1.UpdateOptions); ok && options.FieldManager == appsv1alpha1.ManagedByOperator {
			if delegate, err := checker.IsDelegate(ctx, r.GetUserInfo(), r.GetNamespace()); delegate || err != nil {
				return err
			}
		}
		return rule.JudgeInstance(ctx, reader, r, r.Object, r.Old)
	}, admission.Create, admission.Update)
}
