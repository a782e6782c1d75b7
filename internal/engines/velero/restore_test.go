package velero

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	fromNightly = "fromOperation: nightly"
	restoredAll = "phase: Completed, progress: {totalItems: 4, itemsRestored: 4}"
	withFiles   = "phase: Completed, snapshotID: abc"
)

// backedUp returns a world after Backup nightly of Deployment web: by files, if their copy has a status.
func backedUp(t *testing.T, files, status string, more ...string) *ct.World {
	t.Helper()
	w := newWorld(t, append(more, data, web, webPod)...)
	nightly := w.Operation("nightly", typeBackup, "")
	nightly.Begin()
	if files != "" {
		w.Add(fileCopy(nightly, "data", files))
	}
	w.Patch(withStatus(nightly, status))
	nightly.Observe()
	return w
}

func created(w *ct.World, back *ct.Operation) *restoreObject {
	w.T.Helper()
	w.Want(back.Begin(), "Running/VeleroRestoreQueued")
	object, err := find[restoreObject](w.T.Context(), installed, w.Client, restoreKind, back.ObjectName())
	w.Must(err)
	return object
}

func TestRestoreThatMustNotBegin(t *testing.T) {
	const queued = "Running/VeleroRestoreQueued"
	sibling := []string{ct.Instance("other"), ct.Claim("theirs", ct.Release("other"))}
	tests := []struct {
		name, files, status, more string
		others, lost              []string
		want                      string
	}{
		{name: "over a claim", status: oneSnapshot, want: "Failed/ClaimExists: (data), and inPlace"},
		{name: "over a claim, to update it", status: oneSnapshot, more: ", existingResourcePolicy: update", want: "Failed/ClaimExists"},
		{name: "objects only", status: oneSnapshot, more: ", restorePVs: false", want: queued},
		{name: "CSI under a live workload", status: oneSnapshot, lost: []string{data}, want: queued},
		{name: "files under a workload at zero", files: withFiles, status: "phase: Completed", lost: []string{data, webPod}, want: "Failed/WorkloadExists: Deployment web"},
		{name: "files into a Pod that exists", files: withFiles, status: "phase: Completed", lost: []string{data, web}, want: "Failed/WorkloadExists: Pod web-pod"},
		{name: "files", files: withFiles, status: "phase: Completed", lost: []string{data, web, webPod}, want: queued},
		{name: "a backup without the data", status: "phase: Completed", lost: []string{data}, want: "Failed/VolumesMissed: no data of data"},
		{name: "a partial backup", status: "phase: PartiallyFailed", lost: []string{data}, want: "Failed/BackupNotUsable"},
		{name: "an unfinished backup", status: "phase: Finalizing", lost: []string{data}, want: "Failed/BackupNotUsable"},
		{name: "beside a sibling", status: "phase: Completed, csiVolumeSnapshotsCompleted: 2", others: sibling, lost: []string{data}, want: queued},
		{name: "the namespace, over a sibling's claim", status: "phase: Completed, csiVolumeSnapshotsCompleted: 2", more: ", scope: Namespace",
			others: sibling, lost: []string{data}, want: "Failed/ClaimExists: (theirs)"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := backedUp(t, test.files, test.status, test.others...)
			w.Remove(test.lost...)
			w.Want(w.Operation("back", typeRestore, fromNightly+test.more).Begin(), test.want)
		})
	}
}

func TestScratchVolumeOfAReplacedPodWouldHang(t *testing.T) {
	w := newWorld(t, strings.Replace(web, "persistentVolumeClaim: {claimName: data}", "emptyDir: {}", 1), webPod)
	nightly := w.Operation("nightly", typeBackup, byFiles)
	nightly.Begin()
	w.Add(fileCopy(nightly, "", withFiles))
	w.Patch(withStatus(nightly, "phase: Completed"))
	w.Want(w.Operation("same-pod", typeRestore, fromNightly).Begin(), "Running/VeleroRestoreQueued")
	w.Remove(webPod)
	w.Want(w.Operation("new-pod", typeRestore, fromNightly).Begin(), "Failed/WorkloadExists: Deployment web")
}

func TestRestoreOfAnInstanceThatTheBackupLacks(t *testing.T) {
	w := backedUp(t, "", oneSnapshot)
	w.Add(ct.Instance("new"))
	back := w.Operation("back", typeRestore, fromNightly)
	back.Target, back.Operation.Spec.TargetRef.Name = w.Instance("new"), "new"
	w.Want(back.Begin(), "Failed/BackupNotUsable: no instance new")
}

