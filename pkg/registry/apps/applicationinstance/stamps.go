package applicationinstance

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// takeStamps copies the part of the status that admission has written over whatever the client sent.
func takeStamps(to, from instance) {
	to.Status.Revisions, to.Status.CatalogValues, to.Status.HeldEdit = from.Status.Revisions, from.Status.CatalogValues, from.Status.HeldEdit
}

// wish is all that raises an instance's generation.
type wish struct {
	Spec     *appsv1alpha1.ApplicationInstanceSpec
	Enforced *runtime.RawExtension
	// Upgrade changes when a failed edit is retried.
	Upgrade string
}

func wishOf(i instance) any {
	return wish{&i.Spec, policy.InputsOf(i).Enforced, policy.EditUpgradeName(i)}
}

// keepEditorCredentials puts back the credentials that admission didn't see, until the edit's Upgrade has been created.
func keepEditorCredentials(i, old instance) {
	held, stored := i.Status.HeldEdit, old.Status.HeldEdit
	if held == nil || stored == nil || policy.EditUpgradeName(i) != policy.EditUpgradeName(old) {
		return
	}
	held.RequestedBy = stored.RequestedBy
	if held.Operation != "" || held.Phase == appsv1alpha1.HeldEditFailed {
		held.RequestedBy = withoutCredentials(stored.RequestedBy)
	}
}

// concealEditorCredentials hides the editor's credentials, which are stored only to authorize the edit's Upgrade.
func concealEditorCredentials(i instance) instance {
	if i.Status.HeldEdit == nil || !access.HasCredentials(access.FromInstance(i.Status.HeldEdit.RequestedBy)) {
		return i
	}
	shown, held := *i, *i.Status.HeldEdit
	held.RequestedBy = withoutCredentials(held.RequestedBy)
	shown.Status.HeldEdit = &held
	return &shown
}
