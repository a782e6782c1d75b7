package velero

import (
	"fmt"
	"strings"
	"testing"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// stored is the Completed Backup b of namespaces, made by an Operation if it has a namespace's UID.
func stored(namespaces, uid string) string {
	return inVelero("Backup", "b", fmt.Sprintf(`labels: {ops.vworkspace.io/operation: op}, annotations: {ops.vworkspace.io/namespace-uid: "%s"}`, uid),
		"spec: {includedNamespaces: ["+namespaces+"]}, status: {phase: Completed}")
}

func rightsOf(admission engines.Admission) string {
	var rights []string
	for _, r := range admission.Rights {
		rights = append(rights, fmt.Sprintf("%s %s/%s/%s@%s", r.Verb, r.Resource, r.Subresource, r.Name, r.Namespace))
	}
	return strings.Join(rights, ", ")
}

func TestRestoreRights(t *testing.T) {
	const (
		inProd     = "create operations/restore/@prod, create pods//@prod, list secrets//@prod"
		everywhere = "create operations/restore/@, create pods//@, list secrets//@"
	)
	tests := []struct {
		name, backup, more string
		fixed, unserved    bool
		rights, refusal    string
	}{
		{name: "made here", backup: stored("tenant", "tenant-uid")},
		{name: "made in an earlier namespace of this name", backup: stored("tenant", "old-uid"), rights: everywhere},
		{name: "made elsewhere", backup: stored("prod", "prod-uid"), rights: inProd},
		{name: "made in an earlier namespace of that name", backup: stored("prod", "old-uid"), rights: everywhere},
		{name: "made in a namespace that is gone", backup: stored("gone", "gone-uid"), rights: everywhere},
		{name: "an administrator's", backup: stored("tenant", ""), rights: everywhere},
		{name: "of several namespaces", backup: stored("tenant, prod", "tenant-uid"), rights: everywhere},
		{name: "none, which only the privileged may learn", rights: everywhere, refusal: "no such Velero Backup"},
		{name: "without Velero", unserved: true, rights: everywhere},
		{name: "fixed by a template", backup: stored("prod", "prod-uid"), fixed: true},
		{name: "mapped here", backup: stored("prod", "prod-uid"), more: ", namespaceMapping: {prod: tenant}", rights: inProd},
		{name: "mapped away", backup: stored("tenant", "tenant-uid"), more: ", namespaceMapping: {tenant: prod}", refusal: "must be tenant"},
		{name: "mapped from elsewhere", backup: stored("tenant", "tenant-uid"), more: ", namespaceMapping: {prod: tenant}", refusal: "is of namespace tenant"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t, ct.NamespaceObject("prod"))
			if test.backup != "" {
				w.Add(test.backup)
			}
			back := w.Operation("back", typeRestore, "backupName: b"+test.more)
			if test.fixed {
				back.Supplied = nil
			}
			if test.unserved {
				w.Unserved = group
			}
			admission := back.Admit()
			if got := rightsOf(admission); got != test.rights {
				t.Errorf("rights = %s, want %s", got, test.rights)
			}
			if err := admission.Errors.ToAggregate(); (err == nil) != (test.refusal == "") || !strings.Contains(fmt.Sprint(err), test.refusal) {
				t.Errorf("errors = %v, want %q", err, test.refusal)
			}
		})
	}
}

func TestMappingIntoAFixedBackupNeedsRights(t *testing.T) {
	w := newWorld(t, stored("", ""))
	back := w.Operation("back", typeRestore, "backupName: b, namespaceMapping: {prod: tenant}")
	back.Supplied.Raw = []byte(`{"namespaceMapping":{"prod":"tenant"}}`)
	if len(back.Admit().Rights) == 0 {
		t.Error("the requester could pick any namespace of the backup")
	}
}

func TestWholeNamespace(t *testing.T) {
	w := newWorld(t, stored("tenant", "tenant-uid"))
	if !w.Operation("a", typeBackup, "").Admit().WholeNamespace ||
		!w.Operation("b", typeRestore, "backupName: b, scope: Namespace").Admit().WholeNamespace ||
		w.Operation("c", typeRestore, "backupName: b").Admit().WholeNamespace {
		t.Error("want it for a Backup and a Restore of scope Namespace only")
	}
}

func TestStorageLocationRights(t *testing.T) {
	w := newWorld(t, inVelero("BackupStorageLocation", "main", "", "spec: {default: true}"), inVelero("BackupStorageLocation", "default", "", "spec: {}"))
	for name, want := range map[string]string{"main": "", "default": "use backupstoragelocations//default@backups", "none": "use backupstoragelocations//none@backups"} {
		if got := rightsOf(w.Operation(name, typeBackup, "storageLocation: "+name).Admit()); got != want {
			t.Errorf("%s: rights = %s, want %s", name, got, want)
		}
	}
	w.Unserved = group
	blind := w.Operation("blind", typeBackup, "storageLocation: main")
	if len(blind.Admit().Rights) != 1 {
		t.Error("without Velero no location is known to be the default")
	}
	blind.Supplied = nil
	if len(blind.Admit().Rights) != 0 {
		t.Error("a location that a template fixes needs no right")
	}
}

func TestSwappedBackupIsNotRestored(t *testing.T) {
	t.Run("replaced", func(t *testing.T) {
		w := newWorld(t, stored("tenant", "tenant-uid"))
		back := w.Operation("back", typeRestore, "backupName: b")
		back.Admit()
		w.Remove(stored("", ""))
		w.Want(back.Prepare(), "Failed/BackupNotFound")
		w.Add(stored("tenant", "tenant-uid"))
		w.Want(back.Prepare(), "Failed/BackupReplaced")
	})
	t.Run("edited", func(t *testing.T) {
		w := newWorld(t, stored("tenant", "tenant-uid"))
		back := w.Operation("back", typeRestore, "backupName: b")
		back.Admit()
		w.Patch(stored("prod", "prod-uid"))
		w.Want(back.Prepare(), "Failed/BackupReplaced")
	})
	t.Run("another's under the Operation's name", func(t *testing.T) {
		w := newWorld(t)
		nightly := w.Operation("nightly", typeBackup, "")
		back := w.Operation("back", typeRestore, "fromOperation: nightly")
		back.Admit()
		w.Add(strings.Replace(stored("tenant", "tenant-uid"), "name: b,", "name: "+nightly.ObjectName()+",", 1))
		w.Want(back.Prepare(), "Failed/BackupReplaced")
	})
}

func TestFromOperationMustBeABackup(t *testing.T) {
	w := newWorld(t)
	w.Operation("restore", typeRestore, "backupName: b")
	w.Add(`{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, metadata: {name: failed}, spec: {type: Backup, engine: velero}, status: {phase: Failed}}`,
		`{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, metadata: {name: snapshot}, spec: {type: Backup, engine: snapshot}}`,
		`{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, metadata: {name: theirs, namespace: prod}, spec: {type: Backup, engine: velero}}`)
	for source, want := range map[string]string{"restore": "must be a Backup", "failed": "is Failed", "snapshot": "by engine velero", "theirs": "no such Operation"} {
		if err := w.Operation("from-"+source, typeRestore, "fromOperation: "+source).Admit().Errors.ToAggregate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}
