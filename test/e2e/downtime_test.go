//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const (
	awkwardClaim    = "blog-data"
	awkwardWebLabel = "app.kubernetes.io/component=web"
	// benchFileSize is that of each file. They are random, so nothing is compressed or stored only once.
	benchFileSize = 1 << 20
)

// TestDowntime is a benchmark: it prints how long an application has no ready Pod, and judges only the restored data.
// It is no Benchmark function, because each case must run exactly once, and in this order.
func TestDowntime(t *testing.T) {
	sizes := strings.Fields(os.Getenv("TEST_DOWNTIME_SIZES"))
	if len(sizes) == 0 {
		t.Skip("it is a benchmark; run make bench-downtime")
	}
	if tree := os.Getenv(treeVariable); tree != "" {
		harness.Must(t, harness.Shared(t).ApplyPath(t.Context(), filepath.Join(tree, "artifacts", "rbac")))
	}
	var report strings.Builder
	table := tabwriter.NewWriter(&report, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "DATA\tCASE\tDOWN\tIN ALL")
	for _, size := range sizes {
		t.Run(size, func(t *testing.T) {
			quantity, err := resource.ParseQuantity(size)
			harness.Must(t, err)
			b := newDowntimeBench(t, quantity.Value())
			measure := func(name string, work func()) {
				down, total := b.timeOutage(work)
				_, _ = fmt.Fprintf(table, "%s\t%s\t%.1f s\t%.1f s\n", size, name, down.Seconds(), total.Seconds())
				b.wantData()
			}
			measure("restart", func() { b.patch("{values: {inline: {rollout: again}}}") })
			byFiles := b.backUp(opsv1alpha1.EngineVelero, "defaultVolumesToFsBackup: true")
			bySnapshot := b.backUp(opsv1alpha1.EngineSnapshot, "")
			measure("in place, Velero file system", b.restoreInPlace(byFiles))
			measure("in place, snapshot", b.restoreInPlace(bySnapshot))
			measure("by hand, Velero file system", b.restoreByHand(byFiles))
		})
	}
	harness.Must(t, table.Flush())
	t.Log("\n" + report.String())
}

// downtimeBench is chart awkward with its defaults, and data on its one claim.
type downtimeBench struct {
	awkwardTenant
	data fileTree
}

func newDowntimeBench(t *testing.T, size int64) downtimeBench {
	b := downtimeBench{awkwardTenant: newAwkwardTenant(t)}
	b.create(fmt.Sprintf(`{fsGroup: false, claims: {size: "%d"}}`, 2*size))
	b.kubectl("annotate", "applicationinstance/blog",
		"ops.vworkspace.io/backup=velero,snapshot", "ops.vworkspace.io/restore=velero,snapshot")
	b.awaitReady()
	harness.Must(t, os.Mkdir(b.dataFolder(), 0o755))
	folder, content := b.dataFolder(), make([]byte, benchFileSize)
	for i := range max(size/benchFileSize, 1) {
		_, _ = rand.Read(content) // It never fails.
		harness.Must(t, os.WriteFile(filepath.Join(folder, strconv.FormatInt(i, 10)), content, 0o644))
	}
	b.data = readFileTree(t, folder)
	return b
}

func (b downtimeBench) dataFolder() string {
	return filepath.Join(b.directoryOf(awkwardClaim), "files")
}

// awaitReady asks nothing of the status that the first release lacks.
func (b downtimeBench) awaitReady() {
	b.AwaitCondition(b.t, b.blog(), appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
}

func (b downtimeBench) backUp(engine opsv1alpha1.OperationEngine, parameters string) *opsv1alpha1.Operation {
	b.awaitReady()
	b.engine = engine
	return b.ends(b.backup(string(engine), parameters), backupSucceeds[engine])
}

// damage leaves a difference that only a restore takes away.
func (b downtimeBench) damage() {
	harness.Must(b.t, os.Remove(filepath.Join(b.dataFolder(), "0")))
}

func (b downtimeBench) wantData() {
	if !maps.Equal(readFileTree(b.t, b.dataFolder()), b.data) {
		b.t.Fatal("the claim does not hold the data that was written")
	}
}

func (b downtimeBench) restoreInPlace(backup *opsv1alpha1.Operation) func() {
	b.damage()
	b.engine = backup.Spec.Engine
	return func() { b.ends(b.inPlace("fromOperation: "+backup.Name), "Succeeded/RestoredInPlace") }
}

// restoreByHand takes the shortest way in which Velero alone fills the claim. It is not held up by waits that it could avoid.
func (b downtimeBench) restoreByHand(backup *opsv1alpha1.Operation) func() {
	b.damage()
	b.suspend(true)
	b.AwaitCondition(b.t, b.blog(), "Suspended", metav1.ConditionTrue, "")
	b.Kubectl(b.t, "patch", "pv", b.volumesOf(awkwardClaim)[0], `--patch={"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	return func() {
		b.kubectl("delete", awkwardWeb, "persistentvolumeclaim/"+awkwardClaim)
		harness.Must(b.t, b.Apply(b.t.Context(), fmt.Sprintf(`
apiVersion: velero.io/v1
kind: Restore
metadata: {name: %s, namespace: velero}
spec:
  backupName: %s
  includedResources: [deployments, replicasets, pods, persistentvolumeclaims, persistentvolumes]`,
			b.namespace, backup.Status.Outputs["backupName"])))
	}
}

// timeOutage begins some work, and returns once that has returned and the application has been down and is back.
func (b downtimeBench) timeOutage(work func()) (down, total time.Duration) {
	pods := b.Kube.CoreV1().Pods(b.namespace)
	before, err := pods.List(b.t.Context(), metav1.ListOptions{LabelSelector: awkwardWebLabel})
	harness.Must(b.t, err)
	changes, err := pods.Watch(b.t.Context(), metav1.ListOptions{LabelSelector: awkwardWebLabel, ResourceVersion: before.ResourceVersion})
	harness.Must(b.t, err)
	defer changes.Stop()
	// Each value is the downtime so far, at a moment when the application has come back.
	recoveries := make(chan time.Duration, 100)
	go func() {
		defer close(recoveries)
		countDowntime(before.Items, changes.ResultChan(), recoveries)
	}()

	start := time.Now()
	work()
	select {
	case down = <-recoveries:
	case <-time.After(10 * time.Minute):
	}
	if down == 0 {
		b.t.Fatal("the application was never down, or never came back")
	}
	total = time.Since(start)
	changes.Stop()
	for later := range recoveries {
		down = later
	}
	return down, total
}

func countDowntime(before []corev1.Pod, changes <-chan watch.Event, recoveries chan<- time.Duration) {
	ready := sets.New[string]()
	for _, pod := range before {
		if isServing(&pod) {
			ready.Insert(pod.Name)
		}
	}
	var down time.Duration
	downSince := time.Now()
	for change := range changes {
		pod, isPod := change.Object.(*corev1.Pod)
		if !isPod {
			return
		}
		wasUp := ready.Len() > 0
		if ready.Delete(pod.Name); change.Type != watch.Deleted && isServing(pod) {
			ready.Insert(pod.Name)
		}
		if isUp := ready.Len() > 0; wasUp && !isUp {
			downSince = time.Now()
		} else if !wasUp && isUp {
			down += time.Since(downSince)
			recoveries <- down
		}
	}
}

// isServing is true of a Pod that a Service would send requests to.
func isServing(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
