package applicationinstance

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxNote is the limit on an Event's message.
const maxNote = 1024

func (p *pass) announce(before []metav1.Condition) {
	for _, condition := range p.stored.Status.Conditions {
		if !isNews(condition.Type, before, p.stored.Status.Conditions) {
			continue
		}
		p.events.Eventf(p.stored, nil, eventType(condition), condition.Reason, condition.Type, "%s", oneline.Of(condition.Message, maxNote))
	}
	if meta.FindStatusCondition(before, appsv1alpha1.ConditionWarning) != nil && meta.FindStatusCondition(p.stored.Status.Conditions, appsv1alpha1.ConditionWarning) == nil {
		p.events.Eventf(p.stored, nil, corev1.EventTypeNormal, "WarningCleared", appsv1alpha1.ConditionWarning, "No warning applies any more.")
	}
}

// isNews reports whether a change of one condition is worth an Event.
func isNews(conditionType string, before, after []metav1.Condition) bool {
	old, condition := meta.FindStatusCondition(before, conditionType), meta.FindStatusCondition(after, conditionType)
	switch {
	case condition == nil, old != nil && old.Status == condition.Status && old.Reason == condition.Reason:
		return false
	case conditionType == appsv1alpha1.ConditionReconciling:
		// Work on a new instance is to be expected, and a change of Ready comes with the same message.
		return old != nil && !isNews(appsv1alpha1.ConditionReady, before, after)
	case conditionType == appsv1alpha1.ConditionProtected:
		// Its own controller announces its changes.
		return false
	default:
		// That a new instance is neither degraded, suspended nor blocked is no news.
		return old != nil || condition.Status != metav1.ConditionFalse
	}
}

func eventType(condition metav1.Condition) string {
	switch condition.Type {
	case appsv1alpha1.ConditionReady:
		if condition.Status == metav1.ConditionFalse && condition.Reason != appsv1alpha1.ReasonReconciling {
			return corev1.EventTypeWarning
		}
	case appsv1alpha1.ConditionDegraded, appsv1alpha1.ConditionBlocked, appsv1alpha1.ConditionWarning:
		if condition.Status == metav1.ConditionTrue {
			return corev1.EventTypeWarning
		}
	}
	return corev1.EventTypeNormal
}
