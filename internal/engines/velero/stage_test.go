package velero

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	fastClass  = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: csi.example.com}`
	inProgress = "Running/VeleroRestoreInProgress"
)

// copyThrough is a file-system copy of Backup b.
func copyThrough(pod, volume, claim, status string) string {
	return inVelero("PodVolumeBackup", pod+"-"+volume, `labels: {velero.io/backup-name: b}, annotations: {velero.io/pvc-name: "`+claim+`"}`,
		fmt.Sprintf("spec: {node: far, pod: {namespace: tenant, name: %s}, volume: %s}, status: {%s}", pod, volume, status))
}

func upload(claim string) string {
	return inVelero("DataUpload", claim, "labels: {velero.io/backup-name: b}",
		"spec: {sourceNamespace: tenant, sourcePVC: "+claim+"}, status: {"+withFiles+"}")
}

// stagingTest stages claim data from Backup b, which has no record.
type stagingTest struct {
	*ct.World
	op      *ct.Operation
	name    string
	planned engines.Result
	area    staging.Area
}

func newStaging(t *testing.T, spec, status string, copies ...string) *stagingTest {
	t.Helper()
	backup := inVelero("Backup", "b", "", "spec: {"+spec+"}, status: {phase: Completed, "+status+"}")
	s := &stagingTest{World: newWorld(t, append(copies, backup, fastClass, data, web, webPod)...)}
	s.op = s.Operation("back", typeRestore, "backupName: b, inPlace: true")
	s.op.Admit()
	s.name = stagingName(s.op.Run)
	s.planned = s.call(func(ctx context.Context, run engines.Run, _ staging.Area) (engines.Result, error) {
		return stager{installed}.Plan(ctx, run)
	})
	contents, err := stager{installed}.Contents(s.op.Run)
	s.Must(err)
	namespace, err := claims.Read(t.Context(), s.Client, ct.Namespace)
	s.Must(err)
	s.area, _, err = staging.Layout(t.Context(), s.op.Run, namespace, contents)
	s.Must(err)
	return s
}

func (s *stagingTest) call(do func(context.Context, engines.Run, staging.Area) (engines.Result, error)) engines.Result {
	s.T.Helper()
	result, err := do(s.T.Context(), s.op.Run, s.area)
	s.Must(err)
	if result.Checkpoint != nil {
		s.op.Operation.Status.Checkpoint, err = engines.EncodeCheckpoint(result.Checkpoint)
		s.Must(err)
	}
	return result
}

func (s *stagingTest) fill() engines.Result      { return s.call(stager{installed}.Fill) }
func (s *stagingTest) dismantle() engines.Result { return s.call(stager{installed}.Dismantle) }

// bindClaims does the work of Kubernetes and of a provisioner, once.
func bindClaims(w *ct.World) {
	w.T.Helper()
	var all corev1.PersistentVolumeClaimList
	w.Must(w.Client.List(w.T.Context(), &all))
	var volumes corev1.PersistentVolumeList
	w.Must(w.Client.List(w.T.Context(), &volumes))
	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, %s}`
	for _, one := range volumes.Items {
		if one.Spec.ClaimRef != nil && one.Spec.ClaimRef.UID == "" {
			w.Patch(fmt.Sprintf(volume, one.Name, "status: {phase: Available}"))
		}
	}
	for _, claim := range all.Items {
		if claim.Status.Phase == corev1.ClaimBound || claim.Spec.Selector != nil {
			continue
		}
		name := claim.Spec.VolumeName
		if name == "" {
			name = "pvc-" + string(claim.UID)
			w.Add(ct.Volume(name))
			w.Patch(fmt.Sprintf(volume, name, "spec: {persistentVolumeReclaimPolicy: Delete}"))
		}
		w.Patch(fmt.Sprintf(volume, name,
			fmt.Sprintf("spec: {claimRef: {namespace: %s, name: %s, uid: %s}}, status: {phase: Bound}", claim.Namespace, claim.Name, claim.UID)))
		w.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: %s, name: %s},
  spec: {volumeName: %s}, status: {phase: Bound}}`, claim.Namespace, claim.Name, name))
	}
}

// until calls an engine and binds claims, until it reports a reason or ends.
func until(w *ct.World, reason string, call func() engines.Result) (result engines.Result) {
	w.T.Helper()
	for range 20 {
		if result = call(); result.Outcome != engines.Running || result.Reason == reason {
			break
		}
		bindClaims(w)
	}
	return result
}

// request fills until the Velero Restore exists, and has Velero begin it.
func (s *stagingTest) request() *restoreObject {
	s.T.Helper()
	s.Want(until(s.World, "VeleroRestoreQueued", s.fill), "Running/VeleroRestoreQueued")
	s.setPhase("InProgress")
	return s.restore()
}

func (s *stagingTest) restore() *restoreObject {
	object, err := find[restoreObject](s.T.Context(), installed, s.Client, restoreKind, s.name)
	s.Must(err)
	return object
}

func (s *stagingTest) setPhase(phase string) {
	s.Patch(inVelero("Restore", s.name, "", "status: {phase: "+phase+"}"))
}

func (s *stagingTest) hasClaim(name string) bool {
	return s.Exists(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: ` + s.area.Namespace + `, name: ` + name + `}}`)
}

