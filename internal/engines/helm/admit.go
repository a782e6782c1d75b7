package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (engine) Admit(_ context.Context, request engines.Request) (engines.Admission, error) {
	var all, supplied parameters
	if err := request.Parameters(&all); err != nil {
		return engines.Admission{}, err
	}
	if err := request.SuppliedParameters(&supplied); err != nil {
		return engines.Admission{}, err
	}
	target := request.Target
	admission := engines.Admission{Children: plannedChildren(all)}
	if supplied.ValuesPatch != nil {
		admission.Rights = []engines.Right{{
			Field: engines.ParametersPath("valuesPatch"),
			ResourceAttributes: authorizationv1.ResourceAttributes{
				Verb: "update", Group: appsv1alpha1.GroupName, Resource: "applicationinstances", Namespace: target.Namespace, Name: target.Name,
			},
		}}
	}
	admission.Becomes, admission.Errors = upgraded(target, all)
	if len(admission.Errors) > 0 {
		return admission, nil
	}
	admission.Facts = factsOf(target)
	if target.Spec.Suspend {
		admission.Warnings = append(admission.Warnings, fmt.Sprintf(
			"ApplicationInstance %s is suspended; the upgrade fails unless spec.suspend is false by the time it starts", target.Name))
	}
	admission.Warnings = append(admission.Warnings, gitOpsWarnings(target.ManagedFields, target, admission.Becomes)...)
	return admission, nil
}

// plannedChildren lists the children that an upgrade may create, each with the parameter that asks for it.
func plannedChildren(p parameters) []engines.Child {
	switch onFailure := engines.ParametersPath("onFailure"); {
	case p.restores():
		return []engines.Child{{Type: opsv1alpha1.TypeBackup, Field: onFailure}, {Type: opsv1alpha1.TypeRestore, Field: onFailure}}
	case p.backsUp():
		return []engines.Child{{Type: opsv1alpha1.TypeBackup, Field: engines.ParametersPath("backupFirst")}}
	}
	return nil
}

// gitOpsWarnings names the changed fields that a GitOps tool will set back.
func gitOpsWarnings(managed []metav1.ManagedFieldsEntry, before, after *appsv1alpha1.ApplicationInstance) []string {
	changed := map[string][][]string{}
	if before.Spec.Chart.Version != after.Spec.Chart.Version {
		changed["spec.chart.version"] = [][]string{{"spec", "chart", "version"}}
	}
	for _, edit := range undoEdits(inlineValues(before), inlineValues(after)) {
		changed["spec.values.inline"] = append(changed["spec.values.inline"], append([]string{"spec", "values", "inline"}, edit.Path...))
	}
	var warnings []string
	for _, entry := range managed {
		var owned freeform.Object
		if !policy.IsGitOpsManager(entry.Manager) || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		for name, paths := range changed {
			if slices.ContainsFunc(paths, func(path []string) bool { return owns(owned, path) }) {
				warnings = append(warnings, fmt.Sprintf(
					"%s of ApplicationInstance %s is managed by %s, which will revert this upgrade; make the change in Git instead", name, before.Name, entry.Manager))
			}
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

func owns(fields freeform.Object, path []string) bool {
	for _, key := range path {
		below, ok := fields["f:"+key].(freeform.Object)
		if !ok {
			return false
		}
		fields = below
	}
	return true
}
