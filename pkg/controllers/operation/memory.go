package operation

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// memory is what a process knows of an unfinished Operation beyond its status. All of it may be lost.
type memory struct {
	uid types.UID
	// tookLease says that this process moved the Operation to Running.
	tookLease bool
	// hasNoConflict is set once the look for a conflict after taking the lease has found none.
	hasNoConflict bool
	// startResult is Start's answer, kept in case storing it fails. While it is set, Start isn't called again.
	startResult *engines.Result
	// success is set while a Backup that has succeeded waits for its RestorePoint. The engine isn't called again.
	success *heldSuccess
	// errorShownAt is when an engine's error was last written to the status.
	errorShownAt time.Time
}

// memories holds each Operation's memory by its key.
type memories struct {
	byKey sync.Map
	// lostObject holds the UID of each Operation of which an engine object was seen to be deleted.
	lostObject sync.Map
}

// of returns an Operation's memory. Only the worker that reconciles the Operation uses it.
func (m *memories) of(op *opsv1alpha1.Operation) *memory {
	key := client.ObjectKeyFromObject(op)
	stored, _ := m.byKey.Load(key)
	known, ok := stored.(*memory)
	if !ok || known.uid != op.UID {
		known = &memory{uid: op.UID}
		m.byKey.Store(key, known)
	}
	return known
}

func (m *memories) hasLostObject(op *opsv1alpha1.Operation) bool {
	uid, _ := m.lostObject.Load(client.ObjectKeyFromObject(op))
	return uid == op.UID
}

func (m *memories) forget(key types.NamespacedName) {
	m.byKey.Delete(key)
	m.lostObject.Delete(key)
}