func helperIn(namespace, status string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {namespace: ` + namespace + `, name: web-pod, uid: helper}, status: {phase: Pending, ` + status + `}}`
}

func waitIs(state string) string {
	return "initContainerStatuses: [{name: restore-wait, image: velero, state: {" + state + "}}]"
}

func fillOf(restore, status string) string {
	return inVelero("PodVolumeRestore", "fill", "labels: {velero.io/restore-name: "+restore+"}",
		"spec: {pod: {name: web-pod, uid: helper}, volume: data}, status: {"+status+"}")
}

func downloadOf(restore, claim, phase string) string {
	return inVelero("DataDownload", claim, "labels: {velero.io/restore-name: "+restore+"}",
		"spec: {targetVolume: {pvc: "+claim+"}}, status: {phase: "+phase+"}")
}

func TestStagingChoosesOneCopyOfEachClaim(t *testing.T) {
	const empty = "phase: Completed"
	for name, test := range map[string]struct {
		spec, status string
		copies       []string
		want         string
	}{
		"through a Job's Pod": {copies: []string{copyThrough("job-pod", "shared", "data", withFiles)}, want: "Files job-pod shared"},
		"through several Pods": {want: "Files b v", copies: []string{
			copyThrough("a", "v", "data", withFiles), copyThrough("b", "v", "data", withFiles),
			copyThrough("c", "v", "data", empty), copyThrough("d", "v", "data", "phase: Failed, snapshotID: partial"),
		}},
		"without files":             {copies: []string{copyThrough("a", "v", "data", empty)}, want: "Empty"},
		"uploaded":                  {spec: "snapshotMoveData: true", copies: []string{upload("data")}, want: "DataMover"},
		"uploaded, and then synced": {spec: "snapshotMoveData: true", want: "DataMover"},
		"beside a neighbour's files": {
			status: "csiVolumeSnapshotsCompleted: 1", copies: []string{copyThrough("a", "v", "theirs", withFiles)}, want: "Snapshot",
		},
		"by a provider": {status: "volumeSnapshotsCompleted: 1", want: "BackupNotUsable"},
		"not at all":    {want: "VolumesMissed"},
	} {
		t.Run(name, func(t *testing.T) {
			planned := newStaging(t, test.spec, test.status, test.copies...).planned
			got := planned.Reason
			if work, isPlanned := planned.Checkpoint.(stagePlan); isPlanned {
				claim := work.claim("data")
				got = strings.TrimSpace(fmt.Sprint(claim.Method, " ", claim.Pod, " ", claim.Volume))
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestStagingFollowsAHelper(t *testing.T) {
	const (
		done        = `phase: Completed, completionTimestamp: "2030-01-01T00:00:00Z"`
		unscheduled = `conditions: [{type: PodScheduled, status: "False", message: no room}]`
	)
	running, ended, unpulled := waitIs("running: {}"), waitIs("terminated: {exitCode: 0}"), waitIs("waiting: {reason: ErrImagePull}")
	for name, test := range map[string]struct {
		pod, copy, phase string
		after            time.Duration
		want             string
	}{
		"not yet restored":             {want: inProgress},
		"refused":                      {phase: "PartiallyFailed", want: "Failed/VolumesMissed: no data of claim data"},
		"copying for long":             {pod: running, copy: "phase: InProgress", after: time.Hour, want: inProgress + ": filling"},
		"the mark is still there":      {pod: running, copy: done, phase: "Completed", want: inProgress},
		"the mark never came":          {pod: running, copy: done, phase: "Completed", after: markPatience, want: "Failed/VolumesMissed: no room"},
		"filled":                       {pod: ended, copy: done, phase: "Completed", want: "Succeeded/"},
		"filled, with others' errors":  {pod: ended, copy: done, phase: "PartiallyFailed", want: "Succeeded/"},
		"the copy failed":              {pod: running, copy: "phase: Failed, message: disk full", want: "Failed/VeleroRestorePartiallyFailed: data: disk full"},
		"Velero gave up":               {pod: running, copy: "phase: New", phase: "PartiallyFailed", want: "Failed/VolumesMissed: gave up"},
		"deleted":                      {copy: "phase: New", want: "Failed/ExternalDeletion"},
		"no image":                     {pod: unpulled, copy: "phase: New", want: inProgress + `: claim data can't pull image "velero"`},
		"no image for long":            {pod: unpulled, copy: "phase: New", after: time.Minute, want: "Failed/PodCannotStart: can't pull"},
		"no node":                      {pod: unscheduled, copy: "phase: New", after: time.Minute, want: inProgress + ": no room"},
		"no node for long":             {pod: unscheduled, copy: "phase: New", after: startPatience, want: "Failed/PodCannotStart: no room"},
		"Velero was restarted":         {pod: running, copy: "phase: InProgress", phase: "Failed", want: "Failed/VeleroRestoreFailed"},
		"a helper's word is not proof": {pod: ended, copy: "phase: InProgress", want: inProgress},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStaging(t, "", "", copyThrough("web-pod", "data", "data", withFiles))
			spec := s.request().Spec
			restoresFiles := slices.Equal(spec.IncludedResources, []string{"persistentvolumeclaims", "pods", "persistentvolumes"})
			if !restoresFiles || !isFalse(spec.IncludeClusterResources) || spec.NamespaceMapping["tenant"] != s.area.Namespace || !s.hasClaim("data") {
				t.Fatalf("Velero must write only to the Area's claim: %+v", spec)
			}
			if test.pod != "" {
				s.Add(helperIn(s.area.Namespace, test.pod))
			}
			if test.copy != "" {
				s.Add(fillOf(s.name, test.copy))
			}
			if test.phase != "" {
				s.setPhase(test.phase)
			}
			s.Clock.SetTime(s.Clock.Now().Add(test.after))
			s.Want(s.fill(), test.want)
		})
	}
}

