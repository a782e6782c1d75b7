package velero

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	typeBackup  = opsv1alpha1.TypeBackup
	typeRestore = opsv1alpha1.TypeRestore
	byFiles     = "defaultVolumesToFsBackup: true"
	oneSnapshot = "phase: Completed, csiVolumeSnapshotsCompleted: 1"
)

var (
	installed = velero{namespace: "backups"}
	data      = ct.Claim("data", ct.Release("app"))
	web       = ct.Deployment("web", ct.Release("app"), "data")
	webPod    = ct.Pod("web", "data", "")
)

func newWorld(t *testing.T, objects ...string) *ct.World {
	t.Helper()
	return ct.New(t, New(installed.namespace), objects...)
}

// inVelero is an object in Velero's namespace; more continues its metadata, and rest the object.
func inVelero(kind, name, more, rest string) string {
	version := "v1"
	if kind == "DataUpload" || kind == "DataDownload" {
		version = "v2alpha1"
	}
	return fmt.Sprintf(`{apiVersion: velero.io/%s, kind: %s, metadata: {namespace: backups, name: %s, %s}, %s}`, version, kind, name, more, rest)
}

func withStatus(operation *ct.Operation, status string) string {
	return inVelero(string(operation.Operation.Spec.Type), operation.ObjectName(), "", "status: {"+status+"}")
}

func fileCopy(backup *ct.Operation, claim, status string) string {
	return inVelero("PodVolumeBackup", "copy-"+claim+"x", fmt.Sprintf(`labels: {velero.io/backup-name: %s}, annotations: {velero.io/pvc-name: "%s"}`, backup.ObjectName(), claim),
		"spec: {pod: {namespace: tenant, name: web-pod}}, status: {"+status+"}")
}

func TestParameters(t *testing.T) {
	for _, test := range []struct {
		kind             opsv1alpha1.OperationType
		parameters, want string
	}{
		{typeBackup, `retention: 30d, csiSnapshotClassName: a, includedResources: ["*"]`, ""},
		{typeBackup, `ttl: 0h`, "ttl"},
		{typeBackup, `ttl: 3651d`, "ttl"},
		{typeBackup, `ttl: 99999999999d`, "ttl"},
		{typeBackup, `ttl: -1h`, "ttl"},
		{typeBackup, `includedNamespaces: [other]`, "own namespace"},
		{typeBackup, `includedResources: ["*", pods]`, "only entry"},
		{typeBackup, `includedResources: [pods], excludedResources: [pods]`, "excludedResources too"},
		{typeBackup, `snapshotVolumes: false, snapshotMoveData: true`, "no snapshot to move"},
		{typeRestore, ``, "set this or fromOperation"},
		{typeRestore, `backupName: a, namespaceMapping: {"*": tenant}`, "one namespace"},
		{typeRestore, `backupName: a, namespaceMapping: {a: tenant, b: tenant}`, "namespaceMapping"},
		{typeRestore, `backupName: a, excludedResources: ["["]`, "excludedResources[0]"},
		{typeRestore, `backupName: a, includedResources: [RoleBindings]`, "never brings back"},
		{typeRestore, `backupName: a, includedResources: [ocirepositories.source.toolkit.fluxcd.io]`, "never brings back"},
		{typeRestore, `backupName: a, includedResources: [pods]`, "refills"},
	} {
		ct.WantInvalid(t, New(""), test.kind, test.parameters, test.want)
	}
}

func TestBackupObject(t *testing.T) {
	w := newWorld(t, `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: gold}, driver: CSI.example.com}`)
	w.Want(w.Operation("typo", typeBackup, "snapshotClassName: glod").Begin(), "Failed/SnapshotClassNotFound")
	nightly := w.Operation("nightly", typeBackup, "retention: 30d, snapshotClassName: gold, excludedResources: [secrets]")
	w.Want(nightly.Begin(), "Running/VeleroBackupQueued")
	object, err := find[backupObject](t.Context(), installed, w.Client, backupKind, nightly.ObjectName())
	w.Must(err)
	if spec := object.Spec; !cmp.Equal(spec.IncludedNamespaces, []string{"tenant"}) || spec.TTL.Duration != 720*time.Hour ||
		!cmp.Equal(spec.ExcludedResources, []string{"secrets", "operations.ops.vworkspace.io", "*.apps.vworkspace.io", "*.ops.vworkspace.io"}) ||
		spec.CSISnapshotTimeout.Duration != 4*time.Hour || len(spec.OrLabelSelectors) > 0 || len(object.OwnerReferences) > 0 ||
		object.Annotations["velero.io/csi-volumesnapshot-class_csi.example.com"] != "gold" || originOf(object).String() != "tenant/tenant-uid" {
		t.Errorf("Backup = %+v", object)
	}
}

