package velero

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

const onlyTheApplication = "scope: Application"

// begun begins a Backup, and returns it with Velero's object.
func begun(w *ct.World, name, parameters string) (*ct.Operation, *backupObject) {
	w.T.Helper()
	operation := w.Operation(name, typeBackup, parameters)
	w.Want(operation.Begin(), "Running/VeleroBackupQueued")
	object, err := find[backupObject](w.T.Context(), installed, w.Client, backupKind, operation.ObjectName())
	w.Must(err)
	return operation, object
}

// wantSelected checks the names of the objects of a core kind that selectors match. No selector matches all.
func wantSelected(w *ct.World, selectors []metav1.LabelSelector, kind, want string) {
	w.T.Helper()
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind + "List"}}
	w.Must(w.Client.List(w.T.Context(), list, client.InNamespace(ct.Namespace)))
	var got []string
	for _, object := range list.Items {
		if len(selectors) == 0 || matchesAny(selectors, &object) {
			got = append(got, object.Name)
		}
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		w.T.Errorf("of kind %s it selects %v, want [%s]", kind, got, want)
	}
}

func mounting(claims ...string) string {
	var volumes, mounts []string
	for _, claim := range claims {
		volumes = append(volumes, fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}}", claim))
		mounts = append(mounts, fmt.Sprintf("{name: %s, mountPath: /%[1]s}", claim))
	}
	return fmt.Sprintf("spec: {volumes: [%s], containers: [{name: main, volumeMounts: [%s]}]}", strings.Join(volumes, ", "), strings.Join(mounts, ", "))
}

