package velero

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

const stopping = "Running/VeleroRestoreStopping"

func configMap(name string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: backups, name: ` + name + `}}`
}

func pass(w *ct.World, duration time.Duration) {
	w.Clock.SetTime(w.Clock.Now().Add(duration))
}

func onlyTransfer(w *ct.World, restore string) transfer {
	w.T.Helper()
	transfers, err := installed.transfers(w.T.Context(), w.Client, restoreKind, restore)
	if err != nil || len(transfers) != 1 {
		w.T.Fatalf("got %v, %v", transfers, err)
	}
	return transfers[0]
}

func TestDismantle(t *testing.T) {
	begin := func(t *testing.T) *stagingTest {
		s := newStaging(t, "", "", copyThrough("web-pod", "data", "data", withFiles))
		s.request()
		return s
	}
	t.Run("takes a Restore out of the queue", func(t *testing.T) {
		s := begin(t)
		s.setPhase("New")
		s.Want(s.dismantle(), stopping)
		s.Want(s.dismantle(), "Succeeded/")
		if s.restore() != nil || s.Exists(configMap(s.name)) {
			t.Error("the Restore or its rules are left")
		}
	})
	t.Run("cancels a copy, and keeps the log until the Operation goes", func(t *testing.T) {
		s := begin(t)
		s.Add(fillOf(s.name, "phase: InProgress"))
		s.Want(s.dismantle(), stopping)
		if copied := onlyTransfer(s.World, s.name); !copied.Spec.Cancel || copied.finished() {
			t.Fatalf("the node agent must be asked first: %+v", copied)
		}
		s.Patch(fillOf(s.name, "phase: Canceled"))
		s.Want(s.dismantle(), stopping)
		s.setPhase("FinalizingPartiallyFailed")
		s.Want(s.dismantle(), "Succeeded/")
		if s.restore() == nil {
			t.Fatal("the log is gone")
		}
		s.op.Operation.DeletionTimestamp = new(metav1.Now())
		s.Want(s.dismantle(), "Succeeded/")
		if s.restore() != nil {
			t.Error("the Restore outlives its Operation")
		}
	})
	t.Run("ends a copy that the node agent doesn't", func(t *testing.T) {
		s := begin(t)
		s.Add(fillOf(s.name, "phase: Accepted"))
		s.Want(s.dismantle(), stopping)
		pass(s.World, cancelPatience)
		s.Want(s.dismantle(), stopping)
		if !onlyTransfer(s.World, s.name).finished() {
			t.Error("it holds up every tenant's Restores")
		}
		s.Want(s.dismantle(), "Succeeded/")
	})
	t.Run("doesn't wait for a Velero that is down", func(t *testing.T) {
		s := begin(t)
		s.Want(s.dismantle(), stopping)
		pass(s.World, abandonPatience)
		s.Want(s.dismantle(), "Succeeded/")
	})
	t.Run("copes without Velero's kinds", func(t *testing.T) {
		s := begin(t)
		s.Unserved = group
		s.Want(s.dismantle(), "Succeeded/")
		if s.Exists(configMap(s.name)) {
			t.Error("the rules are left")
		}
	})
}

func TestRestoreIntoADeletedNamespaceIsAbandoned(t *testing.T) {
	w := backedUp(t, "", oneSnapshot)
	w.Remove(data)
	back := w.Operation("back", typeRestore, fromNightly)
	back.Begin()
	w.Patch(withStatus(back, "phase: InProgress"))
	w.Want(back.Stop(), stopping)
	pass(w, time.Hour)
	w.Want(back.Stop(), stopping+": it is waited for")

	w.Patch(`{apiVersion: v1, kind: Namespace, metadata: {name: tenant, finalizers: [example.com/held]}}`)
	w.Remove(ct.NamespaceObject(ct.Namespace))
	w.Want(back.Stop(), stopping)
	object, err := find[restoreObject](t.Context(), installed, w.Client, restoreKind, back.ObjectName())
	w.Must(err)
	if object.Spec.NamespaceMapping[ct.Namespace] != nowhere {
		t.Error("Velero's last step would wait for the deleted claims")
	}
	pass(w, abandonPatience)
	w.Want(back.Stop(), "Stopped/VeleroRestoreStopped")
	if !w.Exists(configMap(back.ObjectName() + ".fence")) {
		t.Error("Velero would create the namespace again")
	}
}
