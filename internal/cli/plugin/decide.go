package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) approve() *cobra.Command {
	var w writeFlags
	var yes bool
	cmd := &cobra.Command{
		Use:   "approve (OPERATION | fleetop/NAME) [flags]",
		Short: "Show what an Operation or a FleetOperation will run, and approve it",
		Long: `Show what an Operation or a FleetOperation will run, and approve it.

You see what the server admitted, the template's fixed parameters included, and an Upgrade's plan.
The approval is for that very object: if another takes its name meanwhile, nothing is approved.

The approval of a FleetOperation covers all its Operations, and needs the right in all namespaces.
It is for the version that you were shown: after an edit meanwhile, nothing is approved.`,
		Example: `  # Review and approve, then wait for the outcome
  kubectl vworkspace approve blog-restore-x7k2p --wait

  # Only look
  kubectl vworkspace approve blog-restore-x7k2p --dry-run=client

  # A roll-out, for all tenants at once
  kubectl vworkspace approve fleetop/nextcloud-upgrade-x7k2p`,
		ValidArgsFunction: firstArgument(s.completeUndecided),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Don't ask first.")
	w.addFlags(cmd, "the Operation has finished")
	return s.decides(cmd, &w, &yes, opsv1alpha1.DecisionApproved, func(ctx context.Context, name string) error {
		op, err := s.undecided(ctx, name)
		if err != nil {
			return err
		}
		if err := showAdmitted(s.prose(w.output), op); err != nil {
			return err
		}
		s.showPlanToApprover(ctx, s.prose(w.output), op)
		if !yes && w.dryRun == "" {
			// Nobody should be asked for an approval that they can't give.
			if _, err := s.decide(ctx, &writeFlags{dryRun: dryRunServer}, op, opsv1alpha1.DecisionApproved); err != nil {
				return err
			}
			if err := s.confirm(fmt.Sprintf("Approve %s?", name)); err != nil {
				return err
			}
		}
		if op, err = s.decide(ctx, &w, op, opsv1alpha1.DecisionApproved); err != nil {
			return err
		}
		if err := conclude(ctx, s, &w, "approved", op, s.ending(op, opsv1alpha1.PhaseSucceeded)); err != nil {
			return err
		}
		if !w.wait && w.dryRun == "" {
			s.sayWaitAfterApproval(ctx, op)
		}
		return nil
	})
}

func (s *session) deny() *cobra.Command {
	var w writeFlags
	var yes bool
	cmd := &cobra.Command{
		Use:               "deny (OPERATION | fleetop/NAME) [flags]",
		Short:             "Refuse an Operation or a FleetOperation that waits for approval, which cancels it",
		Example:           "  kubectl vworkspace deny blog-restore-x7k2p",
		ValidArgsFunction: firstArgument(s.completeUndecided),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Don't ask before denying a FleetOperation.")
	w.addFlags(cmd, "the Operation is Cancelled")
	return s.decides(cmd, &w, &yes, opsv1alpha1.DecisionDenied, func(ctx context.Context, name string) error {
		op, err := s.undecided(ctx, name)
		if err != nil {
			return err
		}
		if op, err = s.decide(ctx, &w, op, opsv1alpha1.DecisionDenied); err != nil {
			return err
		}
		return conclude(ctx, s, &w, "denied", op, s.ending(op, opsv1alpha1.PhaseCancelled))
	})
}

// decides makes cmd take an Operation, for which it calls run, or a FleetOperation as fleetop/NAME.
func (s *session) decides(cmd *cobra.Command, w *writeFlags, yes *bool, decision opsv1alpha1.ApprovalDecision,
	run func(ctx context.Context, name string) error,
) *cobra.Command {
	onOperation := s.takes(cmd, anOperation(), run).RunE
	onFleet := s.takes(cmd, aFleetOperation(), func(ctx context.Context, name string) error {
		return s.reviewAndDecideFleet(ctx, w, name, decision, *yes)
	}).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && aFleetOperation().isNamedIn(args[0]) {
			return onFleet(cmd, args)
		}
		return onOperation(cmd, args)
	}
	return cmd
}

func (s *session) completeUndecided(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	ops, directive := s.completeOperations(s.awaitsDecision)(cmd, args, prefix)
	fleets, _ := s.completeFleets("fleetop/", func(fleetOp *opsv1alpha1.FleetOperation) bool {
		return fleet.AwaitsApproval(fleetOp) && whyNoFleetDecision(fleetOp) == nil
	})(cmd, args, prefix)
	return append(fleets, ops...), directive
}

func (s *session) cancel() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:   "cancel OPERATION [flags]",
		Short: "Stop an Operation",
		Long: `Stop an Operation. It stays Running until its engine has stopped, and keeps its place in
the history.`,
		Example:           "  kubectl vworkspace cancel blog-run-x7k2p --wait",
		ValidArgsFunction: firstArgument(s.completeOperations(func(op *opsv1alpha1.Operation) bool { return !op.Status.Phase.Terminal() })),
	}
	w.addFlags(cmd, "the Operation has stopped")
	return s.takes(cmd, anOperation(), func(ctx context.Context, name string) error {
		op, err := s.operations().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if phase := op.Status.Phase; phase.Terminal() && phase != opsv1alpha1.PhaseCancelled {
			return fmt.Errorf("%s has already ended as %s", name, phase)
		}
		if op, err = s.amend(ctx, &w, op, `{"cancel":true}`); err != nil {
			return err
		}
		if w.dryRun == dryRunClient {
			op.Spec.Cancel = new(true)
		}
		return conclude(ctx, s, &w, "asked to stop", op, s.ending(op, opsv1alpha1.PhaseCancelled))
	})
}

