// Package schedule checks the writer of an OperationSchedule. Its ticks are admitted like any Operation.
package schedule

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type object = *opsv1alpha1.OperationSchedule

// Plugin returns the plugin that checks a schedule's writer as if they created its Operation.
func Plugin(pipeline *operation.Pipeline) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		if r.Old != nil {
			if err := authorizeTakeOver(ctx, pipeline, r); err != nil || policy.SameRequest(r.Object, r.Old) {
				return err
			}
		}
		decision, err := pipeline.Admit(ctx, operation.Request{
			Operation: operationOf(r.Object), Caller: r.GetUserInfo(), Via: "writing a schedule",
			Retained: r.Object.Spec.Retention != nil,
			// A GitOps tool tries each of its objects before it applies any. Flux then applies them by the names of their
			// groups and kinds: instances before schedules, but templates after. Each tick is checked in full.
			Tolerate: operation.Tolerance{
				MissingTarget:     r.IsDryRun(),
				MissingTemplate:   r.IsDryRun() || r.IsApply(),
				MissingCapability: r.IsDryRun() && r.IsApply(),
				TargetState:       true,
			},
		})
		rule.Warn(ctx, decision.Warnings)
		if err == nil {
			rule.Warn(ctx, expiryWarnings(pipeline, r.Object, decision))
		}
		if err == nil && r.Old != nil && r.Old.Status.LastScheduleTime != nil {
			rule.Warn(ctx, operation.RetentionWarnings("schedule", r.Object.Spec.Retention, r.Old.Spec.Retention))
		}
		return operation.UnderSpecOperation(err)
	}, admission.Create, admission.Update)
}

func operationOf(schedule object) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: schedule.Namespace, Name: schedule.Name}, Spec: schedule.Spec.Operation,
	}
}

// authorizeTakeOver checks the two edits that act on what an earlier requester asked for: resuming it, and deleting its history.
func authorizeTakeOver(ctx context.Context, pipeline *operation.Pipeline, r rule.Request[object]) error {
	spec, was := &r.Object.Spec, &r.Old.Spec
	sameRequest := policy.SameRequest(r.Object, r.Old)
	lowersLimit := *spec.SuccessfulHistoryLimit < *was.SuccessfulHistoryLimit || *spec.FailedHistoryLimit < *was.FailedHistoryLimit
	deletesBackups := was.Operation.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete || was.Retention != nil
	var verb, neededBy string
	switch {
	case sameRequest && was.Suspend && !spec.Suspend:
		verb, neededBy = "update", "resuming this schedule"
	case lowersLimit, deletesBackups && !sameRequest:
		verb, neededBy = "delete", "a change that deletes this schedule's history"
	default:
		return nil
	}
	// If the template can't be told, the name is empty, which needs the right on all of them.
	template, err := pipeline.TemplateName(ctx, operationOf(r.Old))
	if err != nil {
		return err
	}
	need := access.Need{Right: access.Type(verb, r.GetNamespace(), was.Operation.Type, template), By: neededBy}
	return pipeline.Checker.NewSession().Require(ctx, r.GetUserInfo(), need)
}
