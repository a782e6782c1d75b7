package operation

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Plugin returns the admission plugin for every write of an Operation, and for the creation of an instance that calls for one.
// It counts its own refusals.
func (p *Pipeline) Plugin() admission.Interface {
	for _, stage := range stages {
		if stage.rule != "" {
			p.Refusals.Declare(stage.rule)
		}
	}
	for _, delegation := range delegations {
		p.Refusals.Declare(delegation.rule)
	}
	return admission.NewChainHandler(
		p.Refusals.Rule("operationimport", rule.Early(p.admitImport, admission.Create)),
		rule.Early(p.admitCreation, admission.Create),
		rule.Early(p.admitNewInstance, admission.Create),
		p.Refusals.Rule("approval", rule.Early(p.recordDecision, admission.Update)),
		p.Refusals.Rule("operationimport", rule.Late(keepImportedData, admission.Create, admission.Update)),
		p.Refusals.Rule("operationverbs", rule.Late(p.authorizeChange, admission.Update, admission.Delete)),
		p.Refusals.Rule(fleetRule, p.fleetGuards()),
		p.Refusals.Rule("operationtemplate", rule.Late(p.checkDeletionPolicy, admission.Update)),
	)
}

// admitCreation runs the pipeline, and writes its decision into the object.
func (p *Pipeline) admitCreation(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	if IsImport(r) {
		return nil
	}
	op, sent := r.Object, rememberedSent(ctx)
	if sent != nil {
		restoreMarks(op, sent)
	}
	// A GitOps tool tries each of its objects before it applies any.
	isTrialApply := r.IsDryRun() && r.IsApply()
	decision, err := p.Admit(ctx, Request{
		Operation: op, Sent: sent, Caller: r.GetUserInfo(), WarnOfWaits: r.IsDryRun(),
		Tolerate: Tolerance{MissingTarget: isTrialApply, MissingTemplate: isTrialApply, MissingCapability: isTrialApply},
	})
	if err != nil {
		return err
	}
	op.Spec, op.Status = decision.Spec, opsv1alpha1.OperationStatus{RequestedBy: decision.Requester, Admitted: &decision.Admitted}
	if owner := decision.Owner; owner != nil {
		others := slices.DeleteFunc(op.OwnerReferences, func(other metav1.OwnerReference) bool { return other.UID == owner.UID })
		op.OwnerReferences = slices.Concat(others, []metav1.OwnerReference{*owner})
	}
	rule.Warn(ctx, decision.Warnings)
	return nil
}
