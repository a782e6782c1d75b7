package quiesce_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/velero"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/volsync"
)

func veleroBackup(name, phase string) string {
	return fmt.Sprintf(`{apiVersion: velero.io/v1, kind: Backup, metadata: {namespace: velero, name: %s}, status: {phase: %s}}`, name, phase)
}

func newVeleroBackup(t *testing.T, parameters string) *backup {
	t.Helper()
	return newCluster(t, velero.New("")).backup(velero.New(""), "nightly", parameters)
}

func (b *backup) metadataOf(kind schema.GroupVersionKind, namespace string) *metav1.PartialObjectMetadata {
	b.T.Helper()
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	b.Must(b.cluster.Client.Get(b.T.Context(), client.ObjectKey{Namespace: namespace, Name: b.op.ObjectName()}, object))
	return object
}

// wantAfter makes changes, and checks the reason that the next call gives.
func (b *backup) wantAfter(want string, change func(string), objects ...string) {
	b.T.Helper()
	for _, object := range objects {
		change(object)
	}
	b.Call()
	b.Want(b.Result, "Running/"+want)
}

func (b *backup) add(object string) { b.Add(object) }

func TestNothingIsPausedWhileVeleroIsBusy(t *testing.T) {
	for _, phase := range []string{"New", "Queued", "ReadyToStart", "InProgress"} {
		b := newVeleroBackup(t, byHooks).begin()
		b.wantAfter("AwaitingTurn: Velero has 1 other Backup", b.add, veleroBackup("other", phase))
		b.wantAfter("PausingApplication", b.Patch, veleroBackup("other", "WaitingForPluginOperations"))
	}
}

func TestNothingIsPausedWhileAnotherBackupCouldGetToVeleroFirst(t *testing.T) {
	b := newVeleroBackup(t, byHooks).begin()
	mayPause := false
	b.MayPause = func(context.Context) (bool, error) { return mayPause, nil }
	b.wantAfter("AwaitingTurn: waiting for other Backups on engine velero", nil)
	mayPause = true
	b.wantAfter("PausingApplication", nil)
}

func TestVeleroBackupPastItsTimeoutIsNotWaitedFor(t *testing.T) {
	b := newVeleroBackup(t, byHooks).begin()
	b.wantAfter("AwaitingTurn: Velero has 1 other Backup", b.add, `{apiVersion: velero.io/v1, kind: Backup,
  metadata: {namespace: velero, name: stuck, creationTimestamp: "2030-01-01T00:00:00Z"},
  spec: {itemOperationTimeout: 1h}, status: {phase: InProgress}}`)
	b.Clock.SetTime(b.Clock.Now().Add(61 * time.Minute))
	b.wantAfter("PausingApplication", nil)
}

func TestBackupThatVeleroQueuesAfterAllIsTakenBackAndTriedAgain(t *testing.T) {
	b := newVeleroBackup(t, byHooks).begin()
	queued := veleroBackup(b.op.ObjectName(), "Queued")
	for range 2 {
		b.started().Patch(queued)
		b.Turn()
		b.Turn()
		b.Crash()
		if b.reach("AwaitingTurn"); !b.isRunning() || b.Exists(queued) {
			t.Fatalf("it waits with the application paused, or in the queue; the hooks were %v", b.ran)
		}
	}
	b.started().Patch(queued)
	b.reach("DiscardingBackup").Turn()
	b.Wake()
	b.ends("Failed/EngineBusy: in any of 3 pauses")
	if len(b.ran) != 12 || b.Exists(queued) {
		t.Errorf("the hooks were %v, and the Backup is left: %t", b.ran, b.Exists(queued))
	}
}

func TestVeleroHasCutOnceEveryClaimHasItsSnapshot(t *testing.T) {
	b := newVeleroBackup(t, byStop+", snapshotMoveData: true").begin().started()
	name := b.op.ObjectName()
	snapshot := `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot,
  metadata: {name: s, labels: {velero.io/backup-name: ` + name + `}},
  spec: {source: {persistentVolumeClaimName: files}}, status: {%s}}`
	upload := `{apiVersion: velero.io/v2alpha1, kind: DataUpload,
  metadata: {namespace: velero, name: u, labels: {velero.io/backup-name: ` + name + `}},
  spec: {sourceNamespace: tenant, sourcePVC: data-db-0}}`
	b.wantAfter("CuttingData", b.Patch, veleroBackup(name, "InProgress"))
	b.wantAfter("CuttingData", b.add, upload, fmt.Sprintf(snapshot, ""))
	b.wantAfter("ResumingApplication", b.Patch, fmt.Sprintf(snapshot, "creationTime: '2030-01-01T00:00:00Z'"))
}

func TestVeleroBackupThatOutlastsItsPauseSaysCrashBeforeTheApplicationResumes(t *testing.T) {
	for _, parameters := range []string{byHooks, unasked} {
		b := newVeleroBackup(t, parameters).begin().started()
		b.Patch(veleroBackup(b.op.ObjectName(), "InProgress"))
		b.reach("ResumingApplication").Call()
		stored := b.metadataOf(schema.GroupVersionKind{Group: "velero.io", Version: "v1", Kind: "Backup"}, "velero")
		description, err := bundle.DecodeDescription(stored.Annotations[bundle.DescriptionAnnotation])
		if b.Must(err); description.Consistency != "Crash" || len(b.ran) != 2 {
			t.Errorf("{%s}: it claims %s after hooks %v", parameters, description.Consistency, b.ran)
		}
	}
}

func TestVolSyncHasCutWhenItsMoverNoLongerNeedsTheLiveVolume(t *testing.T) {
	const (
		made     = `metadata: {name: %s, labels: {app.kubernetes.io/created-by: volsync}, ownerReferences: [{uid: %%s, controller: true}]}`
		snapshot = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, ` + made + `, status: {%s}}`
		claim    = `{apiVersion: v1, kind: PersistentVolumeClaim, ` + made + `, status: {phase: %s}}`
	)
	cache := fmt.Sprintf(claim, "mover-cache", "Bound")
	for method, test := range map[string]struct{ early, cut string }{
		"Snapshot": {fmt.Sprintf(snapshot, "copy", ""), fmt.Sprintf(snapshot, "copy", "creationTime: '2030-01-01T00:00:00Z'")},
		"Clone":    {fmt.Sprintf(claim, "copy", "Pending"), fmt.Sprintf(claim, "copy", "Bound")},
		"Direct":   {early: fmt.Sprintf(claim, "copy", "Bound")},
	} {
		parameters := byStop + ", pvc: files, repository: {secretName: restic}, retain: {daily: 1}, copyMethod: " + method
		b := newCluster(t, volsync.New()).backup(volsync.New(), "nightly", parameters).begin().started()
		source := b.metadataOf(schema.GroupVersionKind{Group: "volsync.backube", Version: "v1alpha1", Kind: "ReplicationSource"}, ct.Namespace)
		b.wantAfter("CuttingData", b.add, fmt.Sprintf(cache, source.UID), fmt.Sprintf(test.early, source.UID))
		cut := fmt.Sprintf(test.cut, source.UID)
		if method == "Direct" {
			cut = fmt.Sprintf(`{apiVersion: volsync.backube/v1alpha1, kind: ReplicationSource, metadata: {name: %s}, status: {lastManualSync: %s}}`,
				source.Name, b.op.Operation.UID)
		}
		b.wantAfter("ResumingApplication", b.Patch, cut)
	}
}
