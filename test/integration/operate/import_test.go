package operate

import (
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestImportCreatesOnlyHistory(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	namespace := env.Namespace(t)
	env.Create(t, placeholder(namespace, "blog"))
	history := func(phase opsv1alpha1.OperationPhase) *opsv1alpha1.Operation {
		op := command(namespace, "old")
		op.Annotations = map[string]string{opsv1alpha1.ImportedAnnotation: "2026-01-02T03:04:05Z"}
		op.Status = opsv1alpha1.OperationStatus{Phase: phase, Admitted: &opsv1alpha1.Admitted{}, RequestedBy: &opsv1alpha1.Requester{Username: "someone"}}
		return op
	}

	owner := env.UserWithRules(t, namespace, "owner", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}})
	harness.WantText(t, fmt.Sprint(owner.Client.Create(t.Context(), history(opsv1alpha1.PhaseSucceeded))), "cannot import", "at the cluster scope")
	for _, phase := range []opsv1alpha1.OperationPhase{"", opsv1alpha1.PhasePending, opsv1alpha1.PhaseRunning} {
		harness.WantText(t, fmt.Sprint(env.Client.Create(t.Context(), history(phase))), "status.phase")
	}
	unmarked := history(opsv1alpha1.PhaseSucceeded)
	unmarked.Annotations = nil
	if harness.Must(t, env.Client.Create(t.Context(), unmarked, client.DryRunAll)); unmarked.Status.Phase != opsv1alpha1.PhasePending {
		t.Errorf("without the mark, it was born %s", unmarked.Status.Phase)
	}

	op := history(opsv1alpha1.PhaseSucceeded)
	env.Create(t, op)
	env.Await(t, op, func() error { return nil })
	if status := op.Status; status.Phase != opsv1alpha1.PhaseSucceeded || status.Admitted != nil || status.RequestedBy.Username == "someone" ||
		!op.CreationTimestamp.Equal(new(metav1.Unix(1767323045, 0))) {
		t.Errorf("created at %s, with %+v", op.CreationTimestamp, status)
	}
	harness.WantText(t, fmt.Sprint(env.Client.Patch(t.Context(), op, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"deletionPolicy":"Delete"}}`)))), "imported Operation")
	harness.Must(t, owner.Client.Delete(t.Context(), op))
	env.AwaitGone(t, op)
}
