package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// rollbackGrace is how long a rollback that should exist is looked for, before the wait ends without it.
const rollbackGrace = 30 * time.Second

// fleetEnding waits for a run to end or halt, and succeeds if it ends in the wanted phase.
func (s *session) fleetEnding(name string, wanted opsv1alpha1.FleetPhase) goal[*opsv1alpha1.FleetOperation] {
	command := func(verb string, flags ...string) string {
		return s.place().ClusterCommand(append([]string{"fleet", verb, name}, flags...)...)
	}
	goesOn := fmt.Sprintf("FleetOperation %s goes on, and fleet pause or cancel stops it. To follow it again: %s", name, command("status", "--wait"))
	if wanted == opsv1alpha1.FleetCancelled {
		goesOn = fmt.Sprintf("FleetOperation %s is still being stopped. See: %s", name, command("status"))
	}
	failures := &failureReport{session: s, rollbacks: map[types.NamespacedName]*rollback{}}
	return goal[*opsv1alpha1.FleetOperation]{
		client: s.fleetOperations(), goesOn: goesOn, linger: failures.awaitRollbacks,
		look: func(fleetOp *opsv1alpha1.FleetOperation) (view.State, string, bool) {
			state := view.FleetState(fleetOp)
			if state.Reason == opsv1alpha1.ReasonAwaitingApproval {
				state.Message = "a second person must run: " + view.ApproveFleet(fleetOp, s.place())
			}
			return state, view.FleetProgress(fleetOp), view.FleetHasEnded(fleetOp)
		},
		detail: func(ctx context.Context, progress *terminal.Progress, fleetOp *opsv1alpha1.FleetOperation) {
			progress.CountDown(view.SoakEnd(fleetOp))
			failures.report(ctx, progress, fleetOp)
		},
		judge: func(page *terminal.Page, fleetOp *opsv1alpha1.FleetOperation) error {
			outcome := view.FleetOutcome(fleetOp)
			if fleetOp.Status.Phase != wanted {
				return withHints(errors.New(outcome), view.FleetNextSteps(fleetOp, s.place())...)
			}
			page.Line(terminal.Plain, outcome)
			if fleetOp.Status.Counts.Skipped > 0 {
				page.Line(terminal.Faint, "To see who was skipped, and why: "+command("status"))
			}
			return nil
		},
	}
}

// failureReport tells of a run's failed instances, and of the rollbacks that follow a failed soak.
type failureReport struct {
	session *session
	// rollbacks has an entry for each failed Operation of a run of Upgrades.
	rollbacks map[types.NamespacedName]*rollback
}

// rollback is what is known of the way back from one Upgrade.
type rollback struct {
	// name is empty until the Upgrade has been read.
	name string
	// lastSeen is when it was last read, or else when the failure was first seen.
	lastSeen time.Time
	// isSettled is true once there is nothing to wait for.
	isSettled bool
}

// report notes what is new, and returns whether a rollback is still to be waited for.
func (f *failureReport) report(ctx context.Context, progress *terminal.Progress, fleetOp *opsv1alpha1.FleetOperation) (isRollingBack bool) {
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	for _, failure := range fleetOp.Status.Failures {
		instance := failure.Namespace + "/" + failure.Name
		progress.Note(terminal.Bad, fmt.Sprintf("%s failed: %s", instance, view.FleetCause(failure)))
		if fleetOp.Spec.Operation.Type != opsv1alpha1.TypeUpgrade || failure.Operation == "" {
			continue
		}
		upgrade, now := types.NamespacedName{Namespace: failure.Namespace, Name: failure.Operation}, f.session.clock.Now()
		if f.rollbacks[upgrade] == nil {
			f.rollbacks[upgrade] = &rollback{lastSeen: now}
		}
		known := f.rollbacks[upgrade]
		if known.isSettled {
			continue
		}
		switch op, err := f.read(ctx, fleetOp, upgrade, known); {
		case op != nil:
			state := view.OperationState(op)
			known.lastSeen, known.isSettled = now, op.Status.Phase.Terminal() || state.Reason == opsv1alpha1.ReasonAwaitingApproval
			progress.Note(state.Style, instance+" "+view.DescribeRollback(op))
		case err != nil && (apierrors.IsForbidden(err) || now.Sub(known.lastSeen) >= rollbackGrace):
			known.isSettled = true
			progress.Note(terminal.Warn, fmt.Sprintf("%s may not have been rolled back: %v", instance, err))
		}
		isRollingBack = isRollingBack || !known.isSettled
	}
	return isRollingBack
}

// read returns the rollback of an Upgrade. One that failed by itself has none, since its own message says what was put back.
func (f *failureReport) read(ctx context.Context, fleetOp *opsv1alpha1.FleetOperation, name types.NamespacedName, known *rollback,
) (*opsv1alpha1.Operation, error) {
	operations := f.session.in(name.Namespace).operations()
	if known.name == "" {
		upgrade, err := operations.Get(ctx, name.Name, metav1.GetOptions{})
		if follow.IsGone(err) || err == nil && upgrade.Annotations[opsv1alpha1.SoakFailedAnnotation] == "" {
			known.isSettled = true
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		known.name = fleet.RollbackFor(fleetOp, upgrade, 0).Name
	}
	op, err := operations.Get(ctx, known.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return op, nil
}

// awaitRollbacks keeps a halt from ending the command while its canary is still on the way back.
func (f *failureReport) awaitRollbacks(ctx context.Context, progress *terminal.Progress, fleetOp *opsv1alpha1.FleetOperation) bool {
	for f.report(ctx, progress, fleetOp) {
		select {
		case <-ctx.Done():
			return false
		case <-f.session.clock.After(follow.Pause):
		}
	}
	return true
}
