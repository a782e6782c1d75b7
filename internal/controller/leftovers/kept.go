package leftovers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The room that kept logs may take in the cluster's etcd, as they are stored: compressed. Kept plans have as much again.
const (
	namespaceRoom = 16 << 20
	totalRoom     = 128 << 20
	// leastSize is what the shortest log counts as, which bounds the number of Secrets.
	leastSize = 32 << 10
)

// keptSweeper deletes the kept logs or plans whose Operation is gone, and the oldest of those that have no room.
type keptSweeper struct {
	// label is the one that its Secrets have.
	label string
	// isNeeded tells the Operations whose Secrets stay even without room. It may be nil.
	isNeeded func(*opsv1alpha1.Operation) bool
	// secrets is a cache of their metadata. Client reads Operations from a cache too.
	secrets client.Reader
	client  client.Client
	live    client.Reader
}

// Reconcile takes the name of the namespace that holds the Secrets.
func (s *keptSweeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	secrets, err := listMetadata(ctx, s.secrets, "Secret", request.Name)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("listing the Secrets with the label %s: %w", s.label, err)
	}
	var (
		wanted, orphans []metav1.PartialObjectMetadata
		errs            []error
	)
	for _, secret := range secrets {
		switch op, err := s.operationOf(ctx, keptlog.DescribeAs(s.label, &secret)); {
		case err != nil:
			errs = append(errs, err)
		case op == nil:
			orphans = append(orphans, secret)
		case s.isNeeded == nil || !s.isNeeded(op):
			wanted = append(wanted, secret)
		}
	}
	for _, secret := range append(orphans, withoutRoom(wanted)...) {
		doomed := metadataOf("Secret")
		doomed.Namespace, doomed.Name = secret.Namespace, secret.Name
		if err := s.client.Delete(ctx, doomed, client.Preconditions{UID: &secret.UID}); client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("deleting Secret %s: %w", secret.Name, err))
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// operationOf returns nil if the Operation is gone. It believes the cache only where that has the Operation.
func (s *keptSweeper) operationOf(ctx context.Context, kept keptlog.Entry) (*opsv1alpha1.Operation, error) {
	if kept.Operation.Name == "" {
		return nil, nil
	}
	for _, reader := range []client.Reader{s.client, s.live} {
		var op opsv1alpha1.Operation
		if err := reader.Get(ctx, kept.Operation, &op, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading Operation %s: %w", kept.Operation, err)
		}
		if op.UID == kept.OperationUID {
			return &op, nil
		}
	}
	return nil, nil
}

// withoutRoom returns the Secrets that must go. Each is the oldest of the namespace that has the
// most, so that a tenant who makes many pushes out nobody else's.
func withoutRoom(secrets []metav1.PartialObjectMetadata) (doomed []metav1.PartialObjectMetadata) {
	sizeOf := func(secret metav1.PartialObjectMetadata) int { return max(keptlog.Describe(&secret).Size, leastSize) }
	slices.SortFunc(secrets, func(a, b metav1.PartialObjectMetadata) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	oldestFirst, used, total := map[string][]metav1.PartialObjectMetadata{}, map[string]int{}, 0
	for _, secret := range secrets {
		namespace := keptlog.Describe(&secret).Operation.Namespace
		oldestFirst[namespace] = append(oldestFirst[namespace], secret)
		used[namespace] += sizeOf(secret)
		total += sizeOf(secret)
	}
	namespaces := slices.Sorted(maps.Keys(used))
	for total > 0 {
		largest := slices.MaxFunc(namespaces, func(a, b string) int { return cmp.Compare(used[a], used[b]) })
		if used[largest] <= namespaceRoom && total <= totalRoom {
			break
		}
		oldest := oldestFirst[largest][0]
		oldestFirst[largest], doomed = oldestFirst[largest][1:], append(doomed, oldest)
		used[largest] -= sizeOf(oldest)
		total -= sizeOf(oldest)
	}
	return doomed
}
