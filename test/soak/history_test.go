//go:build e2e

package soak

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// nodeKeys are those that the witness reads where there is a node. The Jobs there are Helm's and the engines', so the referee gets none.
var nodeKeys = []string{
	instanceKeys, operationKeys, releaseKeys, configMapKeys,
	allKeys + "namespaces/", allKeys + "persistentvolumes/", allKeys + "persistentvolumeclaims/",
	allKeys + "deployments/", allKeys + "statefulsets/", allKeys + "pods/", allKeys + "events/",
	allKeys + snapshotv1.GroupName + "/volumesnapshotcontents/",
}

const (
	faultMark    = "FAULT"
	excerptLines = 120
)

// history is one log of the faults, the tenants' reads, the controllers' writes and each change in the store.
// It explains a broken promise without a second run.
type history struct {
	mu   sync.Mutex
	file *os.File
	// states holds what was last written of each object.
	states          map[types.UID]string
	veleroSnapshots sets.Set[string]
}

func openHistory(t *testing.T, env *harness.Env) *history {
	t.Helper()
	file, err := os.Create(env.Path("logs", "history.log"))
	harness.Must(t, err)
	env.OnStop(func() { _ = file.Close() })
	return &history{file: file, states: map[types.UID]string{}, veleroSnapshots: sets.New[string]()}
}

func (h *history) note(format string, args ...any) {
	line := strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", " ")
	_, _ = fmt.Fprintln(h.file, time.Now().Format("15:04:05.000"), line) // It fails only once the cluster has stopped.
}

// write notes which controller wrote what, since two may lead at once.
func (h *history) write(client string, response *http.Response) {
	request := response.Request
	isNoise := strings.Contains(request.URL.Path, "/leases") || strings.Contains(request.URL.Path, "/events")
	if client != tenantsRoute && !isNoise {
		h.note("%s: %s %s: %d", client, request.Method, request.URL.Path, response.StatusCode)
	}
}

func (h *history) change(changed runtime.Object, gone bool) {
	object, state := changed.(client.Object), stateOf(changed)
	switch {
	case state == "":
		return
	case gone:
		state = "gone; it was " + state
	case object.GetDeletionTimestamp() != nil:
		state = fmt.Sprintf("being deleted, held by %v; %s", object.GetFinalizers(), state)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if content, ok := object.(*snapshotv1.VolumeSnapshotContent); ok && strings.HasPrefix(content.Spec.VolumeSnapshotRef.Name, "velero-") {
		h.veleroSnapshots.Insert(handleOf(content))
	}
	if h.states[object.GetUID()] != state {
		h.states[object.GetUID()] = state
		_, kind, _ := strings.Cut(fmt.Sprintf("%T", object), ".")
		h.note("%s %s: %s", kind, strings.TrimPrefix(client.ObjectKeyFromObject(object).String(), "/"), state)
	}
}

func (h *history) snapshotsByVelero() sets.Set[string] {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.veleroSnapshots.Clone()
}

// stateOf returns what matters of an object, or nothing for one that doesn't.
func stateOf(object runtime.Object) string {
	switch o := object.(type) {
	case *opsv1alpha1.Operation:
		return fmt.Sprintf("%s %s, cancel %t, %s; %s", o.Spec.Type, o.UID, ptr.Deref(o.Spec.Cancel, false), stepOf(o), outcomeOf(o))
	case *appsv1alpha1.ApplicationInstance:
		return conditionText(o.Status.Conditions, appsv1alpha1.ConditionReady)
	case *helmv2.HelmRelease:
		return fmt.Sprintf("suspend %t, %s", o.Spec.Suspend, conditionText(o.Status.Conditions, "Ready"))
	case *corev1.Namespace:
		return string(o.Status.Phase)
	case *corev1.PersistentVolumeClaim:
		return fmt.Sprintf("%s, volume %q", o.Status.Phase, o.Spec.VolumeName)
	case *corev1.PersistentVolume:
		claim := ptr.Deref(o.Spec.ClaimRef, corev1.ObjectReference{})
		return fmt.Sprintf("%s, %s, claim %s/%s %.8s, labels %v",
			o.Status.Phase, o.Spec.PersistentVolumeReclaimPolicy, claim.Namespace, claim.Name, claim.UID, o.Labels)
	case *snapshotv1.VolumeSnapshotContent:
		snapshot := o.Spec.VolumeSnapshotRef
		return fmt.Sprintf("%s, handle %q, for %s/%s", o.Spec.DeletionPolicy, handleOf(o), snapshot.Namespace, snapshot.Name)
	case *appsv1.Deployment:
		return fmt.Sprintf("%d of %d ready", o.Status.ReadyReplicas, *o.Spec.Replicas)
	case *appsv1.StatefulSet:
		return fmt.Sprintf("%d of %d ready", o.Status.ReadyReplicas, *o.Spec.Replicas)
	case *corev1.Pod:
		return string(o.Status.Phase)
	case *corev1.Event:
		if o.Type == corev1.EventTypeWarning {
			return o.Reason + ": " + o.Message
		}
	}
	return ""
}

// outcomeOf returns the condition that explains an Operation's phase.
func outcomeOf(op *opsv1alpha1.Operation) string {
	if op.Status.Phase == opsv1alpha1.PhasePending {
		return conditionText(op.Status.Conditions, opsv1alpha1.ConditionBlocked)
	}
	return conditionText(op.Status.Conditions, string(op.Status.Phase))
}

// excerpt returns the last lines that mention a text, and the faults among them.
func (h *history) excerpt(text string) string {
	content, err := os.ReadFile(h.file.Name())
	if err != nil {
		return err.Error()
	}
	lines := slices.Collect(strings.Lines(string(content)))
	mentions := func(line string) bool { return strings.Contains(line, text) }
	for len(lines) > 0 && !mentions(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1]
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return !mentions(line) && !strings.Contains(line, faultMark) })
	return fmt.Sprintf("What %s says of %s:\n%s", h.file.Name(), text, strings.Join(lines[max(0, len(lines)-excerptLines):], ""))
}
