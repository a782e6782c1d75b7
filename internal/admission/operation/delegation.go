package operation

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// delegations lists the ways in which an Operation is created in someone else's name.
var delegations = []delegation{
	{
		label: opsv1alpha1.ParentOperationLabel, rule: "children", find: (*review).mandateOfParent, trustsAccount: true,
		callers: "the controller, or from the parent workflow's own ServiceAccount, which can't be " + opsv1alpha1.RunnerServiceAccount,
	},
	{
		label: opsv1alpha1.ScheduleLabel, rule: "scheduleticks", find: (*review).mandateOfSchedule,
		callers: "the controller; remove it",
	},
	{
		label: opsv1alpha1.RestoreFromLabel, rule: restoreFromRule, find: (*review).mandateOfInstance,
		callers: "the controller; remove it",
	},
	{
		label: opsv1alpha1.EditLabel, rule: editRule, find: (*review).mandateOfEdit,
		callers: "the controller; remove it",
	},
	{
		label: opsv1alpha1.FleetOperationLabel, rule: fleetRule, find: (*review).mandateOfFleet, isClusterScoped: true,
		callers: "the controller; remove it",
	},
}

// delegation is one way to act for a requester. An Operation's label holds the UID of
// a source, such as its parent, and the source says who the work is for.
type delegation struct {
	label string
	// rule is the label that its refusals have in the metric.
	rule string
	// find reads the source, and refuses an Operation that the source doesn't call for.
	find func(r *review, ctx context.Context, source types.UID) (mandate, error)
	// trustsAccount is set if a source can name an account that may act beside the controller.
	trustsAccount bool
	// isClusterScoped is set if the source is outside the namespace, so that a tenant may learn nothing of it from a refusal.
	isClusterScoped bool
	// callers ends the sentence "the label is accepted only from".
	callers string
}

// mandate is what a source gives an Operation that is created for it.
type mandate struct {
	requester *opsv1alpha1.Requester
	// account is the user name that may act for the requester beside the controller, if any.
	// Unlike the controller, it must hold the Operation's rights too.
	account string
	// via is set, as Request.Via is, if the requester must still hold the ordinary verb create.
	via string
	// owner and approval are passed on to the Operation, if they are set.
	owner    *metav1.OwnerReference
	approval *opsv1alpha1.Approvals
	// retained is set if the source has a retention.
	retained bool

	// isPlatforms is set if the requester acts on all namespaces. Whoever acts for them must then be a delegate in all.
	isPlatforms bool
	// grants are the rights that the requester need not hold any more.
	grants access.Grants
	// takesBack is set for a return to what the target ran before, which the catalog's version rules don't hinder.
	takesBack bool
	// fleet goes into status.admitted.
	fleet *opsv1alpha1.AdmittedFleet
}

// identifyRequester settles who the work is for, and who must hold its rights.
func (r *review) identifyRequester(ctx context.Context) error {
	for i := range delegations {
		// The writer of an instance is the requester of the Restore or the Upgrade that the write calls for.
		if _, labelled := r.Operation.Labels[delegations[i].label]; !labelled || r.NewTarget != nil {
			continue
		}
		first := r.delegation
		if r.delegation = &delegations[i]; first != nil {
			return refusal.Forbidden(opsv1alpha1.CauseNotDelegate,
				"the label %s is accepted only from the controller, and never beside %s; remove it", r.delegation.label, first.label)
		}
	}
	if r.delegation == nil {
		r.decision.Requester, r.answerable = access.Record(r.Caller), []user.Info{r.Caller}
		return nil
	}

	sourceNamespace := r.namespace()
	if r.delegation.isClusterScoped {
		sourceNamespace = metav1.NamespaceAll
	}
	isDelegate, err := r.rights.IsDelegate(ctx, r.Caller, sourceNamespace)
	if err != nil {
		return err
	}
	notDelegate := refusal.Forbidden(opsv1alpha1.CauseNotDelegate,
		"the label %s is accepted only from %s", r.delegation.label, r.delegation.callers)
	if !isDelegate && !r.delegation.trustsAccount {
		return notDelegate
	}
	if r.mandate, err = r.delegation.find(r, ctx, types.UID(r.Operation.Labels[r.delegation.label])); err != nil {
		return err
	}
	if isDelegate && r.mandate.isPlatforms && !r.delegation.isClusterScoped {
		if isDelegate, err = r.rights.IsDelegate(ctx, r.Caller, metav1.NamespaceAll); err != nil {
			return err
		}
	}
	requester := access.Recorded(r.mandate.requester)
	switch {
	case isDelegate:
		r.answerable = []user.Info{requester}
	case r.mandate.account != "" && r.mandate.account == r.Caller.GetName():
		r.answerable = []user.Info{r.Caller, requester}
	default:
		return notDelegate
	}
	r.decision.Requester, r.decision.Owner = r.mandate.requester.DeepCopy(), r.mandate.owner
	r.decision.Admitted.Fleet = r.mandate.fleet
	return nil
}

