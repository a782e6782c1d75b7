package helm

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// A planOnly Upgrade changes nothing. The controller of plans does its work, and the engine only waits for that.

const (
	reasonPlanning     = "PlanInProgress"
	reasonPlanComputed = "PlanComputed"
	reasonPlanFailed   = "PlanFailed"
)

// admitPlanOnly turns an Upgrade's admission into that of its plan. The rights and the policy on the change
// stay, so that nobody can plan what they couldn't ask for. What concerns only the work goes.
func admitPlanOnly(admission engines.Admission) engines.Admission {
	admission.Facts = labels.Merge(admission.Facts, labels.Set{policy.FactPlanOnly: "true"})
	admission.Children, admission.Warnings = nil, nil
	return admission
}

// awaitPlan ends a planOnly Upgrade once its plan is kept.
func awaitPlan(ctx context.Context, run engines.Run) (engines.Result, error) {
	waiting := engines.Report(engines.Running, reasonPlanning, "Rendering the chart; nothing is changed")
	if run.Operation.Status.Phase != opsv1alpha1.PhaseRunning {
		return waiting, nil
	}
	plan, err := keptplan.Read(ctx, run.Client, run.ControllerNamespace, run.Operation)
	if plan == nil {
		waiting.WakeOn = []engines.Watch{{
			Kind: corev1.SchemeGroupVersion.WithKind("Secret"), Namespace: run.ControllerNamespace,
			Labels: labels.Set{keptplan.Label: string(run.Operation.UID)},
		}}
		return waiting, err
	}
	result := engines.Report(engines.Succeeded, reasonPlanComputed, "%s", plan.Summary)
	if plan.Failed {
		result.Outcome, result.Reason = engines.Failed, reasonPlanFailed
	}
	if plan.Whole.ToVersion != "" {
		result.Outputs = map[string]string{outputFromVersion: plan.Whole.FromVersion, outputToVersion: plan.Whole.ToVersion}
	}
	return result, nil
}

// stopPlan has nothing to wait for, since a render leaves nothing behind.
func stopPlan() engines.Result {
	return engines.Report(engines.Stopped, reasonStopped, "Nothing was changed")
}
