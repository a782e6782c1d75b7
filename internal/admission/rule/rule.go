// Package rule turns typed functions into admission plugins, and holds what several of
// them share. No rule sees a write to a status, so policy never blocks one.
package rule

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
)

// Request is a write of one kind. Object is nil for a deletion, and Old for a creation.
type Request[T runtime.Object] struct {
	admission.Attributes
	Object, Old T
}

// GetName also names an item of a deletecollection, which is admitted without a name.
func (r Request[T]) GetName() string {
	if old, stored := r.GetOldObject().(metav1.Object); stored {
		return old.GetName()
	}
	return r.Attributes.GetName()
}

// Forbid refuses the request with 403.
func (r Request[T]) Forbid(format string, args ...any) error {
	return admission.NewForbidden(r, fmt.Errorf(format, args...))
}

// Invalid refuses the request with 422, if there are any errors.
func (r Request[T]) Invalid(errs ...*field.Error) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(r.GetKind().GroupKind(), r.GetName(), errs)
}

// Caller is the user who sent the request, as the one user who must hold a right.
func (r Request[T]) Caller() []user.Info {
	return []user.Info{r.GetUserInfo()}
}

// Func is a rule about objects of type T.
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

type early[T runtime.Object] struct {
	*admission.Handler
	check Func[T]
}

func (p early[T]) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.check.run(ctx, a)
}

type late[T runtime.Object] struct {
	*admission.Handler
	check Func[T]
}

func (p late[T]) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.check.run(ctx, a)
}

func (f Func[T]) run(ctx context.Context, a admission.Attributes) error {
	object, isNew := a.GetObject().(T)
	old, isOld := a.GetOldObject().(T)
	if a.GetSubresource() != "" || !isNew && !isOld {
		return nil
	}
	return f(ctx, Request[T]{a, object, old})
}
