package applicationinstance

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// failedEditAdvice is the way on from Ready=False/EditFailed.
const failedEditAdvice = "Nothing is tried again until the next edit; taking this one back needs no Upgrade. " + retryAdvice

// guardsEdits reports whether a change of Helm's input may reach Flux only through an Upgrade. The policy must have been read.
func (p *pass) guardsEdits() bool {
	return p.instance.Spec.UpgradePolicy != nil || p.instance.Status.HeldEdit != nil ||
		policy.ForNamespace(p.policy.Cluster, &p.namespace).GuardsEdits()
}

// followEdit has a held edit deployed by its Upgrade, and ends the hold. It comes after the released inputs have been reported on.
func (p *pass) followEdit(ctx context.Context) error {
	if p.status.HeldEdit == nil && !slices.ContainsFunc(p.status.Revisions, func(r appsv1alpha1.Revision) bool { return r.Operation != "" }) {
		return nil
	}
	unfinished, err := p.unfinished(ctx)
	if err != nil {
		return err
	}
	name, ahead := policy.EditUpgradeName(p.stored), ""
	for i := range unfinished {
		op := &unfinished[i]
		isRunning := op.Status.Phase == opsv1alpha1.PhaseRunning
		switch {
		case op.Name == name:
			continue
		case policy.DeploysEdit(op) && !isRunning:
			if err := p.cancelReplacedUpgrade(ctx, op); err != nil {
				return err
			}
		case !isRunning || op.Spec.Type != opsv1alpha1.TypeUpgrade && op.Spec.Type != opsv1alpha1.TypeRestore:
			continue
		}
		// It may still change what is released, and would need the hold for its way back.
		ahead = max(ahead, op.Name)
	}
	switch held := p.status.HeldEdit; {
	case held == nil:
	case held.Phase != appsv1alpha1.HeldEditFailed:
		return p.followUpgrade(ctx, name, ahead)
	case ahead == "" && p.isEditDeployed():
		// Another Operation has deployed the very same.
		p.endHold(appsv1alpha1.RevisionDeployed)
	}
	return nil
}

// followUpgrade is for an edit that may still be deployed. Ahead names an Operation that has to end first, if there is one.
func (p *pass) followUpgrade(ctx context.Context, name, ahead string) error {
	held := p.status.HeldEdit
	if name == "" {
		p.failEdit("Later changes have pushed it out of status.revisions.")
		return nil
	}
	var op opsv1alpha1.Operation
	found, err := find(ctx, p.live, p.instance.Namespace, name, &op)
	if err != nil {
		return fmt.Errorf("reading Operation %s: %w", name, err)
	}
	// Imported history has not been admitted, and has done nothing here.
	isOwn := found && op.Labels[opsv1alpha1.EditLabel] == string(p.instance.UID) && op.Status.Admitted != nil
	if !isOwn && held.Operation == "" {
		return p.beginUpgrade(ctx, ahead)
	}
	held.Operation = name
	upgrade := delegated{name: name, operation: &op}
	hasSucceeded := isOwn && op.Status.Phase == opsv1alpha1.PhaseSucceeded && p.isEditReleased()
	switch wait := upgrade.condition(opsv1alpha1.ConditionBlocked); {
	case hasSucceeded, !isOwn && p.isEditDeployed():
		// A TTL can remove an Upgrade before its success has been seen.
		if p.editWait = "Waiting for Operation " + ahead + " to end."; ahead == "" {
			p.endHold(appsv1alpha1.RevisionDeployed)
		}
	case !isOwn:
		p.failEdit(upgrade.describe("has been deleted", metav1.Condition{}))
	case !upgrade.isUnfinished():
		ending := upgrade.condition(opsv1alpha1.ConditionFailed, opsv1alpha1.ConditionCancelled)
		p.failEdit(upgrade.describe("is "+string(op.Status.Phase), ending))
	case op.Status.Phase == opsv1alpha1.PhaseRunning:
		p.editWait = upgrade.describe("is running", metav1.Condition{})
	default:
		p.editWait = upgrade.describe("is waiting", wait)
	}
	return nil
}

