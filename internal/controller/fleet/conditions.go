package fleet

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The reasons of a FleetOperation's conditions and Events that no other kind has.
const (
	reasonHalted          = "Halted"
	reasonSoaking         = "Soaking"
	reasonCreationFailing = "CreationFailing"
	reasonRunStarted      = "RunStarted"
	reasonCancelling      = "Cancelling"
	reasonCancelRequested = "CancelRequested"
	reasonDenied          = "Denied"

	eventAction = "Reconcile"
)

// endings are the phases that have a condition of their name.
var endings = []opsv1alpha1.FleetPhase{opsv1alpha1.FleetSucceeded, opsv1alpha1.FleetFailed, opsv1alpha1.FleetCancelled}

// describe sets the conditions from the rest of the status.
func (s *survey) describe() {
	s.status.ObservedGeneration = s.fleet.Generation
	set := func(conditionType string, status metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&s.status.Conditions, metav1.Condition{
			Type: conditionType, Status: status, Reason: reason, Message: message,
			ObservedGeneration: s.fleet.Generation, LastTransitionTime: s.timestamp(),
		})
	}
	reason, message := s.describePhase()
	running := metav1.ConditionFalse
	if s.status.Phase == opsv1alpha1.FleetRunning {
		running = metav1.ConditionTrue
	}
	set(opsv1alpha1.ConditionRunning, running, reason, message)
	for _, ending := range endings {
		if s.status.Phase == ending {
			set(string(ending), metav1.ConditionTrue, reason, message)
		} else {
			meta.RemoveStatusCondition(&s.status.Conditions, string(ending))
		}
	}
	if reason, message := s.describeBlock(); reason != "" {
		set(opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, reason, message)
	} else {
		meta.RemoveStatusCondition(&s.status.Conditions, opsv1alpha1.ConditionBlocked)
	}
}

func (s *survey) describePhase() (reason, message string) {
	phase, counts := s.status.Phase, s.status.Counts
	tally := fmt.Sprintf("%d succeeded, %d failed and %d skipped, of %d", counts.Succeeded, counts.Failed, counts.Skipped, counts.Total)
	failed := meta.FindStatusCondition(s.stored.Status.Conditions, opsv1alpha1.ConditionFailed)
	switch {
	case phase == opsv1alpha1.FleetFailed && failed != nil && failed.Reason == policy.ReasonStoreRestored && !s.hasBegunRun():
		return failed.Reason, failed.Message
	case phase == opsv1alpha1.FleetCancelled && !s.fleet.Spec.Cancel:
		return reasonDenied, "Denied by " + ptr.Deref(s.fleet.Spec.Approvals, opsv1alpha1.Approvals{}).ApprovedBy
	case phase == opsv1alpha1.FleetCancelled:
		return reasonCancelRequested, "Cancelled through spec.cancel"
	case s.status.Run == nil:
		return string(phase), "No run has begun"
	case !phase.Unfinished():
		return string(phase), fmt.Sprintf("Run %d has ended: %s", s.status.Run.Number, tally)
	case fleetpolicy.IsCalledOff(s.fleet):
		return reasonCancelling, "Waiting for the cancelled Operations to stop"
	}
	return string(phase), fmt.Sprintf("Run %d is in stage %s: %s", s.status.Run.Number, s.status.Stage, tally)
}

// describeBlock says why nothing starts, or nothing.
func (s *survey) describeBlock() (reason, message string) {
	switch {
	case s.isOver() || fleetpolicy.IsCalledOff(s.fleet):
		return "", ""
	case s.status.Phase == opsv1alpha1.FleetHalted:
		return reasonHalted, s.describeHalt()
	case s.fleet.Spec.Suspend:
		return opsv1alpha1.ReasonSuspended, "Nothing more starts until spec.suspend is false"
	case fleetpolicy.AwaitsApproval(s.fleet):
		return opsv1alpha1.ReasonAwaitingApproval, fmt.Sprintf("Someone other than the requester, with the verb approve on operations/%s "+
			"in all namespaces, must set spec.approvals.decision to Approved", s.fleet.Spec.Operation.Type.Subresource())
	case s.status.Phase != opsv1alpha1.FleetRunning:
		return "", ""
	case s.soaking != "":
		return reasonSoaking, s.soaking
	case slices.ContainsFunc(s.due, s.isTroubled):
		return reasonCreationFailing, "Trying again after an error in " + s.run.lastTrouble
	case len(s.due) > 0:
		return "", ""
	}
	return s.describeWait()
}

func (s *survey) describeHalt() string {
	message := fmt.Sprintf("%d of the instances failed, and spec.maxFailures allows %d; raise it to go on",
		s.status.Counts.Failed, ptr.Deref(s.fleet.Spec.MaxFailures, 0))
	if len(s.status.Failures) > 0 {
		first := s.status.Failures[0]
		message += fmt.Sprintf(". The first is %s/%s (%s): %s", first.Namespace, first.Name, first.Reason, first.Message)
	}
	return message
}

// describeWait gives the wait of one Operation, if all that are unfinished wait for such things as a window.
func (s *survey) describeWait() (reason, message string) {
	var first *opsv1alpha1.Operation
	for _, op := range s.ops {
		switch {
		case op.Status.Phase.Terminal() || !s.isOfThisRun(op):
		case outsideWait(op) == nil:
			return "", ""
		case first == nil || cmp.Or(cmp.Compare(op.Namespace, first.Namespace), cmp.Compare(op.Name, first.Name)) < 0:
			first = op
		}
	}
	if first == nil {
		return "", ""
	}
	wait := outsideWait(first)
	return wait.Reason, oneline.Of(fmt.Sprintf("Operation %s/%s waits: %s", first.Namespace, first.Name, wait.Message), maxMessage)
}

func (s *survey) hasBegunRun() bool {
	return s.status.Run != nil && (s.stored.Status.Run == nil || s.stored.Status.Run.Number != s.status.Run.Number)
}

// announce sends an Event when a run begins, halts or ends.
func (s *survey) announce() {
	was, phase, isNewRun := &s.stored.Status, s.status.Phase, s.hasBegunRun()
	if isNewRun && phase.Unfinished() {
		s.events.Eventf(s.fleet, nil, corev1.EventTypeNormal, reasonRunStarted, eventAction, "Run %d has begun", s.status.Run.Number)
	}
	kind := corev1.EventTypeNormal
	_, message := s.describePhase()
	switch {
	case phase == was.Phase && !isNewRun, phase == opsv1alpha1.FleetPending, phase == opsv1alpha1.FleetRunning:
		return
	case phase == opsv1alpha1.FleetHalted:
		kind, message = corev1.EventTypeWarning, oneline.Of(s.describeHalt(), maxMessage)
	case phase == opsv1alpha1.FleetFailed:
		kind = corev1.EventTypeWarning
	}
	s.events.Eventf(s.fleet, nil, kind, string(phase), eventAction, "%s", message)
}