func TestBackupCountsVolumes(t *testing.T) {
	const (
		completed = "phase: Completed"
		succeeded = "Succeeded/VeleroBackupSucceeded"
		missed    = "Failed/VolumesMissed: "
	)
	sibling, optIn := ct.Claim("theirs", ct.Release("other")), "backup.velero.io/backup-volumes: data"
	tests := []struct {
		name, parameters, status string
		objects                  []string
		// files and upload are the statuses of the two kinds of copy of claim data.
		files, upload string
		want, count   string
	}{
		{name: "no claims", status: completed, want: succeeded, count: "0/0"},
		{name: "the claim is lost", objects: []string{web}, status: completed, want: missed + "data (it does not exist)", count: "0/1"},
		{name: "files", parameters: byFiles, objects: []string{data, webPod}, status: completed, files: completed, want: succeeded, count: "1/1"},
		{name: "files at zero replicas", parameters: byFiles, objects: []string{data}, status: completed, want: missed + "needs a running Pod", count: "0/1"},
		{name: "files failed", parameters: byFiles, objects: []string{data, webPod}, status: "phase: PartiallyFailed", files: "phase: Failed, message: disk full",
			want: "Failed/VeleroBackupPartiallyFailed: volume data: disk full", count: "0/1"},
		{name: "CSI", objects: []string{data}, status: oneSnapshot, want: succeeded, count: "1/1"},
		{name: "CSI switched off", objects: []string{data}, status: completed, want: missed + "EnableCSI", count: "0/1"},
		{name: "the one snapshot may be a sibling's", objects: []string{data, sibling}, status: oneSnapshot, want: missed + "1 of 2 volumes", count: "0/1"},
		{name: "the one snapshot is a sibling's", objects: []string{ct.LocalClaim("data", ct.Release("app")), sibling}, status: oneSnapshot, want: missed + "not a CSI volume", count: "0/1"},
		{name: "a sibling has no snapshot to take", objects: []string{data, ct.LocalClaim("nfs", ""), ct.PendingClaim("new", ""), sibling, ct.Pod("other", "theirs", optIn)},
			status: oneSnapshot, want: succeeded, count: "1/1"},
		{name: "a provider's snapshot", objects: []string{ct.LocalClaim("data", ct.Release("app"))}, status: "phase: Completed, volumeSnapshotsCompleted: 1", want: succeeded, count: "1/1"},
		{name: "data mover", parameters: "snapshotMoveData: true", objects: []string{data}, status: completed, upload: completed, want: succeeded, count: "1/1"},
		{name: "data mover cancelled", parameters: "snapshotMoveData: true", objects: []string{data}, status: completed, upload: "phase: Canceled", want: missed + "did not complete", count: "0/1"},
		{name: "labelled out", objects: []string{ct.Claim("data", ct.Release("app")+`, velero.io/exclude-from-backup: "true"`)}, status: completed, want: missed + "labelled", count: "0/1"},
		{name: "no volumes asked for", parameters: "snapshotVolumes: false", objects: []string{data}, status: completed, want: succeeded, count: "0/0"},
		{name: "no claims asked for", parameters: "includedResources: [configmaps]", objects: []string{data}, status: completed, want: succeeded, count: "0/0"},
		{name: "a failed upgrade has left an unbound claim", objects: []string{data, ct.PendingClaim("typo", ct.Release("app"))}, status: oneSnapshot,
			want: succeeded, count: "1/1"},
		{name: "only a Pod asks for its volume", parameters: "snapshotVolumes: false", objects: []string{data, ct.Pod("web", "data", optIn)}, status: completed, want: missed + "skipped it", count: "0/1"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t, test.objects...)
			nightly := w.Operation("nightly", typeBackup, test.parameters)
			nightly.Begin()
			// A Pod's scratch volume counts for nothing.
			w.Add(fileCopy(nightly, "", completed))
			if test.files != "" {
				w.Add(fileCopy(nightly, "data", test.files))
			}
			if test.upload != "" {
				w.Add(inVelero("DataUpload", "upload", "labels: {velero.io/backup-name: "+nightly.ObjectName()+"}",
					"spec: {sourceNamespace: tenant, sourcePVC: data}, status: {"+test.upload+"}"))
			}
			w.Patch(withStatus(nightly, test.status))
			result := nightly.Observe()
			w.Want(result, test.want)
			if got := result.Outputs["volumesCaptured"] + "/" + result.Outputs["volumesExpected"]; got != test.count {
				t.Errorf("volumes = %s, want %s", got, test.count)
			}
		})
	}
}

