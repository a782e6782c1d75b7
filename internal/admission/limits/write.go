package limits

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// ordinaryBytes is the most that a Backup or a Restore may hold, and still be admitted where nothing else is.
	ordinaryBytes = 16 << 10
	// smallEditBytes is what any edit may add in the store's last tenth.
	smallEditBytes = 1 << 10
	// steeringBytes is what steering may add to one object past the limit. It has room for an approval claim.
	steeringBytes = 8 << 10
)

// write is a request as the limits see it. Object is nil for a deletion, and old for a creation.
type write struct {
	admission.Attributes
	object, old object
}

func writeOf(a admission.Attributes) write {
	w := write{Attributes: a}
	w.object, _ = a.GetObject().(object)
	w.old, _ = a.GetOldObject().(object)
	return w
}

// NeedsRoom reports whether a write is one that the store's last tenth is closed to.
// That room is for saving an application's data, and for the writes that deleting takes.
func NeedsRoom(a admission.Attributes) bool {
	w := writeOf(a)
	switch {
	case w.object == nil:
		return false
	case w.old == nil:
		return !w.savesData()
	case w.GetNamespace() == "" || w.isOfStatus():
		return false
	case w.steers():
		return w.growth() > steeringBytes
	}
	return w.growth() > smallEditBytes
}

func (w write) growth() int64 {
	return sizeOf(w.object) - sizeOf(w.old)
}

func (w write) isOfStatus() bool {
	return w.GetSubresource() == "status"
}

// savesData reports whether a write creates a Backup or a Restore of ordinary size, or a backup's point.
func (w write) savesData() bool {
	if w.old != nil {
		return false
	}
	switch created := w.object.(type) {
	case *opsv1alpha1.RestorePoint:
		return true
	case *opsv1alpha1.Operation:
		isAboutData := created.Spec.Type == opsv1alpha1.TypeBackup || created.Spec.Type == opsv1alpha1.TypeRestore
		return isAboutData && !created.Status.Phase.Terminal() && sizeOf(created) <= ordinaryBytes
	}
	return false
}

// createsChild relies on the pipeline, which accepts the parent's label only from the controller and from the parent's workflow.
func (w write) createsChild() bool {
	op, isOperation := w.object.(*opsv1alpha1.Operation)
	return isOperation && w.old == nil && policy.ParentUID(op) != ""
}

// namesControllersManager tells the controller from an administrator, who holds its rights too.
func (w write) namesControllersManager() bool {
	options, isUpdate := w.GetOperationOptions().(*metav1.UpdateOptions)
	return isUpdate && options.FieldManager == appsv1alpha1.ManagedByOperator
}

// steers reports whether an update sets one of the fields by which users stop, approve, protect or delete things.
func (w write) steers() bool {
	if w.old == nil {
		return false
	}
	return !slices.Equal(w.object.GetFinalizers(), w.old.GetFinalizers()) || !equality.Semantic.DeepEqual(controls(w.object), controls(w.old))
}

func controls(o object) []any {
	switch typed := o.(type) {
	case *opsv1alpha1.Operation:
		return []any{typed.Spec.Cancel, typed.Spec.Approvals, typed.Spec.DeletionPolicy, typed.Spec.TTLSecondsAfterFinished}
	case *opsv1alpha1.OperationSchedule:
		return []any{typed.Spec.Suspend}
	case *opsv1alpha1.RestorePoint:
		return []any{typed.Spec.Pinned, typed.Spec.DeletionPolicy}
	case *appsv1alpha1.ApplicationInstance:
		return []any{typed.Spec.Suspend, typed.Spec.Stopped, typed.Spec.DeletionPolicy, typed.Spec.DeletionProtection}
	}
	return nil
}

// isOneOff reports whether an update does only what can be done once: it cancels, decides, or lets a deleted object go.
func (w write) isOneOff() bool {
	if w.old.GetDeletionTimestamp() != nil && len(w.object.GetFinalizers()) == 0 {
		return true
	}
	op, isOperation := w.object.(*opsv1alpha1.Operation)
	if !isOperation {
		return false
	}
	old := w.old.(*opsv1alpha1.Operation)
	cancels := op.Spec.CancelRequested() && !old.Spec.CancelRequested()
	decides := decisionOf(op) != decisionOf(old)
	return (cancels || decides) && maps.Equal(op.Labels, old.Labels) && rule.SameAnnotations(op, old)
}

func decisionOf(op *opsv1alpha1.Operation) string {
	return string(ptr.Deref(op.Spec.Approvals, opsv1alpha1.Approvals{}).Decision)
}
