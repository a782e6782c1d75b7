package fleetoperation

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var columns = []store.Column[object]{
	{Name: "Type", Description: "The kind of work.", Value: operationType},
	{Name: "Schedule", Description: "When it runs.", Value: func(f object) string {
		if f.Spec.Schedule == "" {
			return "<none>"
		}
		return strings.TrimSpace(f.Spec.Schedule + " " + f.Spec.TimeZone)
	}},
	{Name: "Phase", Description: "Where the current or last run is.", Value: phase},
	{Name: "Stage", Description: "The stage that the run is in.", Value: func(f object) string { return f.Status.Stage }},
	{Name: "Succeeded", Description: "The instances that have succeeded, of those that are not skipped.", Value: func(f object) string {
		counts := f.Status.Counts
		return fmt.Sprintf("%d/%d", counts.Succeeded, counts.Total-counts.Skipped)
	}},
	{Name: "Running", Description: "The instances being worked on.", Value: func(f object) string {
		return fmt.Sprint(f.Status.Counts.Running)
	}},
	{Name: "Failed", Description: "The instances that have failed.", Value: func(f object) string {
		return fmt.Sprint(f.Status.Counts.Failed)
	}},
	{Name: "Skipped", Description: "The instances left alone.", Value: func(f object) string {
		return fmt.Sprint(f.Status.Counts.Skipped)
	}},
	{Name: "Blocked", Description: "Why nothing starts.", Value: func(f object) string {
		return ifTrue(f, opsv1alpha1.ConditionBlocked).Reason
	}},
	{Name: "Requester", Description: "Who last wrote the request.", Wide: true, Value: func(f object) string {
		return ptr.Deref(f.Status.RequestedBy, opsv1alpha1.Requester{}).Username
	}},
	{Name: "Message", Description: "Why nothing starts, or else how the run is going.", Wide: true, Value: func(f object) string {
		return cmp.Or(ifTrue(f, opsv1alpha1.ConditionBlocked).Message, ifTrue(f, phase(f)).Message)
	}},
}

func operationType(f object) string { return string(f.Spec.Operation.Type) }

func phase(f object) string { return string(f.Status.Phase) }

// ifTrue returns a condition that is True, or else an empty one.
func ifTrue(f object, conditionType string) metav1.Condition {
	if !meta.IsStatusConditionTrue(f.Status.Conditions, conditionType) {
		return metav1.Condition{}
	}
	return *meta.FindStatusCondition(f.Status.Conditions, conditionType)
}
