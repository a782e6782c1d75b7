package volsync

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	typeBackup  = opsv1alpha1.TypeBackup
	typeRestore = opsv1alpha1.TypeRestore
	repository  = "repository: {secretName: restic}"
	toBackUp    = repository + ", retain: {daily: 7}"
)

var (
	data = ct.Claim("data", ct.Release("app"))
	web  = ct.Deployment("web", ct.Release("app"), "data")
)

func withStatus(operation *ct.Operation, status string) string {
	kind := sourceKind
	if operation.Operation.Spec.Type == typeRestore {
		kind = destinationKind
	}
	return fmt.Sprintf(`{apiVersion: volsync.backube/v1alpha1, kind: %s, metadata: {name: %s}, status: {%s}}`, kind.Kind, operation.ObjectName(), status)
}

func finished(operation *ct.Operation, logs string) string {
	return withStatus(operation, fmt.Sprintf("lastManualSync: %q, latestMoverStatus: {result: Successful, logs: %q}", operation.Operation.UID, logs))
}

func TestParameters(t *testing.T) {
	for _, test := range []struct {
		kind       opsv1alpha1.OperationType
		more, want string
	}{
		{typeBackup, `retain: {within: 1y6m, last: "3"}, direction: source, copyMethod: Direct`, ""},
		{typeBackup, `pvc: a`, "retain"},
		{typeBackup, `retain: {}`, "retain"},
		{typeBackup, `retain: {daily: 0}`, "retain.daily"},
		{typeBackup, `retain: {within: "1d --prune"}`, "retain.within"},
		{typeBackup, `retain: {last: "1\n--prune"}`, "retain.last"},
		{typeBackup, `retain: {daily: 1}, schedule: "@daily"`, "OperationSchedule"},
		{typeBackup, `retain: {daily: 1}, moverServiceAccount: admin`, "moverServiceAccount"},
		{typeBackup, `retain: {daily: 1}, direction: destination`, "direction"},
		{typeBackup, `retain: {daily: 1}, copyMethod: Clone, volumeSnapshotClassName: a`, "needs copyMethod Snapshot"},
		{typeRestore, `restoreAsOf: "2026-01-31T04:00:00+01:00", previous: 1, capacity: 1.5Gi`, ""},
		{typeBackup, `retain: {daily: 1}, copyMethod: Direct, mover: {fsGroup: 1}`, "mover.supplementalGroups"},
		{typeRestore, `mover: {runAsUser: -1}`, "mover.runAsUser"},
		{typeRestore, `mover: {cpu: 0m}`, "mover.cpu"},
		{typeRestore, `cache: {capacity: "0"}`, "cache.capacity"},
		{typeRestore, `restoreAsOf: yesterday`, "RFC 3339"},
		{typeRestore, `capacity: 0Gi`, "above zero"},
	} {
		ct.WantInvalid(t, New(), test.kind, repository+", "+test.more, test.want)
	}
	ct.WantInvalid(t, New(), typeRestore, "inPlace: true", "repository.secretName")
	ct.WantInvalid(t, New(), typeRestore, "undoOperation: back", "")
	ct.WantInvalid(t, New(), typeRestore, "repository: {secretName: a, customCA: {key: b}}", "one of secretName and configMapName")
	for _, template := range New().Templates() {
		if errs := template.Validate(&opsv1alpha1.OperationSpec{DeletionPolicy: opsv1alpha1.DeletionPolicyDelete}, nil); !strings.Contains(fmt.Sprint(errs), "deletionPolicy") {
			t.Errorf("%s with deletionPolicy Delete: %v", template.Name, errs)
		}
	}
}

func TestOnlyASuppliedSecretNeedsARight(t *testing.T) {
	w := ct.New(t, New())
	for _, operation := range []*ct.Operation{w.Operation("a", typeBackup, toBackUp), w.Operation("b", typeRestore, repository)} {
		rights := operation.Admit().Rights
		if len(rights) != 1 || fmt.Sprint(rights[0].Verb, rights[0].Resource, rights[0].Namespace, rights[0].Name) != "getsecretstenantrestic" {
			t.Errorf("rights = %+v", rights)
		}
		operation.Supplied = nil
		if rights := operation.Admit().Rights; len(rights) > 0 {
			t.Errorf("rights = %+v for what a template fixes", rights)
		}
	}
}

