package velero

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// listed is a Backup of the whole namespace, with its RestorePoint, and the parts that Velero has stored.
type listed struct {
	*ct.World
	nightly *ct.Operation
	parts   []corev1.Secret
}

func newListed(t *testing.T) listed {
	t.Helper()
	w := newWorld(t, data, password, fastClass, ct.Instance("other"), ct.Claim("theirs", ct.Release("other")))
	nightly := w.Operation("nightly", typeBackup, "")
	w.Must(nightly.Admit().Errors.ToAggregate())
	if got := nightly.Prepare().Outputs["restorePoint"]; got != nightly.ObjectName() {
		t.Errorf("output restorePoint = %q", got)
	}
	nightly.Start()
	parts := partsOf(w, nightly)
	w.Patch(withStatus(nightly, "phase: Completed, csiVolumeSnapshotsCompleted: 2"))
	w.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded")
	w.Add(ct.Point(nightly, ct.Namespace, "name: "+nightly.ObjectName()))
	return listed{w, nightly, parts}
}

// plan admits and plans a restore in place.
func (l listed) plan(back *ct.Operation) staging.Contents {
	l.T.Helper()
	l.Must(back.Admit().Errors.ToAggregate())
	l.Want(back.Call(stager{installed}.Plan), "Running/VeleroRestoreQueued")
	contents, err := stager{installed}.Contents(back.Run)
	l.Must(err)
	return contents
}

func (l listed) annotate(key, value string) {
	l.Patch(inVelero("Backup", l.nightly.ObjectName(), fmt.Sprintf("annotations: {%s: %q}", key, value), "spec: {}"))
}

func TestRestoreByPoint(t *testing.T) {
	ct.WantInvalid(t, New(""), typeRestore, "restorePoint: a, backupName: b", "may not be set together with backupName")
	ct.WantInvalid(t, New(""), typeRestore, "restorePoint: a, fromOperation: b", "may not be set together with fromOperation")
	l := newListed(t)
	l.Must(l.Client.Delete(t.Context(), l.nightly.Operation))
	l.Remove(data)
	// The namespace is a later one of the same name, which has been given the point.
	l.Remove(ct.NamespaceObject(ct.Namespace))
	l.Add(`{apiVersion: v1, kind: Namespace, metadata: {name: tenant, uid: later}}`)
	back := l.Operation("back", typeRestore, "restorePoint: point")
	if rights := rightsOf(back.Admit()); rights != "" {
		t.Errorf("rights = %s", rights)
	}
	if got := created(l.World, back).Spec.BackupName; got != l.nightly.ObjectName() {
		t.Errorf("it restores Backup %s", got)
	}
	l.annotate(namespaceUIDAnnotation, "another")
	l.Want(back.Prepare(), "Failed/BackupReplaced: Velero Backup")
	if err := back.Admit().Errors.ToAggregate(); !strings.Contains(fmt.Sprint(err), "deleted or replaced") {
		t.Errorf("a point whose Backup is another: %v", err)
	}
}

func TestReplacedPointIsNotRestored(t *testing.T) {
	l := newListed(t)
	back, point := l.Operation("back", typeRestore, "restorePoint: point"), ct.Point(l.nightly, ct.Namespace, "")
	back.Admit()
	l.Remove(point)
	l.Add(point)
	l.Want(back.Prepare(), "Failed/BackupReplaced: RestorePoint")
}

func TestBackupNameThatIsAnOperation(t *testing.T) {
	l := newListed(t)
	l.Remove(data)
	back := l.Operation("back", typeRestore, "backupName: nightly")
	if rights := rightsOf(back.Admit()); rights != "" || created(l.World, back).Spec.BackupName != l.nightly.ObjectName() {
		t.Errorf("rights = %s, facts = %v", rights, back.Operation.Status.Admitted.Facts)
	}
	if admission := l.Operation("of-restore", typeRestore, "backupName: back").Admit(); len(admission.Rights) == 0 {
		t.Error("a Restore's name stands for a backup")
	}
	l.Add(strings.Replace(stored("prod", ""), "name: b,", "name: nightly,", 1))
	if admission := back.Admit(); len(admission.Rights) == 0 || admission.Facts[factBackupName] != "nightly" {
		t.Errorf("a Velero Backup of that name must come first, got %v", admission.Facts)
	}
}

