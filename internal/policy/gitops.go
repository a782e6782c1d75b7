package policy

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// gitOpsManagers are the field managers of tools that keep applying what Git holds.
var gitOpsManagers = []string{
	"kustomize-controller", "helm-controller", "argocd-controller", "argocd-application-controller", "fleetagent", "configsync.gke.io",
}

// IsGitOpsManager reports whether a field manager would set back a change to the fields that it owns.
func IsGitOpsManager(name string) bool {
	return slices.Contains(gitOpsManagers, name)
}

// OwnsField reports whether a field manager's decoded fieldsV1 hold a path.
func OwnsField(fields freeform.Object, path []string) bool {
	for _, key := range path {
		below, ok := fields["f:"+key].(freeform.Object)
		if !ok {
			return false
		}
		fields = below
	}
	return true
}

// GitOpsFields returns the fields that a GitOps tool owns by an entry of managedFields. It is nil for any other manager.
func GitOpsFields(entry metav1.ManagedFieldsEntry) freeform.Object {
	var owned freeform.Object
	if !IsGitOpsManager(entry.Manager) || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
		return nil
	}
	return owned
}

// gitOpsMarks are the labels and annotations by which such tools know their objects.
var gitOpsMarks = []string{
	"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "meta.helm.sh/release-name",
	"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "objectset.rio.cattle.io/id", "config.k8s.io/owning-inventory",
}

// IsKeptByGitOps reports whether a tool would create an object again after its deletion.
func IsKeptByGitOps(object *metav1.ObjectMeta) bool {
	isToolsEntry := func(entry metav1.ManagedFieldsEntry) bool { return IsGitOpsManager(entry.Manager) }
	isMarked := func(key string) bool { return metav1.HasLabel(*object, key) || metav1.HasAnnotation(*object, key) }
	return slices.ContainsFunc(object.ManagedFields, isToolsEntry) || slices.ContainsFunc(gitOpsMarks, isMarked)
}
