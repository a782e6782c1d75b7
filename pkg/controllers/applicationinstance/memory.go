package applicationinstance

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// cachePatience bounds the wait for a cache to show our own write. It never
// will if the object has been deleted since.
const cachePatience = 5 * time.Second

// memory spares reads and writes. Nothing in it is needed after a restart.
type memory struct {
	mutex sync.Mutex
	notes map[types.NamespacedName]*note
}

// note is what is remembered of one instance. Only that instance's reconciliation uses it.
type note struct {
	uid types.UID
	// written holds, by "<kind>/<name>", our writes that the caches have yet to show.
	written map[string]write
	// document and secretValues are the last verdicts on the values that spec.values and spec.secretValues refer to.
	document, secretValues *document
	// waiting names the step that Flux has been at since waitingSince, and isOverdue tells that it has taken too long.
	waiting      string
	waitingSince time.Time
	isOverdue    bool
	// awaited names the revision whose workloads have been awaited since awaitedSince, where Helm doesn't wait.
	awaited      string
	awaitedSince time.Time
	// revisions holds the current revisions of the Helm release, by the UIDs of their Secrets.
	revisions map[types.UID]contents
	// shortages holds the workloads that lack replicas, by kind and name. It is nil until they have been looked at.
	shortages map[string]shortage
	// attempt is the last revision that was seen under way, and suspect the Pod that is likeliest to make it fail.
	attempt types.UID
	suspect *suspect
	// replacedPods holds, by name, the spec of its StatefulSet for which a Pod was last replaced.
	replacedPods map[string]string
	// recorded is the newest revision for which the ControllerRevisions have been seen to, if they have.
	recorded *int64
	// guardedSecrets holds the verdicts on kept Secrets, by the names of their copies.
	guardedSecrets map[string]guardedSecret
}

type write struct {
	resourceVersion string
	at              time.Time
}

func (m *memory) of(instance *appsv1alpha1.ApplicationInstance) *note {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	key := client.ObjectKeyFromObject(instance)
	if known := m.notes[key]; known != nil && known.uid == instance.UID {
		return known
	}
	if m.notes == nil {
		m.notes = map[types.NamespacedName]*note{}
	}
	m.notes[key] = &note{uid: instance.UID}
	return m.notes[key]
}

func (m *memory) forget(key types.NamespacedName) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.notes, key)
}

func (n *note) wrote(kind string, object client.Object, now time.Time) {
	if n.written == nil {
		n.written = map[string]write{}
	}
	n.written[kind+"/"+object.GetName()] = write{object.GetResourceVersion(), now}
}

// behind reports whether a cached object is older than our last write to it.
// The version is empty for an object that the cache lacks.
func (n *note) behind(kind, name, cached string, now time.Time) bool {
	key := kind + "/" + name
	last, pending := n.written[key]
	if !pending {
		return false
	}
	if order, err := resourceversion.CompareResourceVersion(cached, last.resourceVersion); (err != nil || order < 0) && now.Sub(last.at) < cachePatience {
		return true
	}
	if delete(n.written, key); len(n.written) == 0 {
		n.written = nil
	}
	return false
}
