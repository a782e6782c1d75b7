// Package instance holds the admission rules for ApplicationInstances.
package instance

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type object = *appsv1alpha1.ApplicationInstance

// Rights returns the plugin that keeps the writer of an instance from borrowing the controller's rights.
func Rights(checker *access.Checker) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		rights := checker.NewSession()
		for _, need := range needs(r.Object, r.Old) {
			if err := rights.Require(ctx, r.GetUserInfo(), need); err != nil {
				return err
			}
		}
		return nil
	}, admission.Create, admission.Update)
}

// needs returns the rights for what a write newly refers to. Old is nil for a new instance.
func needs(changed, old object) []access.Need {
	if old == nil {
		old = &appsv1alpha1.ApplicationInstance{}
	}
	var needed []access.Need
	for _, secret := range policy.NewlyNamedSecrets(policy.InputsOf(changed), policy.InputsOf(old)) {
		right := access.Right{Verb: "get", Namespace: changed.Namespace, Resource: "secrets", Name: secret.Name}
		needed = append(needed, access.Need{Right: right, Field: secret.Field, By: secret.By})
	}
	if adopts(changed) && !adopts(old) && changed.Spec.Release != nil {
		needed = append(needed, access.Need{
			Right: access.Right{
				Verb: "update", Namespace: changed.Namespace,
				Group: helmv2.GroupVersion.Group, Resource: "helmreleases", Name: changed.Spec.Release.Name,
			},
			Field: field.NewPath("metadata", "annotations").Key(appsv1alpha1.AdoptAnnotation).String(),
			By:    "the annotation " + appsv1alpha1.AdoptAnnotation,
		})
	}
	return needed
}

func adopts(instance object) bool {
	return instance.Annotations[appsv1alpha1.AdoptAnnotation] == "true"
}
