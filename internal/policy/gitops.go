package policy

import "slices"

// gitOpsManagers are the field managers of tools that keep applying what Git holds.
var gitOpsManagers = []string{
	"kustomize-controller", "helm-controller", "argocd-controller", "argocd-application-controller", "fleetagent", "configsync.gke.io",
}

// IsGitOpsManager reports whether a field manager would set back a change to the fields that it owns.
func IsGitOpsManager(name string) bool {
	return slices.Contains(gitOpsManagers, name)
}
