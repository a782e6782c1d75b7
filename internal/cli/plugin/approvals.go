package plugin

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) approvals() *cobra.Command {
	var format output
	var where scope
	cmd := &cobra.Command{
		Use:   "approvals [-A] [flags]",
		Short: "List what waits for approval, and the command that approves it",
		Long: `List what waits for approval, and the command that approves it.

FleetOperations belong to no namespace, so they are listed with or without -A, if you may read them.`,
		Example: "  kubectl vworkspace approvals -A",
	}
	where.addFlag(cmd)
	format.addFlag(cmd)
	return s.takesNothing(cmd, func(ctx context.Context) error {
		pending := metav1.ListOptions{FieldSelector: "status.phase=" + string(opsv1alpha1.PhasePending)}
		ops, err := listIn(ctx, s, &where, operationLister(pending, func(op *opsv1alpha1.Operation) bool {
			return s.awaitsDecision(op) && !op.Spec.CancelRequested() && op.DeletionTimestamp == nil
		}))
		if err != nil {
			return err
		}
		view.SortOperations(ops)
		fleets, err := s.waitingFleets(ctx, ops)
		switch {
		case err != nil:
			return err
		case format != "":
			return s.printList(format, slices.Concat(asObjects(fleets), asObjects(policy.Pointers(ops))))
		case len(fleets)+len(ops) == 0:
			s.errOut.Say(terminal.Plain, "Nothing waits for approval %s.", where.where(s.namespace))
		default:
			page := s.out.NewPage()
			view.Approvals(page, fleets, ops, s.place(), s.clock.Now())
			s.out.Print(page)
		}
		return nil
	})
}

// waitingFleets returns the FleetOperations that wait for a decision themselves, or whose approval would free one of the Operations.
func (s *session) waitingFleets(ctx context.Context, waiting []opsv1alpha1.Operation) ([]*opsv1alpha1.FleetOperation, error) {
	list, err := s.fleetOperations().List(ctx, metav1.ListOptions{})
	// A tenant may not read them, and an earlier server has none.
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	hasWaiting := map[types.UID]bool{}
	for i := range waiting {
		hasWaiting[fleet.UIDOf(&waiting[i])] = true
	}
	delete(hasWaiting, "")
	return slices.DeleteFunc(policy.Pointers(list.Items), func(fleetOp *opsv1alpha1.FleetOperation) bool {
		waits := fleet.AwaitsApproval(fleetOp) || hasWaiting[fleetOp.UID]
		return !waits || whyNoFleetDecision(fleetOp) != nil
	}), nil
}
