//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func awaitsTurn(op opsv1alpha1.Operation) bool {
	return policy.BlockedReason(&op) == opsv1alpha1.ReasonEngineBusy
}

// newsOfTheLine describes all tenants' work at Velero, if one of some Operations waits for its turn there.
func (d dataTenant) newsOfTheLine(ops []opsv1alpha1.Operation) (news []string) {
	d.t.Helper()
	if !slices.ContainsFunc(ops, awaitsTurn) {
		return nil
	}
	var all opsv1alpha1.OperationList
	harness.Must(d.t, d.Client.List(d.t.Context(), &all, client.MatchingFields{"spec.engine": string(opsv1alpha1.EngineVelero)}))
	for _, op := range all.Items {
		news = append(news, string(op.UID)+string(op.Status.Phase))
	}
	return news
}

// awaitStart waits until a Backup has got its turn. Patience begins anew whenever the line moves.
func (d dataTenant) awaitStart(backup *opsv1alpha1.Operation) {
	d.t.Helper()
	for seen := sets.New[string](); backup.Status.StartedAt == nil; {
		d.Await(d.t, backup, func() error {
			before := seen.Len()
			if seen.Insert(d.newsOfTheLine([]opsv1alpha1.Operation{*backup})...); backup.Status.StartedAt == nil && seen.Len() == before {
				return fmt.Errorf("it is %s", backup.Status.Phase)
			}
			return nil
		})
	}
}

func TestVeleroServesATenantBesideAFlood(t *testing.T) {
	t.Parallel()
	flood, quiet := newDataTenant(t, opsv1alpha1.EngineVelero), newDataTenant(t, opsv1alpha1.EngineVelero)
	flood.placeholder()
	quiet.placeholder()
	var last *opsv1alpha1.Operation
	for i := range 40 {
		last = flood.backup(fmt.Sprint("flood-", i), "")
	}
	defer flood.kubectl("delete", "operations", "--field-selector=status.phase=Pending", "--wait=false")
	flood.AwaitCondition(t, last, opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, opsv1alpha1.ReasonEngineBusy)

	backup := quiet.ends(quiet.backup("mine", ""), veleroBackedUp)

	var all opsv1alpha1.OperationList
	harness.Must(t, flood.Client.List(t.Context(), &all, client.InNamespace(flood.namespace)))
	var passed, running, waiting int
	for _, op := range all.Items {
		if backup.CreationTimestamp.Before(op.Status.StartedAt) && op.Status.StartedAt.Before(backup.Status.StartedAt) {
			passed++
		}
		if op.Status.Phase == opsv1alpha1.PhaseRunning {
			running++
		}
		if awaitsTurn(op) {
			waiting++
		}
	}
	t.Logf("the Backup waited %s and took %s; %d of the flood still wait", backup.Status.StartedAt.Sub(backup.CreationTimestamp.Time),
		backup.Status.FinishedAt.Sub(backup.Status.StartedAt.Time), waiting)
	if passed > 1 || running > 1 || waiting == 0 {
		t.Errorf("of the flood, %d started while the Backup waited, %d run and %d wait", passed, running, waiting)
	}
	// The flood is served too.
	flood.ends(flood.named("flood-2", opsv1alpha1.TypeBackup, ""), veleroBackedUp)
}
