package view

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Approvals adds one line for each FleetOperation and Operation that waits, which ends with the command that approves it.
func Approvals(page *terminal.Page, fleets []*opsv1alpha1.FleetOperation, ops []opsv1alpha1.Operation, place Place, now time.Time) {
	rows := []terminal.Row{terminal.Header("NAMESPACE", "REQUESTED BY", "AGE", "WORK", "TO APPROVE")}
	for _, fleetOp := range fleets {
		work := FleetWork(fleetOp)
		if fleetOp.Spec.Schedule != "" {
			work += ", on a schedule"
		}
		if fleetOp.Spec.IgnoreWindows {
			work += ", outside windows"
		}
		by := cmp.Or(ptr.Deref(fleetOp.Status.RequestedBy, opsv1alpha1.Requester{}).Username, none)
		rows = append(rows, terminal.Row{
			{Text: "(fleet)"}, {Text: by}, {Text: since(fleetOp.CreationTimestamp, now)}, {Text: work},
			{Text: ApproveFleet(fleetOp, place)},
		})
	}
	for i := range ops {
		op := &ops[i]
		admitted := ptr.Deref(op.Status.Admitted, opsv1alpha1.Admitted{})
		work := describeWork(op.Spec.Type, op.Spec.TargetRef.Name, cmp.Or(admitted.Parameters, op.Spec.Parameters))
		if admitted.Fleet != nil {
			work += ", for fleetop/" + admitted.Fleet.Name
		}
		place.Namespace = op.Namespace
		rows = append(rows, terminal.Row{
			{Text: op.Namespace}, {Text: requester(op)}, {Text: since(op.CreationTimestamp, now)}, {Text: work},
			{Text: place.Command("approve", op.Name)},
		})
	}
	page.Columns(rows...)
}
