// Package schedules checks the writer of an OperationSchedule, and admits the Operations of its ticks.
package schedules

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type schedule = *opsv1alpha1.OperationSchedule

// New returns the plugin that checks a schedule's writer. Operations is what admits a new Operation,
// and defaults is the part of it that picks the template.
func New(operations, defaults admission.MutationInterface, checker *access.Checker) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[schedule]) error {
		if r.Old != nil {
			if err := checkTakeOver(ctx, r, defaults, checker); err != nil || policy.SameRequest(r.Object, r.Old) {
				return err
			}
		}
		if err := checker.Require(ctx, r, r.Caller(), access.Operations("create", r.GetNamespace()), "writing a schedule needs"); err != nil {
			return err
		}
		_, err := try(ctx, r, operations, r.Object)
		return relocate(err)
	}, admission.Create, admission.Update)
}

// try shows a plugin the Operation of one version of the schedule, and returns what it made of it.
func try(ctx context.Context, r rule.Request[schedule], plugin admission.MutationInterface, version schedule) (*opsv1alpha1.Operation, error) {
	trial := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: version.Namespace, Name: version.Name},
		Spec:       *version.Spec.Operation.DeepCopy(),
	}
	return trial, plugin.Admit(ctx, admission.NewAttributesRecord(trial, nil, r.GetKind(), r.GetNamespace(), version.Name,
		r.GetResource(), "", admission.Create, &metav1.CreateOptions{}, true, r.GetUserInfo()), nil)
}

// checkTakeOver guards the two edits that act on what an earlier requester asked for.
func checkTakeOver(ctx context.Context, r rule.Request[schedule], defaults admission.MutationInterface, checker *access.Checker) error {
	spec, was := &r.Object.Spec, &r.Old.Spec
	require := func(verb, why string) error {
		// If no template can be picked, the name stays empty, which needs the right on all of them.
		op, _ := try(ctx, r, defaults, r.Old)
		return checker.Require(ctx, r, r.Caller(), access.Type(verb, r.GetNamespace(), op.Spec.Type, op.Spec.Template), why)
	}
	if was.Suspend && !spec.Suspend && policy.SameRequest(r.Object, r.Old) {
		return require("update", "resuming this schedule needs")
	}
	if *spec.SuccessfulHistoryLimit < *was.SuccessfulHistoryLimit || *spec.FailedHistoryLimit < *was.FailedHistoryLimit ||
		was.Operation.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete && !policy.SameRequest(r.Object, r.Old) {
		return require("delete", "a change that deletes this schedule's history needs")
	}
	return nil
}

// relocate has the errors of an Operation's spec name the schedule's fields.
func relocate(err error) error {
	var invalid *apierrors.StatusError
	if !apierrors.IsInvalid(err) || !errors.As(err, &invalid) || invalid.ErrStatus.Details == nil {
		return err
	}
	status := &invalid.ErrStatus
	messages := make([]string, len(status.Details.Causes))
	for i := range status.Details.Causes {
		cause := &status.Details.Causes[i]
		cause.Field = strings.Replace(cause.Field, "spec.", "spec.operation.", 1)
		messages[i] = cause.Field + ": " + cause.Message
	}
	status.Details.Kind = "OperationSchedule"
	status.Message = fmt.Sprintf("%s %q is invalid: %s", opsv1alpha1.Kind("OperationSchedule"), status.Details.Name, strings.Join(messages, "; "))
	return invalid
}
