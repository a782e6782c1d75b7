package operationschedule

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const maxMessage = 1024

func readyOf(schedule *opsv1alpha1.OperationSchedule) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(schedule.Status.Conditions, opsv1alpha1.ConditionReady), metav1.Condition{})
}

// describesLastTick reports whether Ready says what became of the last tick. That stays on show until the next one, or an edit.
func describesLastTick(schedule *opsv1alpha1.OperationSchedule) bool {
	ready := readyOf(schedule)
	checkedEachTime := ready.Reason == opsv1alpha1.ReasonTargetNotFound || ready.Reason == opsv1alpha1.ReasonTrimFailing ||
		ready.Reason == opsv1alpha1.ReasonOperationFailed || ready.Reason == opsv1alpha1.ReasonTickOverdue
	return ready.Reason != "" && ready.ObservedGeneration == schedule.Generation && !checkedEachTime
}

// hasJustFailed reports whether Ready has yet to follow the failure of the last Operation.
func hasJustFailed(schedule *opsv1alpha1.OperationSchedule) bool {
	return readyOf(schedule).Reason == opsv1alpha1.ReasonScheduled && outcomeOf(schedule).Status == metav1.ConditionFalse
}

// report sets the Ready condition. A schedule that ticks as it should is still not Ready while its last Operation has failed.
func (r *reconciler) report(schedule *opsv1alpha1.OperationSchedule, reason, format string, args ...any) {
	if outcome := outcomeOf(schedule); reason == opsv1alpha1.ReasonScheduled && outcome.Status == metav1.ConditionFalse {
		reason, format, args = opsv1alpha1.ReasonOperationFailed, "%s", []any{outcome.Message}
	}
	condition := metav1.Condition{
		Type: opsv1alpha1.ConditionReady, Status: metav1.ConditionFalse,
		Reason: reason, Message: oneline.Of(fmt.Sprintf(format, args...), maxMessage),
		ObservedGeneration: schedule.Generation, LastTransitionTime: metav1.NewTime(r.clock.Now()),
	}
	if reason == opsv1alpha1.ReasonScheduled || reason == opsv1alpha1.ReasonSuspended || reason == opsv1alpha1.ReasonTickSkipped {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&schedule.Status.Conditions, condition)
}

// reportWaiting reports a tick that waits for an earlier one's Operation.
func (r *reconciler) reportWaiting(schedule *opsv1alpha1.OperationSchedule, tick time.Time, earlier *opsv1alpha1.Operation) {
	earlierTick := ptr.Deref(schedule.Status.LastScheduleTime, earlier.CreationTimestamp).Time
	firstToWait := policy.NextTick(schedule.Spec.Schedule, schedule.Spec.TimeZone, earlierTick)
	switch blocked := meta.FindStatusCondition(earlier.Status.Conditions, opsv1alpha1.ConditionBlocked); {
	case earlier.Status.Phase == opsv1alpha1.PhasePending && blocked != nil && blocked.Status == metav1.ConditionTrue:
		r.report(schedule, opsv1alpha1.ReasonTickOverdue, "Operation %s, of the tick of %s, has waited a whole period to start (%s): %s",
			earlier.Name, formatTick(earlierTick), blocked.Reason, blocked.Message)
	case firstToWait.Before(tick):
		r.report(schedule, opsv1alpha1.ReasonTickOverdue, "Ticks have waited since %s for Operation %s to finish; cancel it if it is stuck",
			formatTick(firstToWait), earlier.Name)
	default:
		r.report(schedule, opsv1alpha1.ReasonScheduled, "The tick of %s waits for Operation %s to finish", formatTick(tick), earlier.Name)
	}
}

