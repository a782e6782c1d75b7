package store

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// Rules is a kind's part of the strategy for its main resource. The strategy itself
// counts generations, keeps the finalizer, and keeps the status out of clients' reach.
type Rules[T Object] struct {
	// Finalizer, if set, is added on create and kept until deletion begins.
	Finalizer string
	// Spec returns the part whose change raises the generation.
	Spec func(T) any

	// PrepareCreate and PrepareUpdate set what the server owns, before validation. Both are optional.
	PrepareCreate func(object T)
	PrepareUpdate func(object, old T)

	// TakeStamps copies the part of the status that admission writes on an update of the main resource. It is optional.
	TakeStamps func(to, from T)

	// Stamp records the caller in a new object, or in one that is being changed. It is optional.
	Stamp func(caller user.Info, object, old T)

	ValidateCreate func(ctx context.Context, object T) field.ErrorList
	ValidateUpdate func(ctx context.Context, object, old T) field.ErrorList
}

// StatusRules is a kind's part of the strategy for its status subresource.
type StatusRules[T Object] struct {
	// CopySpec and CopyStatus overwrite that part of one object with the other's.
	CopySpec   func(to, from T)
	CopyStatus func(to, from T)
	// Prepare puts back what a status write may not change. It is optional.
	Prepare  func(object, old T)
	Validate func(object, old T) field.ErrorList
}

type strategy[T Object] struct {
	runtime.ObjectTyper
	names.NameGenerator
	version fieldpath.APIVersion
	kind    Kind[T]
}

func newStrategy[T Object](typer runtime.ObjectTyper, version schema.GroupVersion, kind Kind[T]) *strategy[T] {
	return &strategy[T]{typer, names.SimpleNameGenerator, fieldpath.APIVersion(version.String()), kind}
}

func (s *strategy[T]) NamespaceScoped() bool                       { return s.kind.Namespaced }
func (*strategy[T]) AllowCreateOnUpdate(context.Context) bool      { return false }
func (*strategy[T]) AllowUnconditionalUpdate(context.Context) bool { return true }
func (*strategy[T]) Canonicalize(runtime.Object)                   {}

func (*strategy[T]) WarningsOnCreate(context.Context, runtime.Object) []string { return nil }

func (*strategy[T]) WarningsOnUpdate(context.Context, runtime.Object, runtime.Object) []string {
	return nil
}

func (s *strategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	if s.kind.Status == nil {
		return nil
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{s.version: fieldpath.NewSet(fieldpath.MakePathOrDie("status"))}
}

func (s *strategy[T]) PrepareForCreate(ctx context.Context, obj runtime.Object) {
	object := obj.(T)
	object.SetGeneration(1)
	s.keepFinalizer(object)
	if prepare := s.kind.Rules.PrepareCreate; prepare != nil {
		prepare(object)
	}
	// The storage sets it.
	keepNamespaceUID(object, s.kind.New())
	var none T
	s.stamp(ctx, object, none)
}

func (s *strategy[T]) PrepareForUpdate(ctx context.Context, obj, stored runtime.Object) {
	object, old := obj.(T), stored.(T)
	copyKind(object, old)
	if take := s.kind.Rules.TakeStamps; take != nil {
		stamped := s.kind.New()
		take(stamped, object)
		s.kind.Status.CopyStatus(object, old)
		take(object, stamped)
	} else if s.kind.Status != nil {
		s.kind.Status.CopyStatus(object, old)
	}
	if old.GetDeletionTimestamp() == nil {
		s.keepFinalizer(object)
	}
	if prepare := s.kind.Rules.PrepareUpdate; prepare != nil {
		prepare(object, old)
	}
	s.stamp(ctx, object, old)
	if !equality.Semantic.DeepEqual(s.kind.Rules.Spec(object), s.kind.Rules.Spec(old)) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
}

func (s *strategy[T]) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	return s.kind.Rules.ValidateCreate(ctx, obj.(T))
}

func (s *strategy[T]) ValidateUpdate(ctx context.Context, obj, old runtime.Object) field.ErrorList {
	return s.kind.Rules.ValidateUpdate(ctx, obj.(T), old.(T))
}

func (s *strategy[T]) stamp(ctx context.Context, object, old T) {
	if caller, ok := request.UserFrom(ctx); ok && s.kind.Rules.Stamp != nil {
		s.kind.Rules.Stamp(caller, object, old)
	}
}

func (s *strategy[T]) keepFinalizer(object T) {
	if finalizer := s.kind.Rules.Finalizer; finalizer != "" && !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
}

// keepNamespaceUID puts back status.namespaceUID, which no write changes.
func keepNamespaceUID(object, old Object) {
	if uid := policy.NamespaceUID(object); uid != nil {
		*uid = *policy.NamespaceUID(old)
	}
}

// copyKind evens out TypeMeta, which decoders set or clear as they please, so that a no-op compares equal.
func copyKind(to, from runtime.Object) {
	to.GetObjectKind().SetGroupVersionKind(from.GetObjectKind().GroupVersionKind())
}