// mandateOfParent lets a child act for its parent's requester. A parent that is being
// stopped or deleted is still Running, and may need a child to undo its work.
func (r *review) mandateOfParent(ctx context.Context, uid types.UID) (mandate, error) {
	const label = "the label " + opsv1alpha1.ParentOperationLabel
	parent, err := r.Reader.UnfinishedByUID(ctx, r.namespace(), uid)
	switch {
	case err != nil:
		return mandate{}, err
	case parent == nil || parent.Status.Phase != opsv1alpha1.PhaseRunning:
		return mandate{}, refusal.Forbidden(opsv1alpha1.CauseParentNotRunning,
			"%s must hold the UID of an Operation that is running in this namespace", label)
	case parent.Status.Admitted.TargetUID != r.decision.Admitted.TargetUID:
		return mandate{}, refusal.Forbidden(opsv1alpha1.CauseParentTargetDiffers,
			"%s needs the same target as parent %q, which is %q", label, parent.Name, parent.Spec.TargetRef.Name)
	}
	given := mandate{
		requester: parent.Status.RequestedBy,
		// The server writes the reference, so that it names the parent rightly and needs no right to delete.
		owner: &metav1.OwnerReference{
			APIVersion: opsv1alpha1.SchemeGroupVersion.String(), Kind: "Operation", Name: parent.Name, UID: parent.UID,
		},
	}
	if account := parent.Status.ServiceAccountName; account != "" && account != opsv1alpha1.RunnerServiceAccount {
		given.account = serviceaccount.MakeUsername(parent.Namespace, account)
	}
	// The approver saw the children that the controller plans, but not those that a workflow makes up. A Backup does no harm.
	fromWorkflow := given.account == r.Caller.GetName()
	if isApproved(parent) && (!fromWorkflow || r.decision.Spec.Type == opsv1alpha1.TypeBackup) {
		given.approval = parent.Spec.Approvals
	}
	err = r.inheritFleet(ctx, parent, &given, fromWorkflow)
	return given, err
}

// mandateOfSchedule lets a tick act for its schedule's requester.
func (r *review) mandateOfSchedule(ctx context.Context, uid types.UID) (mandate, error) {
	schedule, err := r.Reader.ScheduleByUID(ctx, r.namespace(), uid)
	switch {
	case err != nil:
		return mandate{}, err
	case schedule == nil:
		return mandate{}, refusal.Forbidden(opsv1alpha1.CauseScheduleNotFound,
			"the label %s must hold the UID of an OperationSchedule in this namespace", opsv1alpha1.ScheduleLabel)
	case !isCurrentTick(schedule, r.Sent):
		return mandate{}, refusal.Conflict(opsv1alpha1.CauseTickOutdated, "OperationSchedule %q has changed, or has had this tick",
			schedule.Name)
	}
	return mandate{requester: schedule.Status.RequestedBy, via: "a scheduled Operation", retained: schedule.Spec.Retention != nil}, nil
}

// isCurrentTick reports whether the controller sent a tick that hasn't run, with the spec that the schedule has
// now. A controller with an outdated cache could otherwise repeat a tick, or run one writer's spec in another's name.
func isCurrentTick(schedule *opsv1alpha1.OperationSchedule, sent *opsv1alpha1.Operation) bool {
	tick, err := time.Parse(time.RFC3339, sent.Annotations[opsv1alpha1.ScheduledAtAnnotation])
	last := schedule.Status.LastScheduleTime
	hasRun := last != nil && !tick.After(last.Time)
	if err != nil || hasRun || schedule.Spec.Suspend {
		return false
	}
	spec := sent.Spec.DeepCopy()
	freeform.Normalize(spec.Parameters, schedule.Spec.Operation.Parameters)
	return equality.Semantic.DeepEqual(*spec, schedule.Spec.Operation)
}
