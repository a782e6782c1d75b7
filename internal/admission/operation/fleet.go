package operation

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const fleetRule = "fleetoperations"

// fleetAnnotations are those that only the controller sets, and only on a FleetOperation's Operations.
var fleetAnnotations = []string{
	opsv1alpha1.FleetRunAnnotation, opsv1alpha1.FleetStageAnnotation, opsv1alpha1.RollsBackAnnotation, opsv1alpha1.SoakFailedAnnotation,
}

func fleetOutdated(why string) error {
	return refusal.Conflict(opsv1alpha1.CauseFleetOutdated, "the label %s is refused: %s", opsv1alpha1.FleetOperationLabel, why)
}

// mandateOfFleet lets an Operation that a FleetOperation's run calls for act on that one's grants.
// Each has one name, which the store gives out once, and keeps until the run has ended.
func (r *review) mandateOfFleet(ctx context.Context, uid types.UID) (mandate, error) {
	source, err := r.Reader.FleetOperationByUID(ctx, uid)
	switch {
	case err != nil:
		return mandate{}, err
	case source == nil:
		return mandate{}, fleetOutdated("it must hold the UID of a FleetOperation")
	case source.Status.Run == nil || !source.Status.Phase.Unfinished():
		return mandate{}, fleetOutdated("the FleetOperation has no run under way")
	case r.target == nil:
		return mandate{}, fleetOutdated("the target doesn't exist")
	}
	given := mandate{
		requester: source.Status.RequestedBy, grants: source.Status.Grants, isPlatforms: true,
		fleet: &opsv1alpha1.AdmittedFleet{Name: source.Name, UID: source.UID},
	}
	if fleet.IsRollback(r.Sent) {
		return r.mandateOfRollback(ctx, source, given)
	}
	if err := r.checkRunCallsFor(ctx, source); err != nil {
		return mandate{}, err
	}
	given.retained = source.Spec.Retention != nil
	if fleet.Decision(source) == opsv1alpha1.DecisionApproved {
		given.approval, given.fleet.IgnoreWindows = source.Spec.Approvals, source.Spec.IgnoreWindows
	}
	return given, nil
}

// checkRunCallsFor refuses unless the current run may create this very Operation now. A controller
// with an outdated cache could otherwise run one writer's spec on another's grants, or with another's approval.
func (r *review) checkRunCallsFor(ctx context.Context, source *opsv1alpha1.FleetOperation) error {
	stage := r.Sent.Annotations[opsv1alpha1.FleetStageAnnotation]
	isStage := stage == opsv1alpha1.FleetStageRest ||
		slices.ContainsFunc(source.Spec.Stages, func(known opsv1alpha1.FleetStage) bool { return known.Name == stage })
	switch {
	case source.DeletionTimestamp != nil || fleet.IsCalledOff(source):
		return fleetOutdated("the FleetOperation has been called off")
	case source.Spec.Suspend || fleet.AwaitsApproval(source):
		return fleetOutdated("the FleetOperation is suspended, or waits for approval")
	case r.target.CreationTimestamp.After(source.Status.Run.StartedAt.Time):
		return fleetOutdated("the target was created after the run began")
	case !isStage || !r.wasSentAs(fleet.OperationFor(source, r.target, stage)):
		return fleetOutdated("this is not the Operation that the current run calls for")
	}
	return checkSelected(ctx, r.Reader, source, r.target)
}

func checkSelected(ctx context.Context, reader lookup.Reader, source *opsv1alpha1.FleetOperation, target *appsv1alpha1.ApplicationInstance,
) error {
	return lookup.Confirmed(reader, func(reader lookup.Reader) error {
		namespace, err := reader.Namespace(ctx, target.Namespace)
		if err != nil || fleet.ParseSelector(source.Spec.Selector).Selects(namespace, target) {
			return err
		}
		return fleetOutdated("the FleetOperation doesn't select the target")
	})
}

// wasSentAs reports whether the controller sent the name, the fleet's annotations and the spec of an Operation.
func (r *review) wasSentAs(wanted *opsv1alpha1.Operation) bool {
	differs := func(key string) bool { return r.Sent.Annotations[key] != wanted.Annotations[key] }
	spec := r.Sent.Spec.DeepCopy()
	freeform.Normalize(spec.Parameters, wanted.Spec.Parameters)
	return r.Operation.Name == wanted.Name && !slices.ContainsFunc(fleetAnnotations, differs) &&
		equality.Semantic.DeepEqual(*spec, wanted.Spec)
}

