//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

const roundsVariable = "TEST_CONSISTENCY_ROUNDS"

// ledgerHooks pause the writer between two documents. PostgreSQL goes on running, and recovers from its snapshot as from a power cut.
const ledgerHooks = `
beforeBackup:
  - {name: pause, podSelector: {matchLabels: {part: writer}},
     command: [sh, -ec, "touch /tmp/pause; while [ -e /tmp/ready ]; do sleep 0.1; done"]}
afterBackup:
  - {name: resume, podSelector: {matchLabels: {part: writer}},
     command: [sh, -ec, "rm -f /tmp/pause; until [ -e /tmp/ready ]; do sleep 0.1; done"]}
afterRestore:
  - {name: note, podSelector: {matchLabels: {part: writer}}, command: [cp, /tmp/found, /tmp/restored]}`

// quiescing has the parameters that give each consistency.
var quiescing = map[opsv1alpha1.Consistency]string{
	opsv1alpha1.ConsistencyCrash:   "quiesce: {enabled: false}",
	opsv1alpha1.ConsistencyHooks:   "quiesce: {mode: Hooks}",
	opsv1alpha1.ConsistencyStopped: "quiesce: {mode: Stop}",
}

// ledger is chart ledger as instance blog.
type ledger struct {
	dataTenant
	image string
}

func loadPostgres(t *testing.T) string {
	image, err := node.PostgresImage(t.Context())
	if errors.Is(err, node.ErrNoPostgres) && os.Getenv(roundsVariable) == "" {
		t.Skip(err)
	}
	harness.Must(t, err)
	harness.Shared(t).LoadImage(t, image)
	return image.Name
}

func newLedger(t *testing.T, image string) ledger {
	l := ledger{newDataTenant(t, opsv1alpha1.EngineSnapshot), image}
	url := l.ChartRegistry() + "/" + l.namespace
	l.Helm(t, "push", "--plain-http", string(l.Chart(t, "ledger", "1.0.0")), url)
	l.addHooks("ledger", ledgerHooks)
	instance := l.Instance(l.namespace, "blog")
	instance.Annotations = l.capabilities()
	instance.Spec.AppRef.CatalogID, instance.Spec.Chart.Name, instance.Spec.Chart.URL = "ledger", "ledger", url
	instance.Spec.Values.Inline = podruntest.Raw(t, fmt.Sprintf("{image: %q}", image))
	l.Create(t, instance)
	l.AwaitCondition(t, instance, "Ready", metav1.ConditionTrue, "")
	return l
}

// backUp backs up a ledger that is being written to, and returns a document that was in the database before.
func (l ledger) backUp(want opsv1alpha1.Consistency) (backup *opsv1alpha1.Operation, earlier int) {
	l.t.Helper()
	const awaitProgress = `newest() { psql -h /tmp -d postgres -Atc 'SELECT coalesce(max(id), 0) FROM documents'; }
first=$(newest); sleep 0.3; [ "$(newest)" != "$first" ]; newest`
	earlier, err := strconv.Atoi(strings.TrimSpace(l.exec(blogDB, awaitProgress)))
	harness.Must(l.t, err)
	backup = l.ends(l.backup("", quiescing[want]), "Succeeded/VolumeSnapshotReady")
	l.wantConsistency(backup, want)
	return backup, earlier
}

// holds reads a verdict of the chart's scripts. Data from before a document that was written is no restore at all.
func (l ledger) holds(verdict string, earlier int) bool {
	l.t.Helper()
	var word string
	var document int
	if _, err := fmt.Sscanf(verdict, "%s at %d", &word, &document); err != nil || document < earlier {
		l.t.Fatalf("the verdict is %q, and document %d was written before the backup", verdict, earlier)
	}
	return word == "holds"
}

// checkBeside restores both volumes under other names, and has PostgreSQL run on them in a Pod of its own.
func (l ledger) checkBeside(backup *opsv1alpha1.Operation) (verdict string) {
	l.t.Helper()
	pod := l.ShellPod(l.namespace, "", "sh -e /scripts/check.sh")
	pod.Spec.SecurityContext.RunAsUser, pod.Spec.SecurityContext.FSGroup = new(int64(65534)), nil
	container := &pod.Spec.Containers[0]
	container.Image = l.image
	mount := func(name string, source corev1.VolumeSource) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
	scripts := corev1.LocalObjectReference{Name: "blog-scripts"}
	mount("scripts", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: scripts}})
	for folder, claim := range map[string]string{"database": blogDBClaim, "files": blogWebClaim} {
		name, snapshot := backup.Name+"-"+folder, engines.Run{Operation: backup}.ObjectName(claim)
		l.AwaitCondition(l.t, l.restore(fmt.Sprintf("volumeSnapshotName: %s, pvc: %s", snapshot, name)), "Succeeded", metav1.ConditionTrue, "")
		mount(folder, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
		defer func() { harness.Must(l.t, l.Client.Delete(l.t.Context(), l.Claim(l.namespace, name))) }()
	}
	return l.RunPod(l.t, pod)
}

func TestPostgresAndItsFilesAgreeAfterARestoreInPlace(t *testing.T) {
	t.Parallel()
	l := newLedger(t, loadPostgres(t))
	for _, consistency := range []opsv1alpha1.Consistency{opsv1alpha1.ConsistencyHooks, opsv1alpha1.ConsistencyStopped} {
		backup, earlier := l.backUp(consistency)
		l.ends(l.restore("inPlace: true, restorePoint: "+backup.Status.Outputs["restorePoint"]), "Succeeded/RestoredInPlace")
		if verdict := l.exec(blogWeb, "cat /tmp/restored"); !l.holds(verdict, earlier) {
			t.Errorf("%s: the invariant is %s", consistency, verdict)
		}
	}
}

// TestConsistency is make e2e-consistency.
func TestConsistency(t *testing.T) {
	if os.Getenv(roundsVariable) == "" {
		t.Skip("make e2e-consistency runs this")
	}
	rounds, err := strconv.Atoi(os.Getenv(roundsVariable))
	if err != nil || rounds < 1 {
		t.Fatalf("%s must be a number of rounds", roundsVariable)
	}
	image := loadPostgres(t)
	for consistency := range quiescing {
		t.Run(string(consistency), func(t *testing.T) {
			t.Parallel()
			l, held := newLedger(t, image), 0
			for round := range rounds {
				backup, earlier := l.backUp(consistency)
				verdict := l.checkBeside(backup)
				t.Logf("round %d: %s", round+1, strings.TrimSpace(verdict))
				if l.holds(verdict, earlier) {
					held++
				}
			}
			t.Logf("%s: the invariant held in %d of %d restores", consistency, held, rounds)
			if mustHold := consistency != opsv1alpha1.ConsistencyCrash; mustHold != (held == rounds) {
				t.Error("it must hold in all with a pause, and break in some without one")
			}
		})
	}
}