func podOf(name, labels, phase string, claims ...string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s},
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: any, uid: any, controller: true}]}, %s, status: {phase: %s}}`,
		name, labels, mounting(claims...), phase)
}

func TestApplicationBackupTakesItsOwnAndNoOther(t *testing.T) {
	ours := ct.Release("app")
	secret := func(name, labels string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {%s}}}`, name, labels)
	}
	w := newWorld(t, ct.Instance("other"),
		data, ct.Claim("existing", ""), ct.Deployment("web", ours, "existing"), ct.Pod("web", "existing", ""),
		ct.StatefulSet("db", ours), ct.Claim("data-db-0", "workload: db"),
		ct.Claim("of-job", ""), `{apiVersion: batch/v1, kind: Job, metadata: {name: seed, labels: {`+ours+`}}, spec: {template: {`+mounting("of-job")+`}}}`,
		ct.Claim("theirs", ct.Release("other")), ct.Claim("copy", "app.vworkspace.io/application-instance: app, ops.vworkspace.io/operation: uid"),
		// The selector of Deployment web is loose enough to match this neighbour.
		ct.Claim("stray", ""), podOf("stray", "workload: web", "Running", "stray"),
		secret("released", ours), secret("hook", ""), secret("history", "owner: helm, name: app"), secret("theirs", ""))
	w.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
  spec: {template: {spec: {containers: [{name: main, envFrom: [{secretRef: {name: hook}}, {secretRef: {name: absent}}]}]}}}}`)
	if w.Operation("any", typeBackup, onlyTheApplication).Admit().WholeNamespace || !w.Operation("all", typeBackup, "").Admit().WholeNamespace {
		t.Error("only scope Namespace must count as work on the whole namespace")
	}
	nightly, object := begun(w, "nightly", onlyTheApplication)
	const own = "data data-db-0 existing of-job"
	wantSelected(w, object.Spec.OrLabelSelectors, "PersistentVolumeClaim", own)
	wantSelected(w, object.Spec.OrLabelSelectors, "Pod", "")
	wantSelected(w, object.Spec.OrLabelSelectors, "Secret", "history hook "+partsOf(w, nightly)[0].Name+" released")
	record := claims.ReadRecord(object)
	if len(record.Instances) != 1 || strings.Join(record.ClaimNames(), " ") != own || object.Spec.ResourcePolicy != nil {
		t.Errorf("record = %+v, policy = %v", record, object.Spec.ResourcePolicy)
	}
	// A Restore finds them by the same labels.
	wantSelected(w, applicationSelectors(&record.Instances[0], true), "PersistentVolumeClaim", "copy "+own)
	w.Patch(withStatus(nightly, "phase: Completed, csiVolumeSnapshotsCompleted: 4"))
	w.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded: 4 of 4")

	w.Remove(ct.Deployment("web", ours, "existing"))
	_, object = begun(w, "later", onlyTheApplication)
	wantSelected(w, object.Spec.OrLabelSelectors, "PersistentVolumeClaim", "data data-db-0 of-job")
}

func wantMember(w *ct.World, claim, want string) {
	w.T.Helper()
	namespace, err := claims.Read(w.T.Context(), w.Client, ct.Namespace)
	w.Must(err)
	if got := namespace.Claim(claim).Labels[memberLabel("app")]; got != want {
		w.T.Errorf("claim %s is labelled %q, want %q", claim, got, want)
	}
}

func TestNeighbourOnASharedClaimKeepsItsDataOut(t *testing.T) {
	w := newWorld(t, data, ct.Claim("theirs", ""), ct.Claim("further", ""), ct.Claim("apart", ""),
		podOf("near", "", "Running", "data", "theirs"), podOf("far", "", "Running", "theirs", "further"))
	nightly, object := begun(w, "nightly", onlyTheApplication)
	for claim, want := range map[string]string{"data": "", "theirs": memberSkipped, "further": memberSkipped, "apart": ""} {
		wantMember(w, claim, want)
	}
	policy := `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: backups, name: ` + object.Spec.ResourcePolicy.Name + `}}`
	if !w.Exists(policy) {
		t.Error("the volume policy is missing")
	}
	w.Patch(withStatus(nightly, oneSnapshot))
	w.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded: 1 of 1")
	if w.Exists(policy) {
		t.Error("the volume policy outlives the Backup")
	}
}

func TestClaimWhoseFilesNoPodOffersIsSnapshotted(t *testing.T) {
	w := newWorld(t, data, podOf("cron", "", "Succeeded", "data"))
	nightly, _ := begun(w, "nightly", byFiles)
	wantMember(w, "data", memberBySnapshot)
	w.Patch(withStatus(nightly, oneSnapshot))
	w.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded: 1 of 1")

	begun(w, "files-only", byFiles+", snapshotVolumes: false")
	wantMember(w, "data", "")
	begun(w, "as-configured", "")
	wantMember(w, "data", memberBySnapshot)
	w.Add(podOf("starting", "", "Pending", "data"))
	begun(w, "later", byFiles)
	wantMember(w, "data", "")
}

func TestClaimThatWasNeverBoundFailsNothing(t *testing.T) {
	for scope, want := range map[string]string{"Namespace": "data theirs", "Application": "data"} {
		w := newWorld(t, data, ct.Claim("theirs", ""), ct.PendingClaim("stuck", ""), podOf("stuck", "", "Pending", "stuck"),
			podOf("done", "", "Succeeded", "deleted"), ct.PendingClaim("lazy", ct.Release("app")),
			ct.Deployment("web", ct.Release("app"), "lazy"), podOf("web", "workload: web", "Pending", "lazy"))
		nightly, object := begun(w, "nightly", "scope: "+scope)
		wantSelected(w, object.Spec.OrLabelSelectors, "PersistentVolumeClaim", want)
		wantSelected(w, object.Spec.OrLabelSelectors, "Pod", "")
		if record := claims.ReadRecord(object); strings.Join(record.ClaimNames(), " ") != want || !cmp.Equal(record.Instances[0].Claims, []string{"data"}) {
			t.Errorf("a Restore would expect %+v", record)
		}
		w.Patch(withStatus(nightly, "phase: Completed, csiVolumeSnapshotsCompleted: 2"))
		w.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded: 1 of 1 volume; left out, as never bound to a volume: lazy")

		w.Add(ct.Volume("lazy"))
		w.Patch(ct.Binding("lazy"))
		_, object = begun(w, "later", "scope: "+scope)
		wantSelected(w, object.Spec.OrLabelSelectors, "PersistentVolumeClaim", strings.Replace(want, "data", "data lazy", 1))
		wantSelected(w, object.Spec.OrLabelSelectors, "Pod", "web")
	}
}

func TestHostPathVolumeIsRefusedAtOnce(t *testing.T) {
	w := newWorld(t, data)
	w.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {csi: null, hostPath: {path: /srv}}}`)
	w.Want(w.Operation("files", typeBackup, byFiles).Begin(), "Failed/VolumeNotSupported: claim data is on a hostPath volume")
	objects, _ := begun(w, "objects", "snapshotVolumes: false")
	w.Patch(withStatus(objects, "phase: Completed"))
	w.Want(objects.Observe(), "Succeeded/VeleroBackupSucceeded: ask for no data of data")
}