func TestRestoreIsConfined(t *testing.T) {
	w := backedUp(t, "", oneSnapshot)
	w.Remove(data)
	spec := created(w, w.Operation("back", typeRestore, fromNightly)).Spec
	if !cmp.Equal(spec.IncludedNamespaces, []string{"tenant"}) || spec.NamespaceMapping != nil || !slices.Contains(spec.ExcludedResources, "*.rbac.authorization.k8s.io") {
		t.Errorf("spec = %+v", spec)
	}
	whole := created(w, w.Operation("whole", typeRestore, fromNightly+", scope: Namespace")).Spec
	for object, want := range map[string][2]bool{
		"helm.toolkit.fluxcd.io/name=app":                {true, true},
		"workload=web":                                   {true, true},
		"workload=web,helm.toolkit.fluxcd.io/name=other": {false, true},
		"workload=other":                                 {false, true},
		"owner=helm,name=app":                            {false, false},
	} {
		set, err := labels.ConvertSelectorToLabelsMap(object)
		w.Must(err)
		matches := func(s metav1.LabelSelector) bool {
			selector, err := metav1.LabelSelectorAsSelector(&s)
			w.Must(err)
			return selector.Matches(set)
		}
		if got := [2]bool{slices.ContainsFunc(spec.OrLabelSelectors, matches), slices.ContainsFunc(whole.OrLabelSelectors, matches)}; got != want {
			t.Errorf("%s: selected by scope Application and Namespace = %v, want %v", object, got, want)
		}
	}
	for i, more := range []string{"restorePVs: false", "excludedResources: [PVC]"} {
		if spec := created(w, w.Operation(fmt.Sprint("bare", i), typeRestore, fromNightly+", "+more)).Spec; *spec.RestorePVs || !slices.Contains(spec.ExcludedResources, "pods") {
			t.Errorf("%s: a restored Pod would overwrite its claim's files: %+v", more, spec)
		}
	}
}

func TestRestoreIsBounded(t *testing.T) {
	w := newWorld(t, stored("tenant", "tenant-uid"), `{apiVersion: ops.vworkspace.io/v1alpha1, kind: OperationTemplate, metadata: {name: large}, spec: {timeout: 6h}}`)
	for i, test := range []struct {
		template string
		timeout  appsv1alpha1.Duration
		want     string
		warned   bool
	}{{"restore.velero", "30m", "30m0s", false}, {"restore.velero", "24h", "1h0m0s", true}, {"large", "6h", "6h0m0s", false}, {"large", "24h", "6h0m0s", true}} {
		back := w.Operation(fmt.Sprint("back", i), typeRestore, "backupName: b")
		back.Operation.Spec.Template, back.Operation.Status.Admitted.Timeout = test.template, test.timeout
		warned := len(back.Admit().Warnings) > 0
		if got := created(w, back).Annotations["velero.io/pod-volume-timeout"]; got != test.want || warned != test.warned {
			t.Errorf("%+v: got %s, warned %t", test, got, warned)
		}
	}
}

func TestCopyIntoADeletedPodIsCancelled(t *testing.T) {
	w := backedUp(t, withFiles, "phase: Completed")
	w.Remove(data, web, webPod)
	back := w.Operation("back", typeRestore, fromNightly)
	back.Begin()
	w.Patch(withStatus(back, "phase: InProgress"))
	w.Add(webPod, inVelero("PodVolumeRestore", "copy", "labels: {velero.io/restore-name: "+back.ObjectName()+"}", "spec: {pod: {name: web-pod, uid: web-pod-uid}}"))
	cancelled := func() bool {
		w.Want(back.Observe(), "Running/VeleroRestoreInProgress")
		transfers, err := installed.transfers(t.Context(), w.Client, restoreKind, back.ObjectName())
		w.Must(err)
		return transfers[0].Spec.Cancel
	}
	if cancelled() {
		t.Fatal("cancelled while its Pod exists")
	}
	w.Remove(webPod)
	if !cancelled() {
		t.Fatal("it would hold up every tenant")
	}
	w.Patch(withStatus(back, "phase: PartiallyFailed"))
	w.Want(back.Observe(), "Failed/VeleroRestorePartiallyFailed: Pod web-pod was deleted")
}