func TestBackupOfAStoppedInstance(t *testing.T) {
	const optIn = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
  spec: {replicas: 0, template: {metadata: {annotations: {backup.velero.io/backup-volumes: data}}}}}`
	for _, test := range []struct{ parameters, status, want string }{
		{"", oneSnapshot, "Succeeded/VeleroBackupSucceeded: 1 of 1"},
		{"", "phase: Completed", "Failed/VolumesMissed: spec.stopped"},
		{"snapshotVolumes: false", "phase: Completed", "Failed/VolumesMissed: spec.stopped"},
	} {
		w := newWorld(t, data, web)
		w.Patch(optIn)
		w.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app}, spec: {stopped: true}}`)
		nightly := w.Operation("nightly", typeBackup, test.parameters)
		if work := nightly.Admit().Facts[policy.FactNeedsPods]; work != "" {
			t.Errorf("with %q, it would wait as %s", test.parameters, work)
		}
		nightly.Begin()
		w.Patch(withStatus(nightly, test.status))
		w.Want(nightly.Observe(), test.want)
	}
	if newWorld(t).Operation("files", typeBackup, byFiles).Admit().Facts[policy.FactNeedsPods] == "" {
		t.Error("a file-system backup would not wait for Pods")
	}
}

func TestStop(t *testing.T) {
	w := newWorld(t, data, webPod)
	queued := w.Operation("queued", typeBackup, "")
	queued.Begin()
	w.Patch(withStatus(queued, "phase: Queued"))
	w.Want(queued.Stop(), "Running/VeleroBackupStopping")
	w.Want(queued.Stop(), "Stopped/VeleroBackupStopped")

	begun := w.Operation("begun", typeBackup, byFiles)
	begun.Begin()
	w.Patch(withStatus(begun, "phase: InProgress"))
	w.Add(fileCopy(begun, "data", "phase: InProgress"))
	w.Want(begun.Stop(), "Running/VeleroBackupStopping: can't stop")
	w.Want(begun.Stop(), "Running/VeleroBackupStopping")
	w.Patch(withStatus(begun, "phase: PartiallyFailed"))
	w.Want(begun.Stop(), "Stopped/VeleroBackupStopped")

	late := w.Operation("late", typeBackup, "")
	late.Begin()
	w.Patch(withStatus(late, oneSnapshot))
	w.Want(late.Stop(), "Succeeded/VeleroBackupSucceeded")
}

func TestDeletion(t *testing.T) {
	w := newWorld(t)
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	w.Patch(withStatus(nightly, "phase: Completed"))
	request := func(status string) string {
		return inVelero("DeleteBackupRequest", nightly.ObjectName(), "", "status: {"+status+"}")
	}
	step := func(want string, requested bool) {
		t.Helper()
		w.Want(nightly.Cleanup(), want)
		if w.Exists(request("")) != requested {
			t.Fatalf("after %s: want a request %t", want, requested)
		}
	}
	step("Succeeded/Retained", false)

	nightly.DeleteData = true
	reader := inVelero("Restore", "reader", "", "spec: {backupName: "+nightly.ObjectName()+"}")
	w.Add(reader)
	step("Running/VeleroBackupInUse: being restored", false)
	w.Remove(reader)
	step("Running/VeleroBackupDeleting: waiting", true)

	w.Patch(request("phase: Processed, errors: [the location is read-only]"))
	step("Running/VeleroBackupDeletionRefused: read-only", true)
	w.Clock.SetTime(w.Clock.Now().Add(time.Minute))
	step("Running/VeleroBackupDeletionRefused: read-only", false)
	step("Running/VeleroBackupDeleting: waiting", true)

	w.Remove(withStatus(nightly, ""))
	step("Succeeded/VeleroBackupDeleted", false)

	// Another's Backup under our name.
	w.Add(withStatus(nightly, "phase: Completed"))
	step("Succeeded/VeleroBackupDeleted", false)
}
