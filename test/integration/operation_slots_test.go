package integration

import (
	"fmt"
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// awaitStates waits until the namespace has so many Operations in each phase, with a Blocked reason in place of Pending.
func (o *opTarget) awaitStates(want map[string]int) []opsv1alpha1.Operation {
	o.t.Helper()
	var list opsv1alpha1.OperationList
	o.Eventually(o.t, func() error {
		harness.Must(o.t, o.Client.List(o.t.Context(), &list, client.InNamespace(o.instance.Namespace)))
		got := map[string]int{}
		for _, op := range list.Items {
			if reason := policy.BlockedReason(&op); reason != "" {
				got[reason]++
			} else {
				got[string(op.Status.Phase)]++
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the Operations are %v, want %v", got, want)
		}
		return nil
	})
	return list.Items
}

// All the Operations become free to start at one moment, as when a window opens.
func TestOperationsOfAFleetStartByItsSlots(t *testing.T) {
	t.Parallel()
	o := newOpTarget(t, opPlaceholder)
	for i := range 5 {
		instance := o.Instance(o.instance.Namespace, fmt.Sprint("other-", i))
		instance.Annotations = o.instance.Annotations
		opPlaceholder(instance)
		o.Create(t, instance)
		o.AwaitCondition(t, instance, "Ready", metav1.ConditionTrue, "")
	}
	fleetOp := &opsv1alpha1.FleetOperation{
		ObjectMeta: metav1.ObjectMeta{Name: o.instance.Namespace},
		Spec: opsv1alpha1.FleetOperationSpec{
			Selector: opsv1alpha1.FleetSelector{
				NamespaceSelector: &metav1.LabelSelector{
					MatchLabels: map[string]string{"kubernetes.io/metadata.name": o.instance.Namespace},
				},
			},
			Operation: opsv1alpha1.FleetWork{
				Type: opsv1alpha1.TypeRunCommand, Parameters: o.command("").Spec.Parameters,
				Approvals: &opsv1alpha1.Approvals{Required: new(true)},
			},
			MaxParallel: new(int32(2)),
		},
	}
	o.CreateForTest(t, fleetOp)
	ops := o.awaitStates(map[string]int{"AwaitingApproval": 6})

	o.patch(fleetOp, `{"spec":{"suspend":true}}`)
	approver := o.UserWithRoles(t, o.instance.Namespace, "approver", "vworkspace:approver")
	for _, op := range ops {
		approval := client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"approvals":{"decision":"Approved"}}}`))
		harness.Must(t, approver.Client.Patch(t.Context(), &op, approval))
	}
	o.awaitStates(map[string]int{"FleetPaused": 6})

	o.patch(fleetOp, `{"spec":{"suspend":false}}`)
	for _, op := range o.awaitStates(map[string]int{"Running": 2, "FleetBusy": 4}) {
		if op.Status.Phase == opsv1alpha1.PhaseRunning {
			o.patch(&op, `{"spec":{"cancel":true}}`)
		}
	}
	o.awaitStates(map[string]int{"Cancelled": 2, "Running": 2, "FleetBusy": 2})

	o.patch(fleetOp, `{"spec":{"maxParallel":3}}`)
	o.awaitStates(map[string]int{"Cancelled": 2, "Running": 3, "FleetBusy": 1})
}
