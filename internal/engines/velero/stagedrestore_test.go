package velero

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// afterLoss returns a Restore of a claim that is lost, and was copied as files through a Pod. Its Deployment is still there.
func afterLoss(t *testing.T, pod string, more ...string) (*ct.World, *ct.Operation) {
	t.Helper()
	w := newWorld(t, append(more, data, web, webPod)...)
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Add(strings.Replace(copyThrough(pod, "data", "data", withFiles), "backup-name: b", "backup-name: "+nightly.ObjectName(), 1))
	w.Patch(withStatus(nightly, "phase: Completed"))
	nightly.Observe()
	w.Remove(data, webPod)
	return w, w.Operation("back", typeRestore, fromNightly)
}

// stageFiles takes a Restore as far as the Velero Restore of its objects, and returns the new volume's name.
func stageFiles(w *ct.World, back *ct.Operation) string {
	w.T.Helper()
	back.Begin()
	w.Want(until(w, "VeleroRestoreQueued", back.Observe), "Running/VeleroRestoreQueued")
	state, err := readStagedRestore(back.Run)
	w.Must(err)
	w.Add(helperIn(state.Area.Namespace, waitIs("terminated: {exitCode: 0}")), fillOf(stagingName(back.Run), "phase: Completed"))
	w.Patch(inVelero("Restore", stagingName(back.Run), "", "status: {phase: Completed}"))
	w.Want(until(w, "VeleroRestoreInProgress", back.Observe), inProgress)
	volumes, err := staging.Staged(w.T.Context(), back.Run)
	w.Must(err)
	return volumes["data"].Name
}

func TestRestoreStagesFilesAndThenRestoresObjects(t *testing.T) {
	w, back := afterLoss(t, "web-pod", fastClass)
	name := stageFiles(w, back)
	if claim, _ := modified[corev1.PersistentVolumeClaim](w, back.ObjectName(), claimsResource, restoredClaim("data", "")); claim.Spec.VolumeName != name ||
		claim.Annotations["own"] == "" {
		t.Errorf("the claim must come back as it was, on volume %s: %+v", name, claim)
	}
	if pod, _ := modified[corev1.Pod](w, back.ObjectName(), podsResource, awkwardPod); pod.Namespace == ct.Namespace ||
		len(pod.Spec.InitContainers) != 1 || pod.Spec.InitContainers[0].Name != "own-hook" {
		t.Errorf("Velero would fill the claim a second time through %+v", pod)
	}
	// No selector has matched the claim.
	w.Patch(withStatus(back, restoredAll))
	w.Want(until(w, "none", back.Observe), "Succeeded/VeleroRestoreSucceeded: data of 1 volume")
	var volume corev1.PersistentVolume
	w.Must(w.Client.Get(t.Context(), client.ObjectKey{Name: name}, &volume))
	if staging.IsStaged(&volume) || volume.Spec.ClaimRef.Namespace != ct.Namespace || volume.Spec.PersistentVolumeReclaimPolicy != "Delete" {
		t.Errorf("the volume is not the application's: %+v", volume)
	}
}

func TestOldPodComesBackOnlyWithItsWorkload(t *testing.T) {
	for _, isWorkloadLost := range []bool{false, true} {
		w, back := afterLoss(t, "web-pod", fastClass)
		if isWorkloadLost {
			w.Remove(web)
		}
		stageFiles(w, back)
		object, err := find[restoreObject](t.Context(), installed, w.Client, restoreKind, back.ObjectName())
		w.Must(err)
		selects := func(set labels.Set) bool {
			return slices.ContainsFunc(object.Spec.OrLabelSelectors, func(s metav1.LabelSelector) bool {
				selector, err := metav1.LabelSelectorAsSelector(&s)
				return err == nil && selector.Matches(set)
			})
		}
		for _, key := range []string{"pod-template-hash", "controller-revision-hash"} {
			if selects(labels.Set{"workload": "web", key: "1"}) != isWorkloadLost || !selects(labels.Set{"workload": "web"}) {
				t.Errorf("workload lost: %t, label %s: selectors = %v", isWorkloadLost, key, object.Spec.OrLabelSelectors)
			}
		}
	}
}