func TestBackup(t *testing.T) {
	for logs, want := range map[string]string{
		"processed 2 files, 10 B in 0:00\nsnapshot 0ff74383 saved\nRestic completed in 3s": "Succeeded/VolSyncSucceeded: 0ff74383",
		"== Directory is empty skipping backup ===":                                        "Failed/VolumeEmpty: claim data",
		"": "Failed/VolSyncUnconfirmed",
	} {
		w := ct.New(t, New(), data, web)
		nightly := w.Operation("nightly", typeBackup, toBackUp)
		w.Want(nightly.Begin(), "Running/VolSyncInProgress")
		object, err := mover{kind: sourceKind}.get(t.Context(), nightly.Run)
		w.Must(err)
		if spec := object.Spec; spec.SourcePVC != "data" || spec.Restic.Retain.Daily != 7 || *spec.Restic.MoverSecurityContext.RunAsUser != 1000 ||
			object.Labels[opsv1alpha1.ExcludeFromBackupLabel] != "true" {
			t.Errorf("object = %+v", object)
		}
		w.Patch(finished(nightly, logs))
		w.Want(nightly.Observe(), want)
		w.Want(nightly.Stop(), want)
	}
}

func TestBackupTakesOneClaim(t *testing.T) {
	w := ct.New(t, New(), data, ct.Claim("logs", ct.Release("app")), ct.Claim("theirs", ct.Release("other")))
	w.Want(w.Operation("a", typeBackup, toBackUp).Begin(), "Failed/ClaimAmbiguous: data, logs")
	w.Want(w.Operation("b", typeBackup, toBackUp+", pvc: theirs").Begin(), "Failed/ClaimNotFound")
	w.Want(w.Operation("c", typeBackup, toBackUp+", pvc: logs").Begin(), "Running/VolSyncInProgress")
}

func TestRestoreEndings(t *testing.T) {
	const nothing = "No eligible snapshots found\n=== No data will be restored ==="
	tests := []struct {
		name, logs string
		inUse      bool
		want       string
		kept       bool
	}{
		{"restored", "restoring snapshot 0ff74383 of [/data] at 2026-01-31 to .", false, "Succeeded/VolSyncSucceeded: 0ff74383", true},
		{"restored by an older restic", "restoring <Snapshot 0ff74383 of [/data]> to .", false, "Succeeded/VolSyncSucceeded: 0ff74383", true},
		{"no snapshot", nothing, false, "Failed/NoSnapshotFound: claim data was deleted", false},
		{"no snapshot, and the application has started", nothing, true, "Failed/NoSnapshotFound: Pod web-pod uses it", true},
		{"no log", "", false, "Failed/VolSyncUnconfirmed", true},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := ct.New(t, New(), web)
			back := w.Operation("back", typeRestore, repository+", capacity: 1Gi")
			w.Want(back.Begin(), "Running/VolSyncInProgress")
			if test.inUse {
				w.Add(ct.Pod("web", "data", ""))
			}
			w.Patch(finished(back, test.logs))
			w.Want(back.Observe(), test.want)
			back.Cleanup()
			w.Want(back.Cleanup(), "Succeeded/VolSyncStopped")
			claim, err := claims.Own(t.Context(), back.Run, "data")
			w.Must(err)
			if (claim != nil) != test.kept || claim != nil && len(claim.OwnerReferences) > 0 {
				t.Errorf("claim = %+v, want kept %t", claim, test.kept)
			}
		})
	}
}

