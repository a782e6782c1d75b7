package plugin

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// fleetEnding waits for a run to end or halt, and succeeds if it ends in the wanted phase.
func (s *session) fleetEnding(name string, wanted opsv1alpha1.FleetPhase) goal[*opsv1alpha1.FleetOperation] {
	command := func(verb string, flags ...string) string {
		return s.place().ClusterCommand(append([]string{"fleet", verb, name}, flags...)...)
	}
	goesOn := fmt.Sprintf("FleetOperation %s goes on, and fleet pause or cancel stops it. To follow it again: %s",
		name, command("status", "--wait"))
	if wanted == opsv1alpha1.FleetCancelled {
		goesOn = fmt.Sprintf("FleetOperation %s is still being stopped. See: %s", name, command("status"))
	}
	failures := &failureReport{session: s, seen: map[opsv1alpha1.FleetInstance]*rollback{}}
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
			view.FleetMissed(page, fleetOp, s.place())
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
	// seen holds the failures that were told. Their keys have no message, since a rollback changes that.
	seen map[opsv1alpha1.FleetInstance]*rollback
}

// rollback is what is known of the way back from one failure.
type rollback struct {
	// name is that of its Operation, once the failed Upgrade has been read.
	name string
	// isSettled is true once there is nothing to wait for.
	isSettled bool
}

// report notes what is new, and returns whether a rollback is still to be waited for.
func (f *failureReport) report(ctx context.Context, progress *terminal.Progress, fleetOp *opsv1alpha1.FleetOperation) bool {
	isRollingBack := false
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	for _, failure := range fleetOp.Status.Failures {
		instance, key := failure.Namespace+"/"+failure.Name, failure
		key.Message = ""
		if f.seen[key] == nil {
			f.seen[key] = &rollback{isSettled: fleetOp.Spec.Operation.Type != opsv1alpha1.TypeUpgrade || failure.Operation == ""}
			progress.Note(terminal.Bad, fmt.Sprintf("%s failed: %s", instance, view.FleetCause(failure)))
		}
		known := f.seen[key]
		if known.isSettled {
			continue
		}
		switch op, err := f.read(ctx, fleetOp, failure, known); {
		// The controller creates a rollback before it lists the failure, whose message says why if there is none.
		case errors.Is(err, errNoRollback) || follow.IsGone(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			known.isSettled = true
		case err != nil:
			progress.Note(terminal.Warn, f.session.lostContact(err))
		default:
			state := view.OperationState(op)
			known.isSettled = op.Status.Phase.Terminal() || state.Reason == opsv1alpha1.ReasonAwaitingApproval
			if state.Style != terminal.Busy {
				progress.Note(state.Style, instance+" "+view.DescribeRollback(op))
			}
		}
		isRollingBack = isRollingBack || !known.isSettled
	}
	return isRollingBack
}

// errNoRollback is for an Upgrade that has failed by itself. Its own message says what was put back.
var errNoRollback = errors.New("it needs no rollback")

// read returns the rollback that follows a failure.
func (f *failureReport) read(ctx context.Context, fleetOp *opsv1alpha1.FleetOperation, failure opsv1alpha1.FleetInstance, known *rollback,
) (*opsv1alpha1.Operation, error) {
	operations := f.session.in(failure.Namespace).operations()
	if known.name == "" {
		upgrade, err := operations.Get(ctx, failure.Operation, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if upgrade.Annotations[opsv1alpha1.SoakFailedAnnotation] == "" {
			return nil, errNoRollback
		}
		known.name = fleet.RollbackFor(fleetOp, upgrade, 0).Name
	}
	return operations.Get(ctx, known.name, metav1.GetOptions{})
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
