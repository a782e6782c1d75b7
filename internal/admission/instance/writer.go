package instance

import (
	"context"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// writingOperation returns the Operation that the controller edits an instance for, or nil if the write is anyone's own.
func writingOperation(ctx context.Context, reader lookup.Reader, rights *access.Session, r rule.Request[object],
) (*opsv1alpha1.Operation, error) {
	if r.Old == nil || r.FieldManager() != appsv1alpha1.ManagedByOperator {
		return nil, nil
	}
	if isDelegate, err := rights.IsDelegate(ctx, r.GetUserInfo(), r.GetNamespace()); !isDelegate {
		return nil, err
	}
	return changingOperation(ctx, reader, r.Old)
}

// changingOperation returns the Upgrade that runs on an instance, or else the running Restore that reverts it, or nil.
func changingOperation(ctx context.Context, reader lookup.Reader, instance object) (*opsv1alpha1.Operation, error) {
	unfinished, err := reader.Live().Unfinished(ctx, instance.Namespace)
	var restore *opsv1alpha1.Operation
	for _, op := range unfinished {
		admitted := op.Status.Admitted
		runsOnInstance := op.Status.Phase == opsv1alpha1.PhaseRunning && admitted != nil && admitted.TargetUID == instance.UID
		switch {
		case !runsOnInstance || policy.IsPlanOnly(op):
		case op.Spec.Type == opsv1alpha1.TypeUpgrade:
			return op, err
		case admitted.Facts[engines.FactRevertTo] != "":
			restore = op
		}
	}
	return restore, err
}