func TestStagingOfAnEmptyVolumeNeedsNoVelero(t *testing.T) {
	s := newStaging(t, "", "", copyThrough("web-pod", "data", "data", "phase: Completed"))
	s.Want(until(s.World, "VeleroRestoreQueued", s.fill), "Succeeded/")
	if s.restore() != nil {
		t.Error("it waited in Velero's queue")
	}
}

func TestVolumeThatWasNearlyFullGetsRoom(t *testing.T) {
	for bytes, want := range map[int64]string{900 << 20: "1Gi", 1000 << 20: "1127Mi", 1 << 40: "1127Mi"} {
		s := newStaging(t, "", "", copyThrough("web-pod", "data", "data", fmt.Sprintf("%s, progress: {totalBytes: %d}", withFiles, bytes)))
		if !s.request().Spec.UploaderConfig.WriteSparseFiles {
			t.Error("a sparse file would be written out")
		}
		var claim corev1.PersistentVolumeClaim
		s.Must(s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.area.Namespace, Name: "data"}, &claim))
		if got := claim.Spec.Resources.Requests.Storage().String(); got != want {
			t.Errorf("%d bytes get %s, want %s", bytes, got, want)
		}
	}
}

func TestStagingProvisionsFromTheRestoredSnapshot(t *testing.T) {
	s := newStaging(t, "", "csiVolumeSnapshotsCompleted: 1")
	spec := s.request().Spec
	if !slices.Contains(spec.IncludedResources, "volumesnapshots.snapshot.storage.k8s.io") || slices.Contains(spec.IncludedResources, "persistentvolumes") {
		t.Errorf("resources = %v", spec.IncludedResources)
	}
	s.Want(s.fill(), inProgress)
	s.setPhase("Completed")
	s.Want(s.fill(), "Failed/VolumesMissed: no data of claim data")

	pointer, _ := modified[corev1.PersistentVolumeClaim](s.World, s.name, claimsResource, restoredClaim("data", "dataSource: {name: hash}"))
	if !s.hasClaim(pointer.Name) || spec.ExistingResourcePolicy != policyUpdate {
		t.Fatalf("Velero would create claim %s, and wait for it to bind", pointer.Name)
	}
	pointer.Namespace = s.area.Namespace
	s.Must(s.Client.Patch(t.Context(), &pointer, client.Merge))
	s.Add(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {namespace: ` + s.area.Namespace + `, name: hash},
  status: {readyToUse: true}}`)
	s.Want(until(s.World, "none", s.fill), "Succeeded/")
	var claim corev1.PersistentVolumeClaim
	s.Must(s.Client.Get(t.Context(), s.area.ClaimKey(s.op.Run, s.area.Volumes[0]), &claim))
	if claim.Spec.DataSource == nil || claim.Spec.DataSource.Name != "hash" {
		t.Errorf("the new volume is from %v", claim.Spec.DataSource)
	}
}

func TestStagingAdoptsADownloadOnceVeleroHasEnded(t *testing.T) {
	s := newStaging(t, "snapshotMoveData: true", "")
	s.request()
	s.Add(downloadOf(s.name, "data", "New"), downloadOf(s.name, "unforeseen", "New"))
	s.setPhase("WaitingForPluginOperations")
	s.Want(s.fill(), "Failed/VolumesMissed: could not create a second claim for data")

	s.Add(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: ` + s.area.Namespace + `, name: data}}`)
	bindClaims(s.World)
	s.Patch(downloadOf(s.name, "data", "Completed"))
	s.setPhase("Finalizing")
	s.Want(s.fill(), inProgress)
	s.setPhase("PartiallyFailed")
	s.Want(s.fill(), "Succeeded/")
	transfers, err := installed.transfers(t.Context(), s.Client, restoreKind, s.name)
	s.Must(err)
	if len(transfers) != 2 || transfers[0].Spec.Cancel || !transfers[1].Spec.Cancel {
		t.Errorf("only the neighbour's copy must be cancelled: %+v", transfers)
	}
}

func TestStagingIsNeverBegunTwice(t *testing.T) {
	s := newStaging(t, "", "csiVolumeSnapshotsCompleted: 1")
	s.request()
	s.Remove(inVelero("Restore", s.name, "", ""))
	s.Want(s.fill(), "Failed/ExternalDeletion")
}

func TestStagingRefusesABackupThatWasReplaced(t *testing.T) {
	s := newStaging(t, "", "csiVolumeSnapshotsCompleted: 1")
	s.Remove(inVelero("Backup", "b", "", ""))
	s.Add(inVelero("Backup", "b", "", "status: {phase: Completed}"))
	s.Want(s.fill(), "Failed/BackupNotFound")
}

func TestStagingBringsNoVolumeBack(t *testing.T) {
	s := newStaging(t, "", "", copyThrough("web-pod", "data", "data", withFiles))
	s.request()
	volume, _ := modified[corev1.PersistentVolume](s.World, s.name, volumesResource,
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: retained}, spec: {nfs: {server: files, path: /}}}`)
	if volume.Name == "retained" || volume.Spec.NFS != nil {
		t.Errorf("Velero would restore or update %+v", volume)
	}
}
