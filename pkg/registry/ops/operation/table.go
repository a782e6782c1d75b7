package operation

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var columns = []store.Column[object]{
	{Name: "Type", Description: "The kind of work.", Value: operationType},
	{Name: "Engine", Description: "What does the work.", Value: engine},
	{Name: "Target", Description: "The instance that is worked on.", Value: target},
	{Name: "Phase", Description: "Where the Operation is in its life.", Value: phase},
	{Name: "Reason", Description: "Why it waits, or how it runs or ended.", Value: func(op object) string { return explanation(op).Reason }},
	{Name: "Template", Description: "The template that is followed.", Wide: true, Value: func(op object) string { return op.Spec.Template }},
	{Name: "Requester", Description: "Who asked for the work.", Wide: true, Value: func(op object) string {
		return ptr.Deref(op.Status.RequestedBy, opsv1alpha1.Requester{}).Username
	}},
	{Name: "Duration", Description: "How long the work has run.", Wide: true, Value: runTime},
	{Name: "Message", Description: "The details of the reason.", Wide: true, Value: func(op object) string { return explanation(op).Message }},
}

func operationType(op object) string { return string(op.Spec.Type) }
func engine(op object) string        { return string(op.Spec.Engine) }
func target(op object) string        { return op.Spec.TargetRef.Name }
func phase(op object) string         { return string(op.Status.Phase) }

// explanation returns the condition that accounts for the phase.
func explanation(op object) metav1.Condition {
	conditionType := string(op.Status.Phase)
	if op.Status.Phase == opsv1alpha1.PhasePending {
		conditionType = opsv1alpha1.ConditionBlocked
	}
	if condition := meta.FindStatusCondition(op.Status.Conditions, conditionType); condition != nil && condition.Status == metav1.ConditionTrue {
		return *condition
	}
	return metav1.Condition{}
}

func runTime(op object) string {
	if op.Status.StartedAt == nil {
		return ""
	}
	return duration.HumanDuration(ptr.Deref(op.Status.FinishedAt, metav1.Now()).Sub(op.Status.StartedAt.Time))
}