// reportRefused reports a tick that is skipped, because the server would refuse it again.
func (r *reconciler) reportRefused(schedule *opsv1alpha1.OperationSchedule, tick time.Time, err error) {
	at, requester := formatTick(tick), schedule.Status.RequestedBy.Username
	renew := fmt.Sprintf(`kubectl -n %s annotate operationschedule %s --overwrite %s="$(date +%%s)"`,
		schedule.Namespace, schedule.Name, opsv1alpha1.RenewAnnotation)
	switch cause := refusal.Cause(err); cause.Type {
	case opsv1alpha1.CauseNoNewerVersion, opsv1alpha1.CauseVersionHasFailed:
		reason := opsv1alpha1.ReasonTickSkipped
		if cause.Type == opsv1alpha1.CauseVersionHasFailed && outcomeOf(schedule).Status == metav1.ConditionFalse {
			// The failure that keeps the instance behind stays on show.
			reason = opsv1alpha1.ReasonScheduled
		}
		r.report(schedule, reason, "The tick of %s was skipped: %s", at, cause.Message)
	case opsv1alpha1.CauseRequesterLapsed:
		r.report(schedule, opsv1alpha1.ReasonRequesterLapsed, "The tick of %s was refused: the identity recorded for requester %s has lapsed, "+
			"or has lost a right. To renew it in your own name, run: %s. The refusal: %v", at, requester, renew, err)
	case opsv1alpha1.CauseRequesterRightMissing:
		r.report(schedule, opsv1alpha1.ReasonOperationRefused, "The tick of %s, for requester %s, was refused: %v. "+
			"Grant the right, or become the requester with: %s", at, requester, err, renew)
	default:
		r.report(schedule, opsv1alpha1.ReasonOperationRefused, "The tick of %s, for requester %s, was refused: %v", at, requester, err)
	}
}

// reportFailing reports a tick that is tried again.
func (r *reconciler) reportFailing(schedule *opsv1alpha1.OperationSchedule, tick time.Time, err error) {
	hint := ""
	// This is stored only if the controller's copy of the schedule is current, so the server must read the spec differently.
	if refusal.Cause(err).Type == opsv1alpha1.CauseTickOutdated {
		hint = " (if this lasts, check that the controller is of the server's release)"
	}
	r.report(schedule, opsv1alpha1.ReasonTickFailing, "The tick of %s has failed, and is tried again%s: %v", formatTick(tick), hint, err)
}

// reportMissed reports a tick that is past its deadline, with the error that held it up, if one did.
func (r *reconciler) reportMissed(schedule *opsv1alpha1.OperationSchedule, tick time.Time) {
	message := fmt.Sprintf("The tick of %s didn't run within spec.startingDeadlineSeconds", formatTick(tick))
	if ready := readyOf(schedule); ready.Reason == opsv1alpha1.ReasonTickFailing {
		message += ". Before that: " + ready.Message
	}
	r.report(schedule, opsv1alpha1.ReasonTickMissed, "%s", message)
}

// keepFirstFailure keeps the stored Ready condition while the same work keeps failing. An error's text can differ
// each time, and each write of the status would bring another attempt at once, in spite of the back-off.
func keepFirstFailure(schedule, stored *opsv1alpha1.OperationSchedule) {
	ready, was := readyOf(schedule), readyOf(stored)
	isRetried := ready.Reason == opsv1alpha1.ReasonTickFailing || ready.Reason == opsv1alpha1.ReasonTrimFailing
	sameWork := ready.ObservedGeneration == was.ObservedGeneration && sameTimes(&schedule.Status, &stored.Status)
	if isRetried && ready.Reason == was.Reason && sameWork {
		*meta.FindStatusCondition(schedule.Status.Conditions, opsv1alpha1.ConditionReady) = was
	}
}

// announce emits an Event if the Ready condition has changed.
func (r *reconciler) announce(schedule, stored *opsv1alpha1.OperationSchedule) {
	ready := readyOf(schedule)
	if equality.Semantic.DeepEqual(ready, readyOf(stored)) {
		return
	}
	kind := corev1.EventTypeWarning
	if ready.Status == metav1.ConditionTrue {
		kind = corev1.EventTypeNormal
	}
	r.events.Eventf(schedule, nil, kind, ready.Reason, "Schedule", "%s", ready.Message)
}
