package applicationinstance

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// keepRestoreStamps lets a status write change only the phase and the Operation of status.restore, and no phase that is Done.
func keepRestoreStamps(i, old instance) {
	written := i.Status.Restore
	i.Status.Restore = old.Status.Restore.DeepCopy()
	restore := i.Status.Restore
	if restore == nil || written == nil || restore.Phase == appsv1alpha1.RestoreDone {
		return
	}
	restore.Phase, restore.Operation = written.Phase, written.Operation
	if restore.Phase == appsv1alpha1.RestoreDone {
		// No further Restore has to be authorized.
		restore.RequestedBy = withoutCredentials(restore.RequestedBy)
	}
}

// concealCredentials hides the requester's credentials, which are stored only to authorize the Restore of spec.restoreFrom.
func concealCredentials(i instance) instance {
	if i.Status.Restore == nil || !access.HasCredentials(access.FromInstance(i.Status.Restore.RequestedBy)) {
		return i
	}
	shown, restore := *i, *i.Status.Restore
	restore.RequestedBy = withoutCredentials(restore.RequestedBy)
	shown.Status.Restore = &restore
	return &shown
}

func withoutCredentials(requester *appsv1alpha1.RestoreRequester) *appsv1alpha1.RestoreRequester {
	if requester == nil {
		return nil
	}
	return access.ForInstance(access.WithoutCredentials(access.FromInstance(requester)))
}