func TestStagedRestoreFailsOverAClaimThatCameFirst(t *testing.T) {
	w, back := afterLoss(t, "web-pod", fastClass)
	stageFiles(w, back)
	w.Add(data)
	w.Patch(withStatus(back, restoredAll))
	w.Want(back.Observe(), "Running/DiscardingVolumes: restored no data to data")
}

func TestRestoreStagesOnlyWhereItCanPlaceTheVolume(t *testing.T) {
	lazy := strings.Replace(fastClass, "provisioner:", "volumeBindingMode: WaitForFirstConsumer, provisioner:", 1)
	node := func(name string) string {
		return `{apiVersion: v1, kind: Node, metadata: {name: ` + name + `}, status: {conditions: [{type: Ready, status: "True"}]}}`
	}
	for name, test := range map[string]struct {
		pod     string
		objects []string
		want    string
	}{
		"the class is gone":                  {"web-pod", nil, "WorkloadExists"},
		"on the node that it had":            {"web-pod", []string{lazy, node("another"), node("far")}, "far"},
		"that node is gone":                  {"web-pod", []string{lazy, node("another")}, "WorkloadExists"},
		"that node and a Job's Pod are gone": {"job-pod", []string{lazy, node("another")}, "another"},
	} {
		t.Run(name, func(t *testing.T) {
			_, back := afterLoss(t, test.pod, test.objects...)
			back.Admit()
			result := back.Prepare()
			got := result.Reason
			if state, isStaged := result.Checkpoint.(*stagedRestore); isStaged {
				got = state.Area.Volumes[0].Node
			}
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestApplicationsPodThatCannotStartIsNamedAndGivenUp(t *testing.T) {
	w, back := afterLoss(t, "web-pod")
	w.Remove(web)
	if spec := created(w, back).Spec; !slices.Contains(spec.ExcludedResources, "priorityclasses.scheduling.k8s.io") {
		t.Errorf("Velero would restore the Pod's PriorityClass: %v", spec.ExcludedResources)
	}
	w.Patch(withStatus(back, "phase: InProgress"))
	w.Add(helperIn(ct.Namespace, `conditions: [{type: PodScheduled, status: "False", message: no partner}]`), fillOf(back.ObjectName(), "phase: New"))
	const cause = "Pod web-pod can't be scheduled: no partner"
	for _, wait := range []time.Duration{0, startPatience} {
		pass(w, wait)
		w.Want(back.Observe(), fmt.Sprintf("%s: %s", inProgress, cause))
		if isCancelled := onlyTransfer(w, back.ObjectName()).Spec.Cancel; isCancelled != (wait > 0) {
			t.Errorf("after %s, cancelled = %t", wait, isCancelled)
		}
	}
	w.Patch(withStatus(back, "phase: PartiallyFailed"))
	w.Want(back.Observe(), "Failed/VeleroRestorePartiallyFailed: "+cause)
}

// A controller that is upgraded in the middle of a Restore reads these.
func TestStoredCheckpointsAreRead(t *testing.T) {
	text, err := os.ReadFile("testdata/checkpoints.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		operation := &opsv1alpha1.Operation{Status: opsv1alpha1.OperationStatus{Checkpoint: &runtime.RawExtension{Raw: []byte(line)}}}
		run := engines.Run{Operation: operation}
		var read engines.Checkpoint = &stagePlan{}
		if run.Checkpoint(read) != nil {
			state, err := readStagedRestore(run)
			isAt := func(step steps.Step) bool { return step.Name == state.Step }
			if state == nil || err != nil || !slices.ContainsFunc(restore{}.runner(run, state).Procedure, isAt) {
				t.Fatalf("%s can't be resumed: %v", line, err)
			}
			read = state
		}
		again, err := engines.EncodeCheckpoint(read)
		if err != nil || string(again.Raw) != strings.TrimSpace(line) {
			t.Errorf("%s is read as %s (%v)", line, again.Raw, err)
		}
	}
}
