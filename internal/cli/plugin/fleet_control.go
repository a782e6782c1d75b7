package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// fleetChange is the fields of a FleetOperation's spec that the plugin changes. Those that are nil stay as they are.
type fleetChange struct {
	Suspend     *bool                  `json:"suspend,omitempty"`
	Cancel      *bool                  `json:"cancel,omitempty"`
	MaxFailures *int32                 `json:"maxFailures,omitempty"`
	Approvals   *opsv1alpha1.Approvals `json:"approvals,omitempty"`
}

// fleetPatch is a merge patch. The server refuses it unless the UID, and the resource version if there is one, are the stored ones.
type fleetPatch struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     fleetChange       `json:"spec"`
}

// patchFleet changes the very FleetOperation that was read. A client-side dry run changes only a copy.
func (s *session) patchFleet(ctx context.Context, w *writeFlags, fleetOp *opsv1alpha1.FleetOperation, patch fleetPatch,
) (*opsv1alpha1.FleetOperation, error) {
	patch.Metadata.UID = fleetOp.UID
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	if w.dryRun == dryRunClient {
		changed := fleetOp.DeepCopy()
		return changed, json.Unmarshal(body, changed)
	}
	patched, err := s.fleetOperations().Patch(ctx, fleetOp.Name, types.MergePatchType, body, w.patchOptions())
	return patched, s.explainFleet(err)
}

// whyOver says why a FleetOperation will start nothing ever again, or returns nil.
func whyOver(fleetOp *opsv1alpha1.FleetOperation) error {
	phase := fleetOp.Status.Phase
	switch hasEnded := phase == opsv1alpha1.FleetSucceeded || phase == opsv1alpha1.FleetFailed; {
	case fleet.IsCalledOff(fleetOp):
		return fmt.Errorf("%s has been called off, which can't be taken back", fleetOp.Name)
	case hasEnded && fleetOp.Spec.Schedule == "":
		return fmt.Errorf("%s has already ended as %s", fleetOp.Name, phase)
	}
	return nil
}

func goesOn(fleetOp *opsv1alpha1.FleetOperation) bool { return whyOver(fleetOp) == nil }

// readUnfinishedFleet reads a FleetOperation that can still start something.
func (s *session) readUnfinishedFleet(ctx context.Context, name string) (*opsv1alpha1.FleetOperation, error) {
	fleetOp, err := s.readFleet(ctx, name)
	if err != nil {
		return nil, err
	}
	return fleetOp, whyOver(fleetOp)
}

func (s *session) fleetPause() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:     "pause NAME [flags]",
		Short:   "Start nothing more, and let what runs finish",
		Example: "  kubectl vworkspace fleet pause nextcloud-upgrade-x7k2p",
		ValidArgsFunction: firstArgument(s.completeFleets("", func(fleetOp *opsv1alpha1.FleetOperation) bool {
			return goesOn(fleetOp) && !fleetOp.Spec.Suspend
		})),
	}
	w.dryRun.addFlag(cmd)
	w.output.addFlag(cmd)
	return s.takes(cmd, aFleetOperation(), func(ctx context.Context, name string) error {
		fleetOp, err := s.readUnfinishedFleet(ctx, name)
		if err != nil {
			return err
		}
		if fleetOp, err = s.patchFleet(ctx, &w, fleetOp, fleetPatch{Spec: fleetChange{Suspend: new(true)}}); err != nil {
			return err
		}
		if err := s.print(w.output, w.verb("paused"), fleetOp); err != nil || w.dryRun != "" {
			return err
		}
		s.errOut.Say(terminal.Plain, "What runs will finish, and nothing more starts. To go on: %s",
			s.place().ClusterCommand("fleet", "resume", name))
		return nil
	})
}

func (s *session) fleetResume() *cobra.Command {
	var w writeFlags
	var maxFailures int32
	cmd := &cobra.Command{
		Use:   "resume NAME [--max-failures N] [flags]",
		Short: "Go on after a pause or a halt",
		Example: `  kubectl vworkspace fleet resume nextcloud-upgrade-x7k2p --wait

  # Go on although two instances have failed. They are not tried again.
  kubectl vworkspace fleet resume nextcloud-upgrade-x7k2p --max-failures 2`,
		ValidArgsFunction: firstArgument(s.completeFleets("", func(fleetOp *opsv1alpha1.FleetOperation) bool {
			return goesOn(fleetOp) && (fleetOp.Spec.Suspend || fleetOp.Status.Phase == opsv1alpha1.FleetHalted)
		})),
	}
	cmd.Flags().Int32Var(&maxFailures, "max-failures", 0, "Allow `N` failed instances in all. A halted run needs as many as it has.")
	w.addFlags(cmd, "the run has ended or halted")
	return s.takes(cmd, aFleetOperation(), func(ctx context.Context, name string) error {
		if maxFailures < 0 {
			return usageError(cmd, errors.New("--max-failures can't be negative"))
		}
		fleetOp, err := s.readUnfinishedFleet(ctx, name)
		if err != nil {
			return err
		}
		change, wanted := fleetChange{Suspend: new(false)}, fleetOp.Spec
		if cmd.Flags().Changed("max-failures") {
			change.MaxFailures, wanted.MaxFailures = &maxFailures, &maxFailures
		}
		if failed := fleetOp.Status.Counts.Failed; fleetOp.Status.Phase == opsv1alpha1.FleetHalted && fleet.Halts(&wanted, failed) {
			stays := fmt.Sprintf("%s stays halted, since %s failed", name, view.Count(failed, "instance"))
			hint := "To go on all the same: " + view.ResumeAfterHalt(fleetOp, s.place())
			// A schedule's next tick begins a new run, so ending its pause is of use by itself.
			if endsPause := fleetOp.Spec.Suspend && fleetOp.Spec.Schedule != ""; !endsPause {
				return withHint(errors.New(stays), "%s", hint)
			}
			s.warn(stays + ", until its next run. " + hint)
		}
		if fleetOp, err = s.patchFleet(ctx, &w, fleetOp, fleetPatch{Spec: change}); err != nil {
			return err
		}
		return conclude(ctx, s, &w, "resumed", fleetOp, s.fleetEnding(name, opsv1alpha1.FleetSucceeded))
	})
}

func (s *session) fleetCancel() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:   "cancel NAME [flags]",
		Short: "Cancel the unfinished Operations, and end the schedule",
		Long: `Cancel the unfinished Operations, and end the schedule. It can't be taken back. Instances that
were upgraded stay so, and no backup is deleted.`,
		Example:           "  kubectl vworkspace fleet cancel nextcloud-upgrade-x7k2p --wait",
		ValidArgsFunction: firstArgument(s.completeFleets("", goesOn)),
	}
	w.addFlags(cmd, "it is Cancelled")
	return s.takes(cmd, aFleetOperation(), func(ctx context.Context, name string) error {
		fleetOp, err := s.readFleet(ctx, name)
		if err != nil {
			return err
		}
		if !fleet.IsCalledOff(fleetOp) {
			if err := whyOver(fleetOp); err != nil {
				return err
			}
			if fleetOp, err = s.patchFleet(ctx, &w, fleetOp, fleetPatch{Spec: fleetChange{Cancel: new(true)}}); err != nil {
				return err
			}
		}
		return conclude(ctx, s, &w, "asked to stop", fleetOp, s.fleetEnding(name, opsv1alpha1.FleetCancelled))
	})
}
