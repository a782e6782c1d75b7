// Package unique refuses a second Cluster, and a second instance with one release name.
// Two requests at once can both pass; the controller then lets the oldest win.
package unique

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// New returns the plugin.
func New(reader lookup.Reader) admission.Interface {
	return admission.NewChainHandler(
		rule.Late(func(ctx context.Context, r rule.Request[*opsv1alpha1.Cluster]) error {
			existing, err := reader.Cluster(ctx)
			// Under the same name, the store answers AlreadyExists.
			if err != nil || existing == nil || existing.Name == r.Object.Name {
				return err
			}
			return r.Forbid("there can be only one Cluster, and %q exists; edit that one", existing.Name)
		}, admission.Create),

		rule.Late(func(ctx context.Context, r rule.Request[*appsv1alpha1.ApplicationInstance]) error {
			others, err := reader.SameRelease(ctx, r.Object)
			for _, other := range others {
				if other.Name != r.Object.Name {
					return r.Invalid(field.Invalid(field.NewPath("spec", "release", "name"), r.Object.Spec.Release.Name,
						fmt.Sprintf("is already used by ApplicationInstance %q; it must be unique in the namespace", other.Name)))
				}
			}
			return err
		}, admission.Create),
	)
}
