package schedules

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// NewTicks returns the plugin that lets the controller create an Operation for a schedule's requester.
func NewTicks(reader lookup.Reader, checker *access.Checker) admission.Interface {
	return rule.Early(func(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
		op := r.Object
		uid, labelled := op.Labels[opsv1alpha1.ScheduleLabel]
		if !labelled {
			return nil
		}
		if delegate, err := checker.IsDelegate(ctx, r.GetUserInfo(), op.Namespace); err != nil {
			return err
		} else if !delegate || policy.ParentUID(op) != "" {
			return r.Forbid("the label %s is accepted only from the controller; remove it", opsv1alpha1.ScheduleLabel)
		}
		source, err := reader.Schedule(ctx, op.Namespace, types.UID(uid))
		if err != nil {
			return err
		}
		if source == nil {
			return r.Forbid("the label %s must hold the UID of an OperationSchedule in this namespace", opsv1alpha1.ScheduleLabel)
		}
		if !due(source, op) {
			return apierrors.NewConflict(r.GetResource().GroupResource(), op.Name, fmt.Errorf("OperationSchedule %q has changed, or has had this tick", source.Name))
		}
		op.Status.RequestedBy = source.Status.RequestedBy.DeepCopy()
		return checker.Require(ctx, r, []user.Info{access.Recorded(op.Status.RequestedBy)}, access.Operations("create", op.Namespace), "a scheduled Operation needs")
	}, admission.Create)
}

// due stops a controller that acts on old knowledge, such as a leader that was paused,
// from repeating a tick or from running one writer's spec in another's name.
func due(source schedule, op *opsv1alpha1.Operation) bool {
	tick, err := time.Parse(time.RFC3339, op.Annotations[opsv1alpha1.ScheduledAtAnnotation])
	if last := source.Status.LastScheduleTime; err != nil || source.Spec.Suspend || last != nil && !tick.After(last.Time) {
		return false
	}
	want := source.Spec.Operation
	want.Engine, want.Template = cmp.Or(want.Engine, op.Spec.Engine), cmp.Or(want.Template, op.Spec.Template)
	return equality.Semantic.DeepEqual(want, op.Spec)
}
