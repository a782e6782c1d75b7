package fleet

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// byFleet indexes Operations by a FleetOperation's UID, followed by one of the keys below.
const byFleet = "fleet"

const (
	ownKey       = "/own"
	childKey     = "/child"
	pendingKey   = "/pending"
	startableKey = "/startable"
)

func failedKey(run int64) string {
	return fmt.Sprintf("/failed/%d", run)
}

var indexers = toolscache.Indexers{byFleet: func(object any) ([]string, error) {
	op := object.(*opsv1alpha1.Operation)
	uid := string(fleetpolicy.UIDOf(op))
	if uid == "" {
		if admitted := op.Status.Admitted; admitted != nil && admitted.Fleet != nil {
			return []string{string(admitted.Fleet.UID) + childKey}, nil
		}
		return nil, nil
	}
	keys := []string{uid + ownKey}
	if isPending(op) {
		keys = append(keys, uid+pendingKey)
	}
	if isPending(op) && outsideWait(op) == nil {
		keys = append(keys, uid+startableKey)
	}
	if fleetpolicy.CountsAsFailure(op) {
		keys = append(keys, uid+failedKey(fleetpolicy.RunOf(op)))
	}
	return keys, nil
}}

// outsideWait returns the condition Blocked of an Operation that waits for more than its turn, such as for a window.
func outsideWait(op *opsv1alpha1.Operation) *metav1.Condition {
	blocked := meta.FindStatusCondition(op.Status.Conditions, opsv1alpha1.ConditionBlocked)
	if !isPending(op) || blocked == nil || blocked.Status != metav1.ConditionTrue {
		return nil
	}
	switch blocked.Reason {
	case opsv1alpha1.ReasonFleetBusy, opsv1alpha1.ReasonFleetPaused, opsv1alpha1.ReasonEngineBusy:
		return nil
	}
	return blocked
}

const (
	// cachePatience is how long the cache may lack an object before we ask whether it was deleted.
	cachePatience = 10 * time.Second
	pageSize      = 500
)

// ledger is a FleetOperation's Operations: the cache's, and those of which this process knows better.
// Once it has been read from the server it lacks none, however far the cache is behind.
type ledger struct {
	uid   types.UID
	cache toolscache.Indexer
	live  client.Reader
	clock clock.PassiveClock

	isComplete bool
	ahead      map[types.NamespacedName]entry
}

// entry is an Operation that the cache lacks, or has an older state of. It has no Operation while a creation's outcome is unknown.
type entry struct {
	op     *opsv1alpha1.Operation
	readAt time.Time
}

func (l *ledger) set(key types.NamespacedName, known entry) {
	if l.ahead == nil {
		l.ahead = map[types.NamespacedName]entry{}
	}
	l.ahead[key] = known
}

// note takes in an Operation as the server has just returned it.
func (l *ledger) note(op *opsv1alpha1.Operation) {
	if !l.isCached(op) {
		l.set(client.ObjectKeyFromObject(op), entry{op, l.clock.Now()})
	}
}

// doubt takes note of an Operation that may or may not have been created.
func (l *ledger) doubt(op *opsv1alpha1.Operation) {
	l.set(client.ObjectKeyFromObject(op), entry{})
}

func (l *ledger) isCached(op *opsv1alpha1.Operation) bool {
	cached := find[opsv1alpha1.Operation](l.cache, client.ObjectKeyFromObject(op).String())
	if cached == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(cached.ResourceVersion, op.ResourceVersion)
	return err != nil || order >= 0
}

// complete reads what an earlier process has created and the cache may lack.
func (l *ledger) complete(ctx context.Context) error {
	for next := ""; !l.isComplete; l.isComplete = next == "" {
		var page opsv1alpha1.OperationList
		own := client.MatchingLabels{opsv1alpha1.FleetOperationLabel: string(l.uid)}
		if err := l.live.List(ctx, &page, own, client.Limit(pageSize), client.Continue(next)); err != nil {
			return fmt.Errorf("listing the Operations: %w", err)
		}
		for i := range page.Items {
			l.note(&page.Items[i])
		}
		next = page.Continue
	}
	return nil
}

// all returns the Operations of all runs, without children.
func (l *ledger) all(ctx context.Context) ([]*opsv1alpha1.Operation, error) {
	for key, known := range l.ahead {
		if known.op != nil && l.isCached(known.op) {
			delete(l.ahead, key)
		} else if known.op == nil || l.clock.Since(known.readAt) >= cachePatience {
			op := &opsv1alpha1.Operation{}
			if err := l.live.Get(ctx, key, op); apierrors.IsNotFound(err) {
				delete(l.ahead, key)
			} else if err != nil {
				return nil, fmt.Errorf("reading Operation %s: %w", key, err)
			} else {
				l.ahead[key] = entry{op, l.clock.Now()}
			}
		}
	}
	var ops []*opsv1alpha1.Operation
	for _, op := range l.indexed(ownKey) {
		if _, isOutdated := l.ahead[client.ObjectKeyFromObject(op)]; !isOutdated {
			ops = append(ops, op)
		}
	}
	for _, known := range l.ahead {
		ops = append(ops, known.op)
	}
	return ops, nil
}

// indexed reads the cache alone.
func (l *ledger) indexed(key string) []*opsv1alpha1.Operation {
	// The only possible error is an unknown index.
	objects, _ := l.cache.ByIndex(byFleet, string(l.uid)+key)
	ops := make([]*opsv1alpha1.Operation, len(objects))
	for i, object := range objects {
		ops[i] = object.(*opsv1alpha1.Operation)
	}
	return ops
}

// startable counts the pending Operations that wait for nothing but their turn. Its cost doesn't grow with the fleet.
func (l *ledger) startable() int {
	count := 0
	for key, known := range l.ahead {
		switch {
		case known.op == nil:
		case l.isCached(known.op):
			delete(l.ahead, key)
		case isPending(known.op) && outsideWait(known.op) == nil:
			count++
		}
	}
	return count + len(l.indexed(startableKey))
}

func operationError(doing string, op *opsv1alpha1.Operation, err error) error {
	return fmt.Errorf("%s Operation %s/%s: %w", doing, op.Namespace, op.Name, err)
}
