package history

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestTheFinalizerStays(t *testing.T) {
	const (
		finished = `{status: {phase: Failed, finishedAt: "2026-05-01T10:00:00Z"}}`
		refused  = "403 HistoryKept metadata.finalizers|"
	)
	for name, c := range map[string]struct {
		status, caller, history string
		age                     time.Duration
		isNamespaceGoing        bool
		want, wantOfDeletion    string
	}{
		"too soon":         {finished, "ann", "keepAtLeast: 1h", 59 * time.Minute, false, refused + "until 2026-05-01T11:00:00Z", "warned|waits"},
		"while it runs":    {"{}", "ann", "keepAtLeast: 1h", 0, false, refused + "for 1h after it has finished", "warned|waits"},
		"in time":          {finished, "ann", "keepAtLeast: 1h", time.Hour, false, "admitted", "admitted"},
		"without a bound":  {"{}", "ann", "keepAtMost: 1h", 0, false, "admitted", "admitted"},
		"the controller":   {finished, "controller", "keepAtLeast: 1h", 0, false, "admitted", "warned"},
		"with a namespace": {finished, "ann", "keepAtLeast: 1h", 0, true, "admitted", "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(nil)
			world.Add(admissiontest.Parse[opsv1alpha1.Cluster](t, "{spec: {namespacePolicies: [{name: p, history: {"+c.history+"}}]}}"))
			if c.isNamespaceGoing {
				world.StoredNamespace().DeletionTimestamp = new(metav1.Now())
			}
			now := time.Date(2026, 5, 1, 10, 0, 0, 0, time.UTC).Add(c.age)
			plugin := Plugin(world.Reader(), world.Checker(), clocktesting.NewFakePassiveClock(now))
			op := admissiontest.Parse[opsv1alpha1.Operation](t, "{metadata: {name: a, namespace: team}}", c.status)
			old := op.DeepCopy()
			old.Finalizers = []string{opsv1alpha1.Finalizer}
			admissiontest.Want(t, admissiontest.Write{Caller: c.caller, Object: op, Old: old}.Send(t.Context(), plugin), c.want)
			admissiontest.Want(t, admissiontest.Write{Caller: c.caller, Object: old, Old: old}.Send(t.Context(), plugin), "admitted")
			admissiontest.Want(t, admissiontest.Write{Caller: c.caller, Old: old}.Send(t.Context(), plugin), c.wantOfDeletion)
		})
	}
}
