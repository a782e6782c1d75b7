package instance

import (
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// stampEdit records a user's change of the inputs, and holds it if it is guarded.
func (s stamper) stampEdit(ctx context.Context, r rule.Request[object]) error {
	changed, old := r.Object, r.Old
	addFormerSpec(changed, old)
	catalog, err := s.readCatalog(ctx)
	if err != nil {
		return err
	}
	setEnforced(changed, catalog.EnforcedValues(changed))
	released := policy.InputsOf(policy.Released(old))
	isRevert := policy.SameInputs(policy.InputsOf(changed), released)
	if isRevert {
		// Helm has nothing to do, so the catalog's newer values wait for a real change.
		setEnforced(changed, released.Enforced)
	}
	isHeld, err := s.mustHold(ctx, changed, old, isRevert)
	if err != nil {
		return err
	}
	number := s.addRevision(changed, policy.InputsOf(changed), r.GetUserInfo().GetName(), "")
	if !isHeld {
		changed.Status.HeldEdit = nil
		return nil
	}
	if changed.Status.HeldEdit == nil {
		ready := meta.FindStatusCondition(old.Status.Conditions, appsv1alpha1.ConditionReady)
		changed.Status.HeldEdit = &appsv1alpha1.HeldEdit{Released: released, ReleasedReady: ready.DeepCopy()}
	}
	changed.Status.HeldEdit.Revision = number
	requestUpgrade(r)
	return nil
}

// mustHold decides whether an edit is kept from Flux. A revert is an edit back to what Flux has.
func (s stamper) mustHold(ctx context.Context, changed, old object, isRevert bool) (bool, error) {
	held := old.Status.HeldEdit
	if held != nil {
		// A running Operation needs status.heldEdit.released for its way back.
		if op, err := changingOperation(ctx, s.reader, old); op != nil || err != nil || isRevert {
			return op != nil, err
		}
	}
	// This edit includes the one that waits, so it can't have fewer guards.
	isGuarded := changed.Spec.UpgradePolicy != nil || old.Spec.UpgradePolicy != nil || isPending(held)
	if !isGuarded {
		rules, err := lookup.OperationPolicy(ctx, s.reader, old.Namespace)
		if err != nil || !rules.GuardsEdits() {
			return false, err
		}
	}
	isMarked, isKnownDeployed := policy.IsMarkedRestored(old), mayHaveBeenDeployed(old)
	if isKnownDeployed && !isMarked {
		return true, nil
	}
	// The status may be behind the release, or from a restored store.
	release := &helmv2.HelmRelease{}
	switch err := s.host.Get(ctx, client.ObjectKey{Namespace: old.Namespace, Name: old.Spec.Release.Name}, release); {
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		return isKnownDeployed || old.Status.HelmReleaseRef != nil, nil
	case err != nil:
		return false, refusal.Unavailable("whether the release has been deployed can't be told", err)
	case isMarked && policy.WasGivenSpec(release, changed):
		return false, nil
	}
	return isKnownDeployed || slices.ContainsFunc(release.Status.History, func(snapshot *helmv2.Snapshot) bool {
		return snapshot.Status == string(helmstore.Deployed) || snapshot.Status == string(helmstore.Superseded)
	}), nil
}

// mayHaveBeenDeployed is false only if the status has the instance's whole history, and nothing in that was deployed.
func mayHaveBeenDeployed(instance object) bool {
	status := &instance.Status
	isHistoryWhole := len(status.Revisions) > 0 && status.Revisions[0].Number == 1 && status.Revisions[0].By != ""
	return status.DeployedVersion != "" || status.HeldEdit != nil || !isHistoryWhole && status.HelmReleaseRef != nil ||
		slices.ContainsFunc(status.Revisions, func(r appsv1alpha1.Revision) bool { return r.Outcome == appsv1alpha1.RevisionDeployed })
}

// isRetry reports whether a write asks for a failed edit to be tried again. A GitOps tool
// may remove the annotation that someone has set by hand, and that asks for nothing.
func isRetry(changed, old object) bool {
	held, token := old.Status.HeldEdit, changed.Annotations[appsv1alpha1.RetryAnnotation]
	return held != nil && !isPending(held) && token != "" && token != old.Annotations[appsv1alpha1.RetryAnnotation]
}

// requestUpgrade has the held edit call for a new Upgrade, in the name of whoever writes.
func requestUpgrade(r rule.Request[object]) {
	changed, old := r.Object, r.Old
	policies := []*appsv1alpha1.UpgradePolicy{changed.Spec.UpgradePolicy, old.Spec.UpgradePolicy}
	if waiting := old.Status.HeldEdit; isPending(waiting) {
		policies = append(policies, &waiting.Policy)
	}
	held := changed.Status.HeldEdit
	held.Policy, held.RequestedBy = policy.StricterPolicy(policies...), access.ForInstance(access.Record(r.GetUserInfo()))
	held.Phase, held.Operation, held.Message = appsv1alpha1.HeldEditPending, "", ""
	revision := policy.FindRevision(&changed.Status, held.Revision)
	// No other write replaces this version of the instance, so no other request has this name.
	request := flux.Digest(string(old.UID), old.ResourceVersion)[:6]
	revision.Operation, revision.Outcome = fmt.Sprintf("%s-edit-%d-%s", old.Name, held.Revision, request), appsv1alpha1.RevisionPending
}

// holdAgain retries a failed edit.
func (s stamper) holdAgain(r rule.Request[object]) {
	held := r.Object.Status.HeldEdit
	if policy.FindRevision(&r.Object.Status, held.Revision) == nil {
		// Other Operations' changes have pushed it out of the list.
		held.Revision = s.addRevision(r.Object, policy.InputsOf(r.Object), r.GetUserInfo().GetName(), "")
	}
	requestUpgrade(r)
}

func isPending(held *appsv1alpha1.HeldEdit) bool {
	return held != nil && held.Phase != appsv1alpha1.HeldEditFailed
}
