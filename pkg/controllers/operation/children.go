package operation

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// readParent returns nil for an Operation that is no child, or whose parent is gone.
func (r *reconciler) readParent(ctx context.Context, reader client.Reader, child *opsv1alpha1.Operation) (*opsv1alpha1.Operation, error) {
	uid := policy.ParentUID(child)
	if uid == "" {
		return nil, nil
	}
	// The cache that delivered the child has seen the parent, which is older.
	cached := r.operations.withUID(child.Namespace, uid)
	if cached == nil {
		return nil, nil
	}
	parent, err := read[opsv1alpha1.Operation](ctx, reader, child.Namespace, cached.Name)
	if parent == nil || parent.UID != uid {
		return nil, err
	}
	return parent, nil
}

// unfinishedParent returns the cached parent of a child, or nil if there is none or it has finished.
func (r *reconciler) unfinishedParent(child *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	for _, parent := range r.operations.lookUp(byUID, string(policy.ParentUID(child))) {
		if !parent.Status.Phase.Terminal() {
			return parent
		}
	}
	return nil
}

// isParentsWayBack reports whether an Operation is the Backup that its parent would restore after a failure.
// A workflow's children are its own business: it may delete one, and wait until that is gone.
func (r *reconciler) isParentsWayBack(child *opsv1alpha1.Operation) bool {
	parent := r.unfinishedParent(child)
	isGoodBackup := child.Spec.Type == opsv1alpha1.TypeBackup && child.Status.Phase == opsv1alpha1.PhaseSucceeded
	return isGoodBackup && parent != nil && parent.Status.ServiceAccountName == ""
}

// stopsItsChildren reports whether a parent's children must end. They go on
// after its success, and while it is undoing its work, which they may be a part of.
func stopsItsChildren(parent *opsv1alpha1.Operation) bool {
	if parent == nil {
		return true
	}
	switch classify(&parent.Status) {
	case stateFinished:
		return parent.Status.Phase != opsv1alpha1.PhaseSucceeded
	case stateUndoing:
		return false
	}
	return parent.Spec.CancelRequested() || parent.DeletionTimestamp != nil || stopRequest(parent) != nil
}

// mustDetach reports whether an Operation is a child that the garbage collector would delete with its parent,
// although it is the way to data: a Backup's to what it stored, and a Restore's to the volumes that it replaced.
func mustDetach(op *opsv1alpha1.Operation) bool {
	leadsToData := op.Spec.Type == opsv1alpha1.TypeBackup || op.Spec.Type == opsv1alpha1.TypeRestore
	return leadsToData && slices.ContainsFunc(op.OwnerReferences, isParentOf(op))
}

func isParentOf(child *opsv1alpha1.Operation) func(metav1.OwnerReference) bool {
	uid := policy.ParentUID(child)
	return func(owner metav1.OwnerReference) bool { return uid != "" && owner.UID == uid }
}

// detach removes a child's ownerReference to its parent. The parent label stays.
func (r *reconciler) detach(ctx context.Context, child *opsv1alpha1.Operation) error {
	patch := client.MergeFromWithOptions(child.DeepCopy(), client.MergeFromWithOptimisticLock{})
	child.OwnerReferences = slices.DeleteFunc(child.OwnerReferences, isParentOf(child))
	if err := r.live.Patch(ctx, child, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("detaching Operation %s from its parent: %w", child.Name, err)
	}
	return nil
}

// detachChildren catches, just before a parent goes, the children that have not been reconciled yet.
func (r *reconciler) detachChildren(ctx context.Context, parent *opsv1alpha1.Operation) error {
	for _, child := range r.operations.lookUp(byNamespace, parent.Namespace) {
		if policy.ParentUID(child) == parent.UID && mustDetach(child) {
			if err := r.detach(ctx, child.DeepCopy()); err != nil {
				return err
			}
		}
	}
	return nil
}
