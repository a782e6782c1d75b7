// Package rule turns typed functions into admission plugins, and counts their refusals.
// Only OnStatus sees a write to a status, so policy never blocks one.
package rule

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// Request is a write of one kind. Object is nil for a deletion, and Old for a creation.
type Request[T runtime.Object] struct {
	admission.Attributes
	Object, Old T
}

// FieldManager returns the name that the caller gave for the manager of its fields, if any.
func (r Request[T]) FieldManager() string {
	switch options := r.GetOperationOptions().(type) {
	case *metav1.CreateOptions:
		return options.FieldManager
	case *metav1.UpdateOptions:
		return options.FieldManager
	}
	return ""
}

// IsApply reports whether the write is a server-side apply, as GitOps tools send. A caller
// can make any write look like one, so nothing that guards a right may depend on it.
func (r Request[T]) IsApply() bool {
	object, ok := r.GetObject().(metav1.Object)
	return ok && slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Manager == r.FieldManager()
	})
}

// Func is a rule about objects of type T. It refuses with a *refusal.Error, to which the plugin adds the object's name.
type Func[T runtime.Object] func(context.Context, Request[T]) error

// Early returns a plugin that runs after all webhooks have mutated the object, and before
// the strategy. It may change the object.
func Early[T runtime.Object](check Func[T], operations ...admission.Operation) admission.MutationInterface {
	return early[T]{admission.NewHandler(operations...), check}
}

// Late returns a plugin that sees the object as it would be stored, once it is valid.
func Late[T runtime.Object](check Func[T], operations ...admission.Operation) admission.ValidationInterface {
	return late[T]{admission.NewHandler(operations...), check}
}

// Warn sends warnings to the caller.
func Warn(ctx context.Context, texts []string) {
	for _, text := range texts {
		warning.AddWarning(ctx, "", text)
	}
}

// FromPolicy turns policy's answer into a rule's. Its reason is the cause.
func FromPolicy(answer *policy.Refusal) error {
	if answer == nil {
		return nil
	}
	return refusal.Forbidden(metav1.CauseType(answer.Reason), "%s", answer.Message)
}

type early[T runtime.Object] struct {
	*admission.Handler
	check Func[T]
}

func (p early[T]) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.check.run(ctx, a, "")
}

type late[T runtime.Object] struct {
	*admission.Handler
	check Func[T]
}

func (p late[T]) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.check.run(ctx, a, "")
}

func (f Func[T]) run(ctx context.Context, a admission.Attributes, subresource string) error {
	object, isNew := a.GetObject().(T)
	old, isOld := a.GetOldObject().(T)
	if a.GetSubresource() != subresource || !isNew && !isOld {
		return nil
	}
	err := f(ctx, Request[T]{a, object, old})
	if own := refusal.Own(err); own != nil {
		return own.About(a.GetKind().GroupKind(), a.GetResource().GroupResource(), objectName(a))
	}
	return err
}

// objectName also names an item of a deletecollection, and an object whose name is yet to be generated.
func objectName(a admission.Attributes) string {
	if old, stored := a.GetOldObject().(metav1.Object); stored {
		return old.GetName()
	}
	if object, ok := a.GetObject().(metav1.Object); ok {
		return cmp.Or(a.GetName(), object.GetName(), object.GetGenerateName())
	}
	return a.GetName()
}
