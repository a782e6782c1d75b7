package volsync

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	secret     = `{apiVersion: v1, kind: Secret, metadata: {name: restic}}`
	privileged = `{apiVersion: v1, kind: Namespace, metadata: {name: tenant, annotations: {volsync.backube/privileged-movers: "True"}}}`
)

// eventsByObject adds the one field selector that the engine uses to the cluster in memory.
type eventsByObject struct {
	client.Client
}

func (c eventsByObject) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	events, isEvents := list.(*corev1.EventList)
	if !isEvents {
		return c.Client.List(ctx, list, options...)
	}
	uid, _ := (&client.ListOptions{}).ApplyOptions(options).FieldSelector.RequiresExactMatch("involvedObject.uid")
	err := c.Client.List(ctx, events)
	events.Items = slices.DeleteFunc(events.Items, func(event corev1.Event) bool { return string(event.InvolvedObject.UID) != uid })
	return err
}

// world is a cluster in which the tests play VolSync.
type world struct {
	*ct.World
}

func newWorld(t *testing.T, objects ...string) world {
	w := ct.New(t, New(), objects...)
	w.Client = eventsByObject{w.Client}
	return world{w}
}

func (w world) pass(period time.Duration) {
	w.Clock.SetTime(w.Clock.Now().Add(period))
}

// begin starts an Operation, and returns it with the object that it has created.
func (w world) begin(name string, operationType opsv1alpha1.OperationType, parameters string) (*ct.Operation, *replication) {
	w.T.Helper()
	operation, m := w.Operation(name, operationType, parameters), mover{kind: sourceKind}
	if operationType == typeRestore {
		m.kind = destinationKind
	}
	w.Want(operation.Begin(), "Running/VolSyncInProgress")
	object, err := m.get(w.T.Context(), operation.Run)
	w.Must(err)
	return operation, object
}

// backUp takes an hour over a Backup whose snapshot has its name, and deletes the Operation.
func (w world) backUp(name, more string) engines.Result {
	w.T.Helper()
	operation, _ := w.begin(name, typeBackup, toBackUp+more)
	w.pass(time.Minute)
	w.Patch(finished(operation, "snapshot "+name+" saved"))
	result := operation.Observe()
	w.Want(result, "Succeeded/VolSyncSucceeded")
	w.forget(operation)
	return result
}

// failToBackUp is backUp for one that is cancelled.
func (w world) failToBackUp(name string) {
	w.T.Helper()
	operation, _ := w.begin(name, typeBackup, toBackUp)
	w.pass(time.Minute)
	operation.Stop()
	w.Want(operation.Stop(), "Stopped/VolSyncStopped")
	w.forget(operation)
}

func (w world) forget(operation *ct.Operation) {
	operation.Cleanup()
	w.Must(w.Client.Delete(w.T.Context(), operation.Operation))
	w.pass(59 * time.Minute)
}

// restoring is the log of a mover that has restored a snapshot, which was taken this long after the world began.
func restoring(snapshot string, after time.Duration) string {
	taken := time.Date(2030, 1, 1, 0, 0, 0, 123, time.UTC).Add(after).In(time.FixedZone("CET", 3600))
	return fmt.Sprintf("restoring snapshot %s of [/data] at %s by @volsync to .", snapshot, taken)
}

// child is an object that VolSync has made for another. Its UID is its name.
func child(owner *replication, kind, name, rest string) string {
	return fmt.Sprintf(`{apiVersion: %s, metadata: {name: %s, uid: %[2]s, labels: {app.kubernetes.io/created-by: volsync},
  ownerReferences: [{apiVersion: volsync.backube/v1alpha1, kind: ReplicationSource, name: %s, uid: %s, controller: true}]}, %s}`,
		kind, name, owner.Name, owner.UID, rest)
}

func event(uid, reason, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: %s}, involvedObject: {uid: %[1]s}, reason: %s, message: %q}`, uid, reason, message)
}

// moverPod is a Pod of an Operation's mover, with claim mover-cache. Its UID is its name.
func moverPod(operation *ct.Operation, name, status string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, uid: %[1]s, labels: {%s: %s}},
  spec: {volumes: [{name: cache, persistentVolumeClaim: {claimName: mover-cache}}]}, status: {%s}}`,
		name, opsv1alpha1.OperationLabel, operation.Operation.UID, status)
}

// serveLog has every Pod's log read as text.
func serveLog(t *testing.T, operation *ct.Operation, text string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, text) }))
	t.Cleanup(server.Close)
	operation.Config = &rest.Config{Host: server.URL}
}