func TestDescribeIsOfThatBackupAndInstance(t *testing.T) {
	l := newListed(t)
	describe := func(back *ct.Operation) (*bundle.Description, error) {
		return stager{installed}.Describe(t.Context(), back.Run)
	}
	clone := l.RestoreFrom("test", ct.Namespace)
	if contents := l.plan(clone); len(contents.Claims) != 1 || contents.Claims[0].Name != "data" || contents.Origin.Release != "app" {
		t.Errorf("a clone gets %+v", contents)
	}
	own, err := describe(clone)
	if l.Must(err); !own.HoldsApplication() {
		t.Fatal("a clone gets no Description")
	}
	neighbour := l.Operation("neighbour", typeRestore, "fromOperation: nightly, inPlace: true")
	neighbour.Target, neighbour.Operation.Spec.TargetRef.Name = l.Instance("other"), "other"
	l.plan(neighbour)
	if got, err := describe(neighbour); got != nil || err != nil {
		t.Errorf("a neighbour gets %v, %v", got, err)
	}
	ofOperation, ofNamespace := *own, *own
	ofOperation.Source.OperationUID, ofNamespace.Source.NamespaceUID = "another", "another"
	for _, forged := range []bundle.Description{ofOperation, ofNamespace} {
		encoded, err := forged.Encode()
		l.Must(err)
		l.annotate(bundle.DescriptionAnnotation, encoded)
		if got, err := describe(clone); got != nil || !bundle.IsUnreadable(err) {
			t.Errorf("from %+v it gets %v, %v", forged.Source, got, err)
		}
	}
	l.annotate(bundle.DescriptionAnnotation, "")
	if got, err := describe(clone); got != nil || err != nil {
		t.Errorf("from an earlier release's backup it gets %v, %v", got, err)
	}
}

func TestFetchBundle(t *testing.T) {
	area := staging.Area{Namespace: "staging"}
	for _, test := range []struct {
		name, status, want string
		restored           func(part corev1.Secret) []corev1.Secret
	}{
		{"whole", "phase: Completed", "Succeeded/", func(part corev1.Secret) []corev1.Secret { return []corev1.Secret{part} }},
		{"missing", "phase: Completed", "Failed/BackupNotUsable: " + bundle.PartLabel, func(corev1.Secret) []corev1.Secret { return nil }},
		{"changed", "phase: Completed", "Failed/BackupNotUsable: were changed", func(part corev1.Secret) []corev1.Secret {
			part.Data = map[string][]byte{"part": []byte("forged")}
			return []corev1.Secret{part}
		}},
		{"no bucket", "phase: Failed, failureReason: timeout", "Failed/VeleroRestoreFailed: timeout",
			func(corev1.Secret) []corev1.Secret { return nil }},
	} {
		t.Run(test.name, func(t *testing.T) {
			l := newListed(t)
			clone := l.RestoreFrom("test", ct.Namespace)
			l.plan(clone)
			fetch := func(want string) *bundle.Captured {
				captured, result, err := stager{installed}.FetchBundle(t.Context(), clone.Run, area)
				l.Must(err)
				l.Want(result, want)
				return captured
			}
			fetch("Running/VeleroRestoreQueued")
			fetch("Running/VeleroRestoreQueued")
			object, err := find[restoreObject](t.Context(), installed, l.Client, restoreKind, fetchName(clone.Run))
			l.Must(err)
			if spec := object.Spec; !slices.Equal(spec.IncludedResources, []string{"secrets"}) ||
				spec.NamespaceMapping["tenant"] != "staging" ||
				!matchesAny(spec.OrLabelSelectors, &l.parts[0]) || matchesAny(spec.OrLabelSelectors, &corev1.Secret{}) {
				t.Errorf("Restore = %+v", spec)
			}
			for _, part := range test.restored(l.parts[0]) {
				part.Namespace, part.ResourceVersion = area.Namespace, ""
				l.Must(l.Client.Create(t.Context(), &part))
			}
			l.Patch(inVelero("Restore", object.Name, "", "status: {"+test.status+"}"))
			if captured := fetch(test.want); test.name == "whole" {
				wantPassword(l.World, captured)
			}
		})
	}
}

func TestDismantleEndsTheFetch(t *testing.T) {
	l, area := newListed(t), staging.Area{Namespace: "staging"}
	clone := l.RestoreFrom("test", ct.Namespace)
	l.plan(clone)
	_, _, err := stager{installed}.FetchBundle(t.Context(), clone.Run, area)
	l.Must(err)
	var rules corev1.ConfigMap
	l.Must(l.Client.Get(t.Context(), client.ObjectKey{Namespace: installed.namespace, Name: fetchName(clone.Run)}, &rules))
	if text := rules.Data["rules.yaml"]; !strings.Contains(text, `"path":"/metadata/finalizers","value":"[]"`) {
		t.Errorf("a tenant's finalizer would come along: %s", text)
	}
	for _, want := range []engines.Outcome{engines.Running, engines.Succeeded} {
		result, err := stager{installed}.Dismantle(t.Context(), clone.Run, area)
		if l.Must(err); result.Outcome != want {
			t.Fatalf("got %+v, want %s", result, want)
		}
	}
	if l.Exists(inVelero("Restore", rules.Name, "", "spec: {}")) ||
		l.Client.Get(t.Context(), client.ObjectKeyFromObject(&rules), &rules) == nil {
		t.Error("the Restore or its rules are left")
	}
}

// The controller that deletes a RestorePoint has no Operation, and no rights in the tenant's namespace.
func TestDeletingAPointLooksForNoParts(t *testing.T) {
	l := newListed(t)
	l.parts[0].ResourceVersion = ""
	l.Must(l.Client.Create(t.Context(), &l.parts[0]))
	l.nightly.Deployer, l.nightly.DeleteData = nil, true
	l.Want(l.nightly.Call(NewArchive(installed.namespace).Delete), "Running/VeleroBackupDeleting")
}