// beginUpgrade creates the edit's Upgrade, unless that would fail for a reason that passes.
func (p *pass) beginUpgrade(ctx context.Context, ahead string) error {
	op := policy.UpgradeForEdit(p.stored)
	until := ""
	switch {
	case ahead != "":
		until = "Operation " + ahead + " has ended"
	case p.isEditReleased():
		p.endHold(appsv1alpha1.RevisionPending)
		return nil
	case p.instance.Spec.Suspend:
		until = "spec.suspend is false"
	case p.instance.Spec.Stopped:
		until = "spec.stopped is false"
	case meta.IsStatusConditionTrue(p.status.Conditions, appsv1alpha1.ConditionBlocked):
		until = "the instance is no longer Blocked"
	}
	if until != "" {
		p.editWait = fmt.Sprintf("Its Upgrade, Operation %s, is created once %s.", op.Name, until)
		return nil
	}
	switch err := p.client.Create(ctx, op); {
	case refusal.Final(err), apierrors.IsAlreadyExists(err):
		p.failEdit("Its Upgrade is refused: " + asSentence(err.Error()))
	case err != nil:
		return fmt.Errorf("creating Operation %s: %w", op.Name, err)
	default:
		p.status.HeldEdit.Operation = op.Name
		p.editWait = delegated{name: op.Name}.describe("is waiting", metav1.Condition{})
	}
	return nil
}

// cancelReplacedUpgrade cancels the waiting Upgrade of an edit that has been replaced or taken back.
func (p *pass) cancelReplacedUpgrade(ctx context.Context, cached *opsv1alpha1.Operation) error {
	if cached.Spec.CancelRequested() {
		return nil
	}
	// The cache of instances may not show the edit that this Upgrade is for.
	var current appsv1alpha1.ApplicationInstance
	if found, err := find(ctx, p.live, p.instance.Namespace, p.instance.Name, &current); err != nil {
		return err
	} else if !found || current.ResourceVersion != p.stored.ResourceVersion {
		return errBehind
	}
	// The lock spares one that has begun meanwhile.
	body := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"cancel":true}}`, cached.ResourceVersion)
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: cached.Namespace, Name: cached.Name}}
	// If that is refused, the instance says what it is waiting for, and the Upgrade fails as it starts.
	if err := p.client.Patch(ctx, op, client.RawPatch(types.MergePatchType, body)); client.IgnoreNotFound(err) != nil && !refused(err) {
		return fmt.Errorf("cancelling Operation %s: %w", cached.Name, err)
	}
	return nil
}

// isEditReleased reports whether Flux has been given what the spec holds.
func (p *pass) isEditReleased() bool {
	return policy.SameInputs(p.status.HeldEdit.Released, policy.InputsOf(p.stored))
}

func (p *pass) isEditDeployed() bool {
	return p.isEditReleased() && meta.IsStatusConditionTrue(p.status.Conditions, appsv1alpha1.ConditionReady)
}

func (p *pass) endHold(outcome appsv1alpha1.RevisionOutcome) {
	p.setEditOutcome(outcome)
	p.status.HeldEdit = nil
}

func (p *pass) failEdit(cause string) {
	p.setEditOutcome(appsv1alpha1.RevisionFailed)
	p.status.HeldEdit.Phase, p.status.HeldEdit.Message = appsv1alpha1.HeldEditFailed, cause
}

func (p *pass) setEditOutcome(outcome appsv1alpha1.RevisionOutcome) {
	if revision := policy.FindRevision(p.status, p.status.HeldEdit.Revision); revision != nil {
		revision.Outcome = outcome
	}
}

// reportHeldEdit turns the status of the released instance into that of the stored one. The condition Ready
// moves to status.heldEdit, and one about the edit takes its place. All else goes on describing what runs.
func (p *pass) reportHeldEdit() {
	held := p.status.HeldEdit
	ready := meta.FindStatusCondition(p.status.Conditions, appsv1alpha1.ConditionReady)
	if held == nil || ready == nil {
		return
	}
	p.status.CatalogValues = policy.WithEnforced(p.status.CatalogValues, policy.InputsOf(p.stored).Enforced)
	held.ReleasedReady = ready.DeepCopy()
	switch {
	case p.instance.DeletionTimestamp != nil, meta.IsStatusConditionTrue(p.status.Conditions, appsv1alpha1.ConditionBlocked):
		// That says more.
	case held.Phase == appsv1alpha1.HeldEditFailed:
		ready.Status, ready.Reason = metav1.ConditionFalse, appsv1alpha1.ReasonEditFailed
		ready.Message = fmt.Sprintf("The edit (revision %d) has not been deployed. %s %s", held.Revision, held.Message, failedEditAdvice)
	default:
		ready.Status, ready.Reason = metav1.ConditionUnknown, appsv1alpha1.ReasonAwaitingUpgrade
		ready.Message = oneline.Of(fmt.Sprintf("The edit (revision %d) is held. %s", held.Revision, p.editWait), maxMessage)
	}
	shown := ptr.Deref(meta.FindStatusCondition(p.stored.Status.Conditions, appsv1alpha1.ConditionReady), metav1.Condition{})
	if ready.LastTransitionTime = shown.LastTransitionTime; shown.Status != ready.Status {
		ready.LastTransitionTime = metav1.NewTime(p.clock.Now())
	}
}
