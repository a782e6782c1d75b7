package operationschedule

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

var rules = store.Rules[schedule]{
	Spec: func(s schedule) any { return &s.Spec },
	PrepareCreate: func(s schedule) {
		s.Status = opsv1alpha1.OperationScheduleStatus{}
		freeform.Normalize(s.Spec.Operation.Parameters, nil)
	},
	PrepareUpdate:  func(s, old schedule) { freeform.Normalize(s.Spec.Operation.Parameters, old.Spec.Operation.Parameters) },
	Stamp:          recordRequester,
	ValidateCreate: func(_ context.Context, s schedule) field.ErrorList { return opsvalidation.ValidateOperationSchedule(s) },
	ValidateUpdate: func(_ context.Context, s, _ schedule) field.ErrorList {
		return opsvalidation.ValidateOperationSchedule(s)
	},
}

var statusRules = store.StatusRules[schedule]{
	CopySpec:   func(to, from schedule) { to.Spec = from.Spec },
	CopyStatus: func(to, from schedule) { to.Status = from.Status },
	Prepare:    func(s, old schedule) { s.Status.RequestedBy = old.Status.RequestedBy },
	Validate:   func(s, _ schedule) field.ErrorList { return opsvalidation.ValidateOperationScheduleStatus(s) },
}

// recordRequester makes the caller the requester of a new schedule, or of one that they edit or renew.
func recordRequester(caller user.Info, s, old schedule) {
	if old != nil && policy.SameRequest(s, old) {
		return
	}
	s.Status.RequestedBy = access.Record(caller)
	// The last refusal was of the former requester. A renewal raises no generation, so the controller can't tell that.
	if reason := ready(s).Reason; reason == opsv1alpha1.ReasonRequesterLapsed || reason == opsv1alpha1.ReasonOperationRefused {
		s.Status.Conditions = slices.Clone(s.Status.Conditions)
		meta.RemoveStatusCondition(&s.Status.Conditions, opsv1alpha1.ConditionReady)
	}
}

// concealCredentials hides the requester's credentials, which are stored only to authorize the ticks.
func concealCredentials(s schedule) schedule {
	if !access.HasCredentials(s.Status.RequestedBy) {
		return s
	}
	shown := *s
	shown.Status.RequestedBy = access.WithoutCredentials(s.Status.RequestedBy)
	return &shown
}