// bindBack has volume data name its claim, as a restore in place requires.
func bindBack(w *ct.World) {
	w.T.Helper()
	namespace, err := claims.Read(w.T.Context(), w.Client, ct.Namespace)
	w.Must(err)
	w.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: data},
  spec: {claimRef: {namespace: tenant, name: data, uid: %q}}}`, namespace.Claim("data").UID))
}

func TestBackupSaysWhatFileCopiesSkip(t *testing.T) {
	w := newWorld(t, data, podOf("job", "", "Running", "data"), ct.LazyClass)
	bindBack(w)
	files, _ := begun(w, "files", byFiles)
	w.Add(fileCopy(files, "data", "phase: Completed"))
	w.Patch(withStatus(files, "phase: Completed"))
	w.Want(files.Observe(), "Succeeded/VeleroBackupSucceeded: CACHEDIR.TAG")

	snapshots, _ := begun(w, "snapshots", "")
	w.Patch(withStatus(snapshots, oneSnapshot))
	if message := snapshots.Observe().Message; strings.Contains(message, ";") {
		t.Errorf("a snapshot skips nothing, but: %s", message)
	}
}

func TestFailingSnapshotIsNamedAndEndedByACancellation(t *testing.T) {
	w := newWorld(t, data)
	nightly, _ := begun(w, "nightly", "")
	w.Patch(withStatus(nightly, "phase: InProgress"))
	snapshot := `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: s, labels: {velero.io/backup-name: ` +
		nightly.ObjectName() + `}}, spec: {source: {persistentVolumeClaimName: data}}, status: {error: {message: the array is full}}}`
	w.Add(snapshot)
	w.Want(nightly.Observe(), "Running/VeleroBackupInProgress: the snapshot of data is being tried again after an error: the array is full")
	w.Want(nightly.Stop(), "Running/VeleroBackupStopping")
	if w.Exists(snapshot) {
		t.Error("Velero would wait for the snapshot until the timeout")
	}
	w.Patch(withStatus(nightly, "phase: PartiallyFailed, errors: 2"))
	w.Want(nightly.Stop(), "Stopped/VeleroBackupStopped")
}

func TestBackupDependsOnNoAggregatedAPIThatItCanDoWithout(t *testing.T) {
	cluster := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		verbs := `"list", "get", "create", "delete"`
		switch {
		case strings.Contains(request.URL.Path, "down."):
			response.WriteHeader(http.StatusServiceUnavailable)
			return
		case strings.Contains(request.URL.Path, "metrics."):
			verbs = `"list", "get"`
		}
		response.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(response, `{"resources": [{"name": "things", "namespaced": true, "verbs": [%s]}]}`, verbs)
	}))
	defer cluster.Close()
	w := newWorld(t, `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app},
  status: {inventory: {entries: [{id: tenant_a_used.test_Thing, v: v1}]}}}`,
		`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: local}, spec: {group: local.test, version: v1}}`)
	for _, group := range []string{"down.test", "metrics.test", "used.test", "unused.test", "route.openshift.io", "ops.vworkspace.io"} {
		w.Add(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %s},
  spec: {group: %[1]s, version: v1, service: {name: server}}}`, group))
	}
	const own = operationsResource + " *.apps.vworkspace.io *.down.test *.ops.vworkspace.io"
	for i, test := range []struct{ parameters, excluded, says string }{
		{"", own + " things.unused.test", "any object of down.test; left out, as no release uses that aggregated API: any object of unused.test"},
		{`includedResources: ["*"]`, own, "any object of down.test"},
		{"includedResources: [things.unused.test]", operationsResource, ""},
	} {
		nightly := w.Operation(fmt.Sprint("backup-", i), typeBackup, test.parameters)
		nightly.Config = &rest.Config{Host: cluster.URL}
		nightly.Begin()
		object, err := find[backupObject](t.Context(), installed, w.Client, backupKind, nightly.ObjectName())
		w.Must(err)
		if got := strings.Join(object.Spec.ExcludedResources, " "); got != test.excluded {
			t.Errorf("with {%s} it excludes %s, want %s", test.parameters, got, test.excluded)
		}
		w.Patch(withStatus(nightly, "phase: Completed"))
		w.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded: "+test.says)
	}
}

func TestBackupSaysWhatARestoreInPlaceWouldRefuse(t *testing.T) {
	const static = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: kubernetes.io/no-provisioner}`
	for _, test := range []struct {
		objects      []string
		status, want string
	}{
		{[]string{data, static}, oneSnapshot, "would be refused: StorageClass fast of claim data"},
		{[]string{data, ct.LazyClass, ct.Deployment("theirs", ct.Release("other"), "data")}, oneSnapshot, "would be refused: Deployment theirs uses claim data"},
		{[]string{ct.LocalClaim("data", ct.Release("app"))}, "phase: Completed, volumeSnapshotsCompleted: 1", "only by hand, and not in place"},
	} {
		w := newWorld(t, test.objects...)
		bindBack(w)
		nightly, _ := begun(w, "nightly", "")
		w.Patch(withStatus(nightly, test.status))
		w.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded: "+test.want)
	}
}
