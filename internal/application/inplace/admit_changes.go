package inplace

import (
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// admitChanges asks for the rights that changing the instance and its Secrets takes, and has policy judge a Revert. It follows preview.
func (r *restore) admitChanges(ctx context.Context, request engines.Request, admission *engines.Admission) error {
	if !r.needsBundle() || r.startsInstance() {
		return nil
	}
	var supplied Parameters
	if err := request.SuppliedParameters(&supplied); err != nil {
		return err
	}
	path := engines.ParametersPath("release")
	switch {
	case r.parameters.UndoOperation != "":
		path = engines.ParametersPath("undoOperation")
	case !r.reverts():
		path = engines.ParametersPath("restoreSecrets")
	}
	target := request.Target
	// What an administrator's template fixes needs no right.
	need := func(verb, group, resource, name string) {
		if supplied.UndoOperation != "" || supplied.Release == releaseRevert || ptr.Deref(supplied.RestoreSecrets, false) {
			admission.Rights = append(admission.Rights, engines.Right{Field: path, ResourceAttributes: authorizationv1.ResourceAttributes{
				Verb: verb, Group: group, Resource: resource, Namespace: target.Namespace, Name: name,
			}})
		}
	}
	need("update", appsv1alpha1.GroupName, "applicationinstances", target.Name)
	if r.restoresSecrets() {
		admission.Facts = labels.Merge(admission.Facts, labels.Set{factSecrets: "true"})
	}
	if !r.reverts() {
		return nil
	}
	description, err := r.describeSource(ctx)
	if err != nil {
		return err
	}
	if !description.HoldsApplication() || description.Manifest.Instance.Spec.Chart == nil || target.Spec.Chart == nil {
		admission.Errors = append(admission.Errors, field.Invalid(path, field.OmitValueType{},
			"there is no record of the version and values to go back to; it takes a finished backup whose RestorePoint has contents Application"))
		return nil
	}
	becomes := target.DeepCopy()
	copyRelease(&becomes.Spec, &description.Manifest.Instance.Spec)
	admission.Becomes, admission.Reverts = becomes, true
	admission.Facts = labels.Merge(admission.Facts, labels.Set{factRevertTo: becomes.Spec.Chart.Version})
	for _, secret := range policy.NewlyNamedSecrets(policy.InputsOf(becomes), policy.InputsOf(target)) {
		need("get", "", "secrets", secret.Name)
	}
	if !isSameRelease(&target.Spec, &becomes.Spec) {
		admission.Warnings = append(admission.Warnings, gitOpsWarnings(target)...)
	}
	return nil
}

func gitOpsWarnings(instance *appsv1alpha1.ApplicationInstance) (warnings []string) {
	for _, entry := range instance.ManagedFields {
		if policy.IsGitOpsManager(entry.Manager) && entry.Subresource == "" {
			warnings = append(warnings, fmt.Sprintf("ApplicationInstance %s is managed by %s, which will set its version and values back; "+
				"pause that, restore, and then make the same change in Git", instance.Name, entry.Manager))
		}
	}
	return slices.Compact(warnings)
}
