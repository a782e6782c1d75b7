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