func TestRestoreFindsItsClaimsShape(t *testing.T) {
	tests := []struct {
		name, more string
		objects    []string
		// want is the new claim's name and size, or a failure.
		want string
	}{
		{"over a claim", "", []string{data}, "Failed/ClaimExists: inPlace"},
		{"beside a claim", ", pvc: copy", []string{data}, "copy 1Gi"},
		{"a StatefulSet's", ", pvc: data-db-1", []string{ct.StatefulSet("db", ct.Release("app"))}, "data-db-1 5Gi"},
		{"no name", "", nil, "Failed/ClaimAmbiguous"},
		{"no size", "", []string{web}, "Failed/CapacityUnknown: set capacity"},
		{"a Pod waits for it", ", capacity: 1Gi", []string{web, ct.Pod("web", "data", "")}, "Failed/ClaimInUse: web-pod"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := ct.New(t, New(), test.objects...)
			wantClaim(w, w.Operation("back", typeRestore, repository+test.more), test.want)
		})
	}
	t.Run("from the last Backup", func(t *testing.T) {
		w := ct.New(t, New(), data)
		nightly := w.Operation("nightly", typeBackup, toBackUp)
		nightly.Begin()
		w.Patch(finished(nightly, "snapshot 0ff74383 saved"))
		nightly.Observe()
		w.Remove(data)
		wantClaim(w, w.Operation("elsewhere", typeRestore, "repository: {secretName: other}"), "Failed/ClaimAmbiguous")
		wantClaim(w, w.Operation("back", typeRestore, repository), "data 1Gi")
	})
}

func wantClaim(w *ct.World, back *ct.Operation, want string) {
	w.T.Helper()
	result := back.Begin()
	if strings.HasPrefix(want, "Failed") {
		w.Want(result, want)
		return
	}
	name, size, _ := strings.Cut(want, " ")
	claim, err := claims.Own(w.T.Context(), back.Run, name)
	w.Must(err)
	if claim == nil || claim.Spec.Resources.Requests.Storage().String() != size {
		w.T.Errorf("claim = %+v after %+v, want %s", claim, result, want)
	}
}

// noForeground refuses the deletion that the real VolSync keeps from finishing.
type noForeground struct {
	client.Client
}

func (c noForeground) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	if policy := (&client.DeleteOptions{}).ApplyOptions(options).PropagationPolicy; policy != nil && *policy == metav1.DeletePropagationForeground {
		return errors.New("a foreground deletion")
	}
	return c.Client.Delete(ctx, object, options...)
}

func TestInterruptedRestoreLeavesNothingBehind(t *testing.T) {
	w := ct.New(t, New(), web)
	back := w.Operation("back", typeRestore, repository+", capacity: 1Gi")
	back.Begin()
	object, err := mover{kind: destinationKind}.get(t.Context(), back.Run)
	w.Must(err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ct.Namespace, Name: "mover", Labels: object.Spec.Restic.MoverPodLabels}}
	w.Must(w.Client.Create(t.Context(), pod))
	back.Client = noForeground{w.Client}
	w.Want(back.Stop(), "Running/VolSyncStopping")
	w.Want(back.Stop(), "Running/VolSyncStopping")
	w.Must(w.Client.Delete(t.Context(), pod))
	w.Want(back.Stop(), "Stopped/VolSyncStopped: claim data was deleted")

	again := w.Operation("again", typeRestore, repository+", capacity: 1Gi")
	w.Want(again.Begin(), "Running/VolSyncInProgress")
	w.Remove(ct.PendingClaim("data", ""))
	w.Want(again.Observe(), "Failed/ExternalDeletion")
	if w.Exists(withStatus(again, "")) {
		t.Error("the ReplicationDestination would write into the next claim of that name")
	}
}

func TestStopKeepsTheMoversLog(t *testing.T) {
	w := ct.New(t, New(), data)
	nightly, kept := w.Operation("nightly", typeBackup, toBackUp), ""
	nightly.KeepLog = func(_ context.Context, _ *opsv1alpha1.Operation, pod *corev1.Pod) error {
		kept += pod.Name
		return nil
	}
	nightly.Begin()
	w.Must(w.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ct.Namespace, Name: "mover", Labels: moverLabels(nightly.Run)}}))
	if nightly.Stop(); kept != "mover" {
		t.Errorf("kept %q", kept)
	}
}
