package operation

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	editRule = "guardededits"
	editVia  = "a guarded edit"
)

// EditPlugin returns the plugin that checks the writer of a held edit, or of its retry, as if they created its Upgrade.
// It belongs after the rules for instances, whose refusals say more. It counts its own.
func (p *Pipeline) EditPlugin() admission.Interface {
	return rule.Late(p.admitEdit, admission.Update)
}

func (p *Pipeline) admitEdit(ctx context.Context, r rule.Request[*appsv1alpha1.ApplicationInstance]) error {
	held := r.Object.Status.HeldEdit
	if held == nil || policy.EditUpgradeName(r.Object) == policy.EditUpgradeName(r.Old) {
		return nil
	}
	if policy.SameInputs(held.Released, policy.InputsOf(r.Object)) {
		rule.Warn(ctx, []string{"this edit is held while an Operation runs; if the release then differs, an Upgrade in your name follows"})
		return nil
	}
	target, op := r.Object.DeepCopy(), policy.UpgradeForEdit(r.Object)
	// The Upgrade is created only once the instance has been resumed.
	target.Spec.Suspend = false
	decision, err := p.Admit(ctx, Request{Operation: op, NewTarget: target, Caller: r.GetUserInfo(), Via: editVia, WarnOfWaits: r.IsDryRun()})
	if err != nil {
		return underEdit(err)
	}
	notice := fmt.Sprintf("this edit is guarded: it is held as revision %d, and Upgrade %s deploys it in your name", held.Revision, op.Name)
	if r.Object.Spec.Suspend {
		notice += ", once spec.suspend is false"
	}
	if decision.Admitted.RequiresApproval {
		notice += ", if a second person approves"
	}
	rule.Warn(ctx, []string{notice})
	for _, warning := range decision.Warnings {
		rule.Warn(ctx, []string{asEdit.Replace(warning)})
	}
	return nil
}

// asEdit rewords what is said about the Upgrade for the writer of the instance, who has seen no Operation.
var asEdit = strings.NewReplacer(
	"spec.parameters.toRevision", "the edit", "spec.parameters.", "spec.upgradePolicy.", "this Operation", "the edit's Upgrade",
)

// underEdit has a refusal of the Upgrade name the instance's fields.
func underEdit(err error) error {
	const why = "this edit is guarded, so it runs as an Upgrade in the editor's name: "
	refused := refusal.Own(err)
	if refused == nil {
		return err
	}
	move := func(path string) string {
		if path == "spec.parameters.backupFirst" || path == "spec.parameters.onFailure" {
			return asEdit.Replace(path)
		}
		return "spec"
	}
	for i, wrong := range refused.Fields {
		refused.Fields[i] = field.Forbidden(field.NewPath(move(wrong.Field)), why+asEdit.Replace(wrong.Error()))
	}
	if len(refused.Fields) == 0 {
		refused.Cause.Field, refused.Cause.Message = move(refused.Cause.Field), why+asEdit.Replace(refused.Cause.Message)
	}
	return err
}

// mandateOfEdit lets the Upgrade that a held edit calls for act for the editor. That Upgrade
// has one name, which the store gives out once, and status.heldEdit.operation tells that it has been used.
func (r *review) mandateOfEdit(_ context.Context, uid types.UID) (mandate, error) {
	notDue := func(why string) (mandate, error) {
		return mandate{}, refusal.Conflict(opsv1alpha1.CauseEditNotDue, "the label %s is refused: %s", opsv1alpha1.EditLabel, why)
	}
	if r.target == nil || r.target.UID != uid {
		return notDue("it must hold the UID of the Operation's target")
	}
	held := r.target.Status.HeldEdit
	if held == nil || held.Phase != appsv1alpha1.HeldEditPending || held.Operation != "" || held.RequestedBy == nil {
		return notDue("the target holds no edit that is waiting for an Upgrade")
	}
	wanted, sent := policy.UpgradeForEdit(r.target), r.Sent.Spec.DeepCopy()
	freeform.Normalize(sent.Parameters, wanted.Spec.Parameters)
	if r.Operation.Name != wanted.Name || !equality.Semantic.DeepEqual(*sent, wanted.Spec) {
		return notDue("this is not the Upgrade that the target's status.heldEdit calls for")
	}
	if !keepsGuards(&r.decision.Spec, held) {
		return mandate{}, refusal.Forbidden(opsv1alpha1.CausePolicyViolation,
			"a webhook or an admission policy has changed the revision or the guards of this Upgrade; an administrator must exempt the label %s",
			opsv1alpha1.EditLabel)
	}
	return mandate{requester: access.FromInstance(held.RequestedBy), via: editVia}, nil
}

// keepsGuards reports whether a spec, as the cluster's webhooks have left it, deploys the held edit with at least its guards.
func keepsGuards(spec *opsv1alpha1.OperationSpec, held *appsv1alpha1.HeldEdit) bool {
	var parameters policy.EditParameters
	if spec.Type != opsv1alpha1.TypeUpgrade || spec.Parameters == nil || json.Unmarshal(spec.Parameters.Raw, &parameters) != nil {
		return false
	}
	guards := &appsv1alpha1.UpgradePolicy{BackupFirst: parameters.BackupFirst, OnFailure: parameters.OnFailure}
	return parameters.ToRevision == held.Revision && policy.StricterPolicy(guards, &held.Policy) == policy.StricterPolicy(guards)
}

// findTemplateOfEdit takes the built-in template. Neither an editor nor a FleetOperation's rollback can name another, so
// where the namespace may not run that one, it takes the first that the namespace may run and that accepts the parameters.
func (r *review) findTemplateOfEdit(ctx context.Context) (field.ErrorList, error) {
	spec := &r.decision.Spec
	isAllowed := func(template *lookup.Template) bool {
		refused := r.policy.CheckOperation(r.targetOrStandIn(), template.OperationTemplate, template.Capability)
		return refused == nil || refused.Reason == policy.ReasonCapabilityMissing
	}
	if errs := r.useBuiltIn(spec.Engine); len(errs) > 0 || isAllowed(r.template) {
		return errs, nil
	}
	known, err := r.Reader.Templates(ctx)
	for _, template := range known {
		if template.Spec.Type != spec.Type || template.Spec.Engine != spec.Engine || !isAllowed(&template) {
			continue
		}
		// If none accepts them, the last one's refusal says why.
		spec.Template, r.template = template.Name, &template
		if _, errs := r.Catalog.Resolve(template.OperationTemplate, spec); len(errs) == 0 {
			break
		}
	}
	return nil, err
}
