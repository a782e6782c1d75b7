package operation

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/startgate"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// read returns nil for an object that doesn't exist. The caller must not change what it gets.
func read[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

func readTarget(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation) (*appsv1alpha1.ApplicationInstance, error) {
	return read[appsv1alpha1.ApplicationInstance](ctx, reader, op.Namespace, op.Spec.TargetRef.Name)
}

func readCluster(ctx context.Context, reader client.Reader) (*opsv1alpha1.Cluster, error) {
	var list opsv1alpha1.ClusterList
	if err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("reading the Cluster: %w", err)
	}
	return policy.Oldest(policy.Pointers(list.Items)), nil
}

// relatives are the objects whose fate can end an Operation.
type relatives struct {
	// instance has the target's name, but may be another than was admitted. Either may be nil.
	instance *appsv1alpha1.ApplicationInstance
	parent   *opsv1alpha1.Operation
}

func (r *reconciler) readRelatives(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation) (relatives, error) {
	instance, err := readTarget(ctx, reader, op)
	if err != nil {
		return relatives{}, err
	}
	parent, err := r.readParent(ctx, reader, op)
	return relatives{instance: instance, parent: parent}, err
}

// readQueue gathers what an Operation's start depends on. Other instances than its own
// target come from the cache: they settle only who goes first.
func (r *reconciler) readQueue(ctx context.Context, reader client.Reader, op *opsv1alpha1.Operation, target *appsv1alpha1.ApplicationInstance, others []*opsv1alpha1.Operation) (policy.Queue, error) {
	queue := policy.Queue{
		Namespace: &corev1.Namespace{}, Operations: others, Now: r.clock.Now(),
		Targets: map[string]*appsv1alpha1.ApplicationInstance{target.Name: target},
	}
	err := reader.Get(ctx, client.ObjectKey{Name: op.Namespace}, queue.Namespace)
	if err != nil {
		return queue, err
	}
	for _, name := range queue.TargetNames(op) {
		if name != target.Name {
			if queue.Targets[name], err = read[appsv1alpha1.ApplicationInstance](ctx, r.cache, op.Namespace, name); err != nil {
				return queue, err
			}
		}
	}
	fleetOp, err := readFleet(ctx, reader, op)
	if err != nil {
		return queue, err
	}
	if startgate.IgnoresWindows(fleetOp) {
		queue.UrgentFleet = fleetOp.UID
	}
	queue.Cluster, err = readCluster(ctx, reader)
	return queue, err
}

// listRivals lists what an Operation's start may depend on. Most commands depend on nothing, and
// learn that from an empty list, so a thousand of them don't each read the other 999.
func (r *reconciler) listRivals(ctx context.Context, op *opsv1alpha1.Operation, phases ...opsv1alpha1.OperationPhase) ([]*opsv1alpha1.Operation, error) {
	if policy.MeetsOnlyExclusive(op) {
		if exclusive, err := r.listLive(ctx, op.Namespace, client.MatchingFields{"status.admitted.exclusive": "true"}, phases); len(exclusive) == 0 {
			return nil, err
		}
	}
	return r.listLive(ctx, op.Namespace, client.MatchingFields{}, phases)
}

// listLive lists a namespace's Operations in the given phases. With the phases in the order
// of life, one that moves on between two lists is still seen, and in its later phase.
func (r *reconciler) listLive(ctx context.Context, namespace string, selector client.MatchingFields, phases []opsv1alpha1.OperationPhase) ([]*opsv1alpha1.Operation, error) {
	var ops []*opsv1alpha1.Operation
	position := map[types.UID]int{}
	for _, phase := range phases {
		var list opsv1alpha1.OperationList
		selector["status.phase"] = string(phase)
		if err := r.live.List(ctx, &list, client.InNamespace(namespace), selector); err != nil {
			return nil, fmt.Errorf("listing the %s Operations: %w", phase, err)
		}
		for i := range list.Items {
			op := &list.Items[i]
			if at, seen := position[op.UID]; seen {
				ops[at] = op
				continue
			}
			position[op.UID] = len(ops)
			ops = append(ops, op)
		}
	}
	return ops, nil
}
