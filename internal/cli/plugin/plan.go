package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// planPatience is how long a plan that is being computed is waited for, and planPause the time between two looks.
	planPatience = 15 * time.Second
	planPause    = 500 * time.Millisecond
	// cleanUpLimit bounds the removal of a planOnly Upgrade, which also follows Ctrl-C.
	cleanUpLimit = 10 * time.Second
)

// offersDiff adds --diff to a command that requests an Upgrade. Call it after requests.
func offersDiff(cmd *cobra.Command, r *request) *cobra.Command {
	cmd.Flags().BoolVar(&r.diff, "diff", false, "Only show what would change. The exit status is 1 if there is no plan, or it foresees a failure.")
	checkWriteFlags := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if r.diff {
			r.own["planOnly"], r.wait = true, true
		}
		return checkWriteFlags(cmd, args)
	}
	return cmd
}

// diff creates a planOnly Upgrade, prints its plan, and removes it.
func (s *session) diff(ctx context.Context, r *request, op *opsv1alpha1.Operation) error {
	tried, err := s.try(ctx, op)
	if err != nil {
		return err
	}
	if !policy.IsPlanOnly(tried.op) {
		return errors.New("the server would run this Upgrade and not only plan it, so it was not created; choose another --template")
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	// Ctrl-C must not lose the name of an Operation that the server goes on to create.
	if op, err = s.operations().Create(context.WithoutCancel(ctx), op, r.createOptions()); err != nil {
		return err
	}
	defer s.discard(ctx, op)

	ending := s.ending(op, opsv1alpha1.PhaseSucceeded)
	ending.goesOn = "Nothing was changed."
	ending.look = func(op *opsv1alpha1.Operation) (view.State, string, bool) {
		return view.State{Style: terminal.Busy, Word: "Computing the plan"}, "", op.Status.Phase.Terminal()
	}
	ended, err := await(ctx, s, s.errOut, &r.writeFlags, op, ending)
	if err != nil {
		return err
	}
	plan, err := s.awaitPlan(ctx, op.Name)
	switch {
	case err != nil && ended.Status.Phase != opsv1alpha1.PhaseSucceeded:
		return fmt.Errorf("there is no plan: %s", view.OperationState(ended))
	case err != nil:
		return fmt.Errorf("reading the plan: %w", err)
	case r.output == "":
		showPlan(s.out, plan)
	default:
		if err := s.print(r.output, "", plan); err != nil {
			return err
		}
	}
	if plan.Failure != "" {
		return errors.New("what would change is unknown; nothing was changed")
	}
	if len(plan.Refusals) > 0 || len(plan.SchemaErrors) > 0 {
		return errors.New("the plan foresees a failure; nothing was changed")
	}
	return nil
}

func (s *session) discard(ctx context.Context, op *opsv1alpha1.Operation) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpLimit)
	defer cancel()
	err := s.operations().Delete(ctx, op.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(op.UID))})
	if err != nil && !apierrors.IsNotFound(err) {
		s.warn(fmt.Sprintf("the Operation %s, which changes nothing, could not be removed: %v", op.Name, err))
	}
}

// awaitPlan reads an Operation's plan, and waits a little for one that is being computed.
func (s *session) awaitPlan(ctx context.Context, name string) (*opsv1alpha1.OperationPlan, error) {
	started := s.clock.Now()
	for {
		attempt, cancel := context.WithTimeout(ctx, planPatience)
		plan, err := s.operations().GetPlan(attempt, name, metav1.GetOptions{})
		cancel()
		if refusal.Cause(err).Type != opsv1alpha1.CausePlanNotReady || s.clock.Since(started) >= planPatience {
			return plan, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-s.clock.After(planPause):
		}
	}
}

// showPlanToApprover shows an Upgrade's plan, or says why not. A decision never depends on it.
func (s *session) showPlanToApprover(ctx context.Context, screen *terminal.Screen, op *opsv1alpha1.Operation) {
	if op.Spec.Type != opsv1alpha1.TypeUpgrade {
		return
	}
	if err := s.showHeldEdit(ctx, screen, op); err != nil {
		s.errOut.Say(terminal.Warn, "The edit can't be shown: %v", err)
	}
	plan, err := s.awaitPlan(ctx, op.Name)
	switch {
	case err == nil:
		screen.Say(terminal.Plain, "")
		showPlan(screen, plan)
	case refusal.Cause(err).Type == opsv1alpha1.CausePlanNotReady:
		s.errOut.Say(terminal.Warn, "Its plan isn't ready yet. To look again: %s", s.command("approve", op.Name, "--dry-run=client"))
	default:
		s.errOut.Say(terminal.Warn, "No plan can be shown: %v", err)
	}
}

// showHeldEdit shows the edit that an Upgrade deploys, if it is for one.
func (s *session) showHeldEdit(ctx context.Context, screen *terminal.Screen, op *opsv1alpha1.Operation) error {
	if !policy.DeploysEdit(op) {
		return nil
	}
	instance, err := s.instances().Get(ctx, op.Spec.TargetRef.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if policy.EditUpgradeName(instance) != op.Name {
		return errors.New("it has been replaced or taken back")
	}
	page := screen.NewPage()
	err = view.HeldEdit(page, instance)
	screen.Print(page)
	return err
}

func showPlan(screen *terminal.Screen, plan *opsv1alpha1.OperationPlan) {
	page := screen.NewPage()
	view.Plan(page, plan)
	screen.Print(page)
}
