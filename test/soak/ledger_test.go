package soak

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ledger remembers what the tenants were told, and what they asked to be deleted.
// No two of a namespace's objects ever have the same name.
type ledger struct {
	mu sync.Mutex
	// acknowledged holds the last answer about each object that must still exist.
	acknowledged map[client.ObjectKey]receipt
	doomed       map[client.ObjectKey]bool
	writes       int
}

type receipt struct {
	revision, generation int64
}

func receiptOf(object client.Object) receipt {
	// Our server's versions are etcd's revisions. Any other counts as the oldest.
	revision, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	return receipt{revision, object.GetGeneration()}
}

// note takes the outcome of a write, whose answer is in object.
func (l *ledger) note(object client.Object, err error) error {
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes++
	if key := client.ObjectKeyFromObject(object); !l.doomed[key] {
		l.acknowledged[key] = receiptOf(object)
	}
	return nil
}

// doom is called before a deletion is asked for. Without a name it is the namespace's.
func (l *ledger) doom(key client.ObjectKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.doomed[key] = true
	for other := range l.acknowledged {
		if other == key || key.Name == "" && other.Namespace == key.Namespace {
			delete(l.acknowledged, other)
		}
	}
}

func (l *ledger) isDoomed(key client.ObjectKey) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.doomed[key] || l.doomed[client.ObjectKey{Namespace: key.Namespace}]
}

// audit compares a namespace's objects, read after the last write to them, with what was acknowledged.
func (l *ledger) audit(namespace string, objects []client.Object, found *breaches) {
	stored := map[string]receipt{}
	for _, object := range objects {
		stored[object.GetName()] = receiptOf(object)
		if object.GetDeletionTimestamp() != nil && !l.isDoomed(client.ObjectKeyFromObject(object)) && !strings.HasPrefix(object.GetName(), scheduleName) {
			found.add(writesLast, "%s/%s is being deleted unasked", namespace, object.GetName())
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, told := range l.acknowledged {
		if now := stored[key.Name]; key.Namespace == namespace && (now.revision < told.revision || now.generation < told.generation) {
			found.add(writesLast, "%s was acknowledged at %+v, and is at %+v", key, told, now)
			delete(l.acknowledged, key)
		}
	}
}

func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Sprintf("the tenants had %d writes acknowledged, and asked for %d deletions", l.writes, len(l.doomed))
}