func (s *session) awaitsDecision(op *opsv1alpha1.Operation) bool { return s.whyNoDecision(op) == nil }

func (s *session) whyNoDecision(op *opsv1alpha1.Operation) error {
	switch approvals := op.Spec.Approvals; {
	case approvals != nil && approvals.Decision != "":
		return fmt.Errorf("%s is already %s, by %s", op.Name, approvals.Decision, approvals.ApprovedBy)
	case op.Status.Phase.Terminal():
		return fmt.Errorf("%s has already ended as %s", op.Name, op.Status.Phase)
	case !op.ApprovalRequired():
		return withHint(fmt.Errorf("%s needs no approval", op.Name), "To stop it: %s", s.command("cancel", op.Name))
	}
	return nil
}

func (s *session) undecided(ctx context.Context, name string) (*opsv1alpha1.Operation, error) {
	op, err := s.operations().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return op, s.whyNoDecision(op)
}

func (s *session) decide(ctx context.Context, w *writeFlags, op *opsv1alpha1.Operation, decision opsv1alpha1.ApprovalDecision) (*opsv1alpha1.Operation, error) {
	op, err := s.amend(ctx, w, op, fmt.Sprintf(`{"approvals":{"decision":%q}}`, decision))
	if err == nil && w.dryRun == dryRunClient {
		if op.Spec.Approvals == nil {
			op.Spec.Approvals = &opsv1alpha1.Approvals{}
		}
		op.Spec.Approvals.Decision = decision
	}
	return op, err
}

// amend merges JSON into the spec of the very Operation that was read: the server refuses
// a patch whose UID is not the stored one. A client-side dry run returns op unchanged.
func (s *session) amend(ctx context.Context, w *writeFlags, op *opsv1alpha1.Operation, spec string) (*opsv1alpha1.Operation, error) {
	if w.dryRun == dryRunClient {
		return op, nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":%s}`, op.UID, spec)
	patched, err := s.operations().Patch(ctx, op.Name, types.MergePatchType, patch, w.patchOptions())
	if err != nil {
		if now, getErr := s.operations().Get(ctx, op.Name, metav1.GetOptions{}); getErr == nil && now.UID != op.UID {
			return nil, fmt.Errorf("another Operation has taken the name %s, so nothing was changed; look at the new one first", op.Name)
		}
	}
	return patched, err
}

func showAdmitted(screen *terminal.Screen, op *opsv1alpha1.Operation) error {
	page := screen.NewPage()
	if err := view.Admitted(page, op); err != nil {
		return err
	}
	screen.Print(page)
	return nil
}
