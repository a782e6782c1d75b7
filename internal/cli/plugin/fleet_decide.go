package plugin

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// decisionAttempts bounds how often a decision is sent again because the controller has written the status meanwhile.
const decisionAttempts = 20

// whyNoFleetDecision says why a FleetOperation can't be approved or denied, or returns nil.
// One that asks for no approval can still get one, which covers the Operations that a namespace's policy holds.
func whyNoFleetDecision(fleetOp *opsv1alpha1.FleetOperation) error {
	if decision := fleet.Decision(fleetOp); decision != "" {
		return fmt.Errorf("%s is already %s, by %s", fleetOp.Name, decision, fleetOp.Spec.Approvals.ApprovedBy)
	}
	return whyOver(fleetOp)
}

// reviewAndDecideFleet is approve and deny for a FleetOperation.
func (s *session) reviewAndDecideFleet(ctx context.Context, w *writeFlags, name string, decision opsv1alpha1.ApprovalDecision, yes bool,
) error {
	shown, err := s.readFleet(ctx, name)
	if err != nil {
		return err
	}
	if err := whyNoFleetDecision(shown); err != nil {
		return err
	}
	if err := s.showFleetToApprover(ctx, w, shown); err != nil {
		return err
	}
	question, verb, wanted := "Approve %s, and with it each of its Operations?", "approved", opsv1alpha1.FleetSucceeded
	switch {
	case decision == opsv1alpha1.DecisionDenied:
		question, verb, wanted = "Deny %s, which cancels it for good?", "denied", opsv1alpha1.FleetCancelled
	case shown.Spec.Schedule != "":
		question = "Approve %s, and with it each Operation of all its runs?"
	}
	if !yes && w.dryRun == "" {
		// Nobody should be asked for a decision that they can't give.
		if _, err := s.decideFleet(ctx, &writeFlags{dryRun: dryRunServer}, shown, decision); err != nil {
			return err
		}
		if err := s.confirm(fmt.Sprintf(question, name)); err != nil {
			return err
		}
	}
	decided, err := s.decideFleet(ctx, w, shown, decision)
	if err != nil {
		return err
	}
	return conclude(ctx, s, w, verb, decided, s.fleetEnding(name, wanted))
}

// showFleetToApprover shows the request and, to someone who may read what that takes, whom it would touch.
func (s *session) showFleetToApprover(ctx context.Context, w *writeFlags, fleetOp *opsv1alpha1.FleetOperation) error {
	screen := s.prose(w.output)
	page := screen.NewPage()
	if err := view.FleetRequest(page, fleetOp); err != nil {
		return err
	}
	if items, err := s.planStored(ctx, fleetOp); err != nil {
		page.Line(terminal.Faint, "Whom it touches can't be shown: "+err.Error())
	} else {
		view.FleetPreview(page, items, w.dryRun != "")
	}
	screen.Print(page)
	s.warnOfVolumes(ctx, &fleetOp.Spec.Operation)
	return nil
}

// planStored plans the run that a FleetOperation is in, or else its next.
func (s *session) planStored(ctx context.Context, fleetOp *opsv1alpha1.FleetOperation) ([]fleet.Item, error) {
	world, err := s.readWorld(ctx, &fleetOp.Spec)
	if err != nil {
		return nil, err
	}
	if !fleetOp.Status.Phase.Unfinished() {
		next := fleetOp.DeepCopy()
		next.Status.Run = nil
		return fleet.Plan(next, world), nil
	}
	own := metav1.ListOptions{LabelSelector: opsv1alpha1.FleetOperationLabel + "=" + string(fleetOp.UID)}
	ops, err := operationLister(own, func(*opsv1alpha1.Operation) bool { return true })(ctx, s.client, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	world.Operations = policy.Pointers(ops)
	return fleet.Plan(fleetOp, world), nil
}

// decideFleet decides on the very version that was shown. Unlike an Operation's, a FleetOperation's spec can change.
// So the patch names a resource version, and is sent again only while nothing but the status or metadata has changed.
func (s *session) decideFleet(ctx context.Context, w *writeFlags, shown *opsv1alpha1.FleetOperation, decision opsv1alpha1.ApprovalDecision,
) (*opsv1alpha1.FleetOperation, error) {
	current := shown
	for attempt := 1; ; attempt++ {
		decided, refusal := s.patchFleet(ctx, w, shown, fleetPatch{
			Metadata: metav1.ObjectMeta{ResourceVersion: current.ResourceVersion},
			Spec:     fleetChange{Approvals: &opsv1alpha1.Approvals{Decision: decision}},
		})
		if refusal == nil {
			return decided, nil
		}
		var err error
		switch current, err = s.readFleet(ctx, shown.Name); {
		case err != nil:
			return nil, refusal
		case current.UID != shown.UID || current.Generation != shown.Generation:
			return nil, fmt.Errorf("%s has been changed since it was shown, so nothing was decided; look at it again first", shown.Name)
		case !apierrors.IsConflict(refusal) || attempt == decisionAttempts:
			return nil, refusal
		}
	}
}