func TestRestoreProvesItsData(t *testing.T) {
	const (
		// RESTORE stands for the Velero Restore's name.
		ours      = "velero.io/restore-name: RESTORE"
		succeeded = "Succeeded/VeleroRestoreSucceeded: data of 1 volume"
		missed    = "Failed/VolumesMissed: restored no data to data"
	)
	claim := func(labels, spec, phase string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, uid: new, labels: {%s}},
  spec: {storageClassName: fast, %s}, status: {phase: %s}}`, labels, spec, phase)
	}
	snapshot := func(labels string) string {
		return `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: s, labels: {` + labels + `}}, status: {readyToUse: true}}`
	}
	files := func(claimUID string) string {
		return inVelero("PodVolumeRestore", "copy", "labels: {"+ours+", velero.io/pvc-uid: "+claimUID+"}", "status: {phase: Completed}")
	}
	download := func(phase string) string {
		return inVelero("DataDownload", "copy", "labels: {"+ours+"}", "spec: {targetVolume: {namespace: tenant, pvc: data}}, status: {phase: "+phase+"}")
	}
	const source = "dataSource: {kind: VolumeSnapshot, name: s}"
	plain, fromSnapshot := claim(ours, "volumeName: data", "Bound"), claim(ours, "volumeName: data, "+source, "Bound")
	volume := `{apiVersion: v1, kind: PersistentVolume, metadata: {name: data, labels: {` + ours + `}}}`
	tests := []struct {
		name, files, status string
		objects             []string
		want                string
	}{
		{"files", withFiles, "phase: Completed", []string{plain, files("new")}, succeeded},
		{"files, but no Pod was restored", withFiles, "phase: Completed", []string{plain}, missed},
		{"files, into an earlier claim", withFiles, "phase: Completed", []string{plain, files("old")}, missed},
		{"a volume that had no files", "phase: Completed", "phase: Completed", []string{plain}, succeeded},
		{"data mover", "", oneSnapshot, []string{plain, download("Completed")}, succeeded},
		{"data mover cancelled", "", oneSnapshot, []string{plain, download("Canceled")}, missed},
		{"CSI", "", oneSnapshot, []string{fromSnapshot, snapshot(ours), ct.Volume("data")}, succeeded},
		{"CSI, from another snapshot", "", oneSnapshot, []string{fromSnapshot, snapshot(""), ct.Volume("data")}, missed},
		{"CSI, not yet bound", "", oneSnapshot, []string{claim(ours, source, "Pending"), snapshot(ours)}, "Running/VeleroRestoreInProgress: fill data"},
		{"CSI, awaiting a Pod", "", oneSnapshot, []string{claim(ours, source, "Pending"), snapshot(ours), ct.LazyClass}, "Succeeded/AwaitingConsumer"},
		{"the claim was created again first", "", oneSnapshot, []string{claim("", "", "Pending")}, missed},
		{"no claim", "", oneSnapshot, nil, missed},
		{"a provider's snapshot", "", "phase: Completed, volumeSnapshotsCompleted: 1", []string{plain, volume}, succeeded},
		{"only the volume's object", "", oneSnapshot, []string{plain, volume}, missed},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := backedUp(t, test.files, test.status)
			w.Remove(data, web, webPod)
			back := w.Operation("back", typeRestore, fromNightly)
			w.Want(back.Begin(), "Running/VeleroRestoreQueued")
			for _, object := range test.objects {
				w.Add(strings.ReplaceAll(object, "RESTORE", back.ObjectName()))
			}
			w.Patch(withStatus(back, restoredAll))
			result := back.Observe()
			w.Want(result, test.want)
			if strings.Contains(result.Message, "1 volumes") {
				t.Errorf("wrong plural: %s", result.Message)
			}
		})
	}
}

func TestBackupWithoutARecord(t *testing.T) {
	w := newWorld(t, stored("prod, tenant", ""), data, web)
	w.Want(w.Operation("over", typeRestore, "backupName: b").Begin(), "Failed/ClaimExists")
	w.Want(w.Operation("absent", typeRestore, "backupName: b, namespaceMapping: {test: tenant}").Begin(), "Failed/BackupNotUsable: does not hold namespace test")

	w.Remove(data, web)
	back := w.Operation("back", typeRestore, "backupName: b, scope: Namespace, namespaceMapping: {prod: tenant}")
	if spec := created(w, back).Spec; !cmp.Equal(spec.IncludedNamespaces, []string{"prod"}) || !cmp.Equal(spec.NamespaceMapping, map[string]string{"prod": "tenant"}) {
		t.Errorf("spec = %+v", spec)
	}
	w.Patch(withStatus(back, "phase: Completed"))
	w.Want(back.Observe(), "Failed/NothingRestored")
	w.Add(ct.Claim("unforeseen", "velero.io/restore-name: "+back.ObjectName()))
	w.Patch(withStatus(back, restoredAll))
	w.Want(back.Observe(), "Failed/VolumesMissed: unforeseen")
}