// mandateOfRollback lets the controller take back an Upgrade whose target has failed the soak. Like the rollback
// of an Upgrade that fails, it is part of what was admitted: it needs no further right, approval or window.
func (r *review) mandateOfRollback(ctx context.Context, source *opsv1alpha1.FleetOperation, given mandate) (mandate, error) {
	upgrade, err := r.Reader.Operation(ctx, r.namespace(), r.Sent.Annotations[opsv1alpha1.RollsBackAnnotation])
	if client.IgnoreNotFound(err) != nil {
		return mandate{}, err
	}
	if err != nil || !fleet.Needs(source, upgrade) || !hasFailedSoak(upgrade, r.target) {
		return mandate{}, fleetOutdated("it must take back an Upgrade of this run and this target that has failed its soak")
	}
	revision := revisionOf(&r.Sent.Spec)
	isUpgradesLaterChange := func(change appsv1alpha1.Revision) bool {
		return change.Operation == upgrade.Name && change.Number > revision
	}
	if !r.wasSentAs(fleet.RollbackFor(source, upgrade, revision)) || !slices.ContainsFunc(r.target.Status.Revisions, isUpgradesLaterChange) {
		return mandate{}, fleetOutdated("this is not a rollback to a revision from before that Upgrade")
	}
	given.requester, given.takesBack, given.fleet.IgnoreWindows = upgrade.Status.RequestedBy, true, true
	given.grants = given.grants.With(access.Type("create", r.namespace(), opsv1alpha1.TypeUpgrade, "")).With(access.Right{
		Verb: "update", Group: appsv1alpha1.GroupName, Resource: "applicationinstances", Namespace: r.namespace(), Name: r.target.Name,
	})
	if isApproved(upgrade) {
		given.approval = upgrade.Spec.Approvals
	}
	return given, nil
}

func hasFailedSoak(op *opsv1alpha1.Operation, target *appsv1alpha1.ApplicationInstance) bool {
	isUpgradeOfTarget := op.Spec.Type == opsv1alpha1.TypeUpgrade && op.Status.Admitted != nil && op.Status.Admitted.TargetUID == target.UID
	return isUpgradeOfTarget && op.Status.Phase == opsv1alpha1.PhaseSucceeded && fleet.CountsAsFailure(op)
}

// revisionOf returns an Upgrade's toRevision, or zero.
func revisionOf(spec *opsv1alpha1.OperationSpec) int64 {
	var parameters policy.EditParameters
	if spec.Parameters == nil || json.Unmarshal(spec.Parameters.Raw, &parameters) != nil {
		return 0
	}
	return parameters.ToRevision
}

// inheritFleet passes on to a child what its parent has from a FleetOperation.
func (r *review) inheritFleet(ctx context.Context, parent *opsv1alpha1.Operation, given *mandate, fromWorkflow bool) error {
	of := parent.Status.Admitted.Fleet
	if of == nil {
		return nil
	}
	given.isPlatforms = true
	// A workflow's account is the tenant's to use, so its children stay within the tenant's reach and limits.
	if !fromWorkflow {
		given.fleet = of.DeepCopy()
	}
	source, err := r.Reader.FleetOperationByUID(ctx, of.UID)
	// After another person's edit, the grants are theirs.
	if source != nil && source.Status.RequestedBy.Username == parent.Status.RequestedBy.Username {
		given.grants = source.Status.Grants
	}
	return err
}

// isFleetBackup reports whether the Operation is, or stands for, a Backup that a FleetOperation itself asks for.
// Until the stage identify has passed, that is only what its label claims.
func (r *review) isFleetBackup() bool {
	return r.decision.Spec.Type == opsv1alpha1.TypeBackup && (r.checksFleetWriter() || fleet.UIDOf(r.Operation) != "")
}

// scopeToApplication is the default of a FleetOperation's velero Backup. Each of a namespace's instances gets
// one, so with Velero's own default each would hold all the others.
func scopeToApplication(admitted *opsv1alpha1.Admitted) error {
	parameters, err := freeform.Decode(admitted.Parameters)
	if err == nil {
		admitted.Parameters, err = freeform.Encode(freeform.Merge(freeform.Object{"scope": "Application"}, parameters))
	}
	return err
}

// rightsNamespace returns where someone must hold a right in order to change or delete an Operation.
func rightsNamespace(op *opsv1alpha1.Operation) string {
	if op.Status.Admitted != nil && op.Status.Admitted.Fleet != nil {
		return metav1.NamespaceAll
	}
	return op.Namespace
}
