package plans

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// shortenings are taken in order, until a plan is small enough to keep. Each says in the plan what it has left out.
var shortenings = []func(*keptplan.Plan){dropValues, dropFields, dropAll}

func dropValues(plan *keptplan.Plan) {
	hideValues(plan.Whole.EnforcedValues)
	for _, object := range plan.Whole.Objects {
		hideValues(object.Fields)
	}
	plan.Whole.Notes = append(plan.Whole.Notes, "The plan is too large to keep whole, so the fields' values are left out.")
}

func dropFields(plan *keptplan.Plan) {
	for _, view := range []*opsv1alpha1.OperationPlan{&plan.Whole, plan.Withheld} {
		if view == nil {
			continue
		}
		for i := range view.Objects {
			view.Objects[i].Fields = nil
		}
		view.EnforcedValues = nil
		view.Notes = append(view.Notes, "The plan is too large to keep whole, so the changed fields are left out.")
	}
}

func dropAll(plan *keptplan.Plan) {
	plan.Whole = opsv1alpha1.OperationPlan{
		FromVersion: plan.Whole.FromVersion, ToVersion: plan.Whole.ToVersion, ComputedAt: plan.Whole.ComputedAt,
		Failure: "The plan is too large to keep, even without its fields.",
	}
	plan.Failed, plan.Summary = true, plan.Whole.Failure
	if plan.Withheld != nil {
		plan.Withheld = &plan.Whole
	}
}

func hideValues(fields []opsv1alpha1.PlannedField) {
	for i := range fields {
		fields[i].From, fields[i].To, fields[i].Hidden = "", "", true
	}
}
