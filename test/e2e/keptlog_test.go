//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func (p podTenant) awaitLog(op *opsv1alpha1.Operation, want string) {
	p.t.Helper()
	p.Eventually(p.t, func() error {
		got, err := p.logRequest(p.User, op, nil).DoRaw(p.t.Context())
		if err == nil && string(got) != want {
			err = fmt.Errorf("the log has %d bytes, and begins with %.80q", len(got), got)
		}
		return err
	})
}

func (p podTenant) awaitNoPod(op *opsv1alpha1.Operation) {
	p.t.Helper()
	p.Eventually(p.t, func() error {
		var pods corev1.PodList
		err := p.Client.List(p.t.Context(), &pods, client.InNamespace(p.namespace), client.MatchingLabels{opsv1alpha1.OperationLabel: string(op.UID)})
		if err == nil && len(pods.Items) > 0 {
			err = fmt.Errorf("there is still Pod %s", pods.Items[0].Name)
		}
		return err
	})
}

func TestFinishedCommandHoldsNoClaimAndKeepsItsLog(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	claim := p.Claim(p.namespace, "data")
	p.Create(t, claim)
	// containerd can drop output that comes in a burst just before the exit, so the command waits until its log is whole.
	op := p.submit(p.command("seq 100000 149999; until [ -e /data/done ]; do sleep 1; done", "mounts: [{pvc: data, path: /data}]"))
	var lines strings.Builder
	for i := range 50000 {
		fmt.Fprintln(&lines, 100000+i)
	}
	whole := lines.String()
	p.wantCondition(op, "Running", "JobRunning", "")
	p.awaitLog(op, whole)
	p.Kubectl(t, "exec", "--namespace", p.namespace, "job/"+p.job(op).Name, "--", "sh", "-c", "(sleep 1; touch /data/done) >/dev/null 2>&1 &")
	p.wantEnd(op, "Succeeded", "JobSucceeded", "")

	harness.Must(t, p.Client.Delete(t.Context(), claim))
	p.AwaitGone(t, claim)
	p.awaitNoPod(op)
	p.awaitLog(op, whole[len(whole)-keptlog.MaxBytes:])

	var kept corev1.SecretList
	harness.Must(t, p.Client.List(t.Context(), &kept, client.InNamespace(cluster.SystemNamespace), client.MatchingLabels{keptlog.Label: string(op.UID)}))
	if len(kept.Items) != 1 {
		t.Fatalf("%d Secrets keep the log", len(kept.Items))
	}
	harness.Must(t, p.Client.Delete(t.Context(), op))
	p.AwaitGone(t, &kept.Items[0])
}

func TestJobPastItsDeadlineKeepsItsLog(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	op := p.submit(p.command(`trap 'echo last; exit 1' TERM; echo first; sleep 3600 & wait`, "timeoutSeconds: 30"))
	p.wantEnd(op, "Failed", "DeadlineExceeded", "")
	p.awaitNoPod(op)
	p.awaitLog(op, "first\nlast\n")
}
