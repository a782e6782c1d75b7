// Package operationschedule stores OperationSchedules.
package operationschedule

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type schedule = *opsv1alpha1.OperationSchedule

// NewREST returns the storage of OperationSchedules and their status.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[schedule]{
		Resource:   opsv1alpha1.Resource("operationschedules"),
		Singular:   "operationschedule",
		Namespaced: true,
		New:        func() schedule { return &opsv1alpha1.OperationSchedule{} },
		NewList:    func() runtime.Object { return &opsv1alpha1.OperationScheduleList{} },
		Rules:      rules,
		Status:     &statusRules,
		Conceal:    concealCredentials,
		Columns: []store.Column[schedule]{
			{Name: "Schedule", Description: "When it runs.", Value: func(s schedule) string { return strings.TrimSpace(s.Spec.Schedule + " " + s.Spec.TimeZone) }},
			{Name: "Type", Description: "The kind of work.", Value: func(s schedule) string { return string(s.Spec.Operation.Type) }},
			{Name: "Target", Description: "The instance that is worked on.", Value: func(s schedule) string { return s.Spec.Operation.TargetRef.Name }},
			{Name: "Status", Description: "The reason of the Ready condition.", Value: func(s schedule) string { return ready(s).Reason }},
			{Name: "Last success", Description: "The time since an Operation succeeded.", Value: lastSuccess},
			{Name: "Message", Description: "The message of the Ready condition.", Wide: true, Value: func(s schedule) string { return ready(s).Message }},
		},
	})
}

func ready(s schedule) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(s.Status.Conditions, opsv1alpha1.ConditionReady), metav1.Condition{})
}

func lastSuccess(s schedule) string {
	if s.Status.LastSuccessfulTime == nil {
		return "<none>"
	}
	return duration.HumanDuration(time.Since(s.Status.LastSuccessfulTime.Time))
}
