package plugin

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsclient "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned/typed/ops/v1alpha1"
)

func (s *session) fleet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet COMMAND",
		Short: "Upgrade or back up the instances of all namespaces as one",
		Long: `Upgrade or back up the instances of all namespaces as one.

Each command works on a FleetOperation, which belongs to no namespace. To write one, you need the
rights of its Operations in all namespaces.`,
		Example: `  kubectl vworkspace fleet upgrade --catalog-id nextcloud --to 6.6.3
  kubectl vworkspace fleet backup --schedule "0 2 * * *" --keep-daily 7 --keep-monthly 12
  kubectl vworkspace fleet status`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return suggestCommand(cmd, fmt.Errorf("unknown command %q for %q", args[0], cmd.CommandPath()))
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(s.fleetUpgrade(), s.fleetBackup(), s.fleetStatus(), s.fleetPause(), s.fleetResume(), s.fleetCancel())
	for _, command := range cmd.Commands() {
		command.DisableFlagsInUseLine = true
		command.Flags().SortFlags = false
	}
	return cmd
}

func (s *session) fleetOperations() opsclient.FleetOperationInterface {
	return s.client.OpsV1alpha1().FleetOperations()
}

// errNoFleet explains the 404 of a server that lacks the kind.
var errNoFleet = errors.New("this cluster doesn't serve FleetOperations; its vWorkspace API is missing, or older than this plugin")

// explainFleet rewords the errors whose usual explanation would be wrong for a FleetOperation.
func (s *session) explainFleet(err error) error {
	switch {
	case follow.IsGone(err):
		return withHint(errors.New(err.Error()), "To list them: %s", s.place().ClusterCommand("fleet", "status"))
	case apierrors.IsNotFound(err):
		return withHint(errNoFleet, "To find the cause: %s", s.place().Check())
	}
	return err
}

func (s *session) readFleet(ctx context.Context, name string) (*opsv1alpha1.FleetOperation, error) {
	fleetOp, err := s.fleetOperations().Get(ctx, name, metav1.GetOptions{})
	return fleetOp, s.explainFleet(err)
}

func (s *session) fleetStatus() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:   "status [NAME] [flags]",
		Short: "List the FleetOperations, or show how one is going",
		Example: `  kubectl vworkspace fleet status

  # Follow a roll-out again, after Ctrl-C
  kubectl vworkspace fleet status nextcloud-upgrade-x7k2p --wait`,
		ValidArgsFunction: firstArgument(s.completeFleets("", func(*opsv1alpha1.FleetOperation) bool { return true })),
	}
	w.addWaitFlags(cmd, "the run has ended or halted")
	w.output.addFlag(cmd)
	return s.mayTake(cmd, aFleetOperation(), func(ctx context.Context, name string) error {
		switch {
		case name == "" && w.wait:
			return usageError(cmd, errors.New("--wait follows one FleetOperation; give its name"))
		case name == "":
			return s.listFleets(ctx, w.output)
		}
		fleetOp, err := s.readFleet(ctx, name)
		switch {
		case err != nil:
			return err
		case w.wait:
			return pursue(ctx, s, &w, "", fleetOp, s.fleetEnding(name, opsv1alpha1.FleetSucceeded))
		case w.output != "":
			return s.print(w.output, "", fleetOp)
		}
		page := s.out.NewPage()
		view.FleetStatus(page, fleetOp, s.place(), s.clock.Now())
		s.out.Print(page)
		return nil
	})
}

func (s *session) listFleets(ctx context.Context, format output) error {
	list, err := s.fleetOperations().List(ctx, metav1.ListOptions{})
	switch {
	case err != nil:
		return s.explainFleet(err)
	case format != "":
		return s.printList(format, asObjects(policy.Pointers(list.Items)))
	case len(list.Items) == 0:
		s.errOut.Say(terminal.Plain, "There are no FleetOperations. See: kubectl vworkspace fleet --help")
	default:
		page := s.out.NewPage()
		view.Fleets(page, policy.Pointers(list.Items), s.place(), s.clock.Now())
		s.out.Print(page)
	}
	return nil
}

// completeFleets offers the FleetOperations that fit, each after a prefix.
func (s *session) completeFleets(prefix string, fits func(*opsv1alpha1.FleetOperation) bool) cobra.CompletionFunc {
	return s.offer(func(ctx context.Context) ([]string, error) {
		list, err := s.fleetOperations().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, fleetOp := range policy.Pointers(list.Items) {
			if fits(fleetOp) {
				names = append(names, prefix+fleetOp.Name+"\t"+view.FleetWork(fleetOp)+", "+view.FleetState(fleetOp).Word)
			}
		}
		return names, nil
	})
}
