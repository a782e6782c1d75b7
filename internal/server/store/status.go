package store

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

type statusStrategy[T Object] struct {
	*strategy[T]
}

func (s statusStrategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return map[fieldpath.APIVersion]*fieldpath.Set{
		s.version: fieldpath.NewSet(fieldpath.MakePathOrDie("spec"), fieldpath.MakePathOrDie("metadata")),
	}
}

func (s statusStrategy[T]) PrepareForUpdate(_ context.Context, obj, stored runtime.Object) {
	object, old := obj.(T), stored.(T)
	copyKind(object, old)
	s.kind.Status.CopySpec(object, old)
	metav1.ResetObjectMetaForStatus(object, old)
	object.SetGenerateName(old.GetGenerateName())
	keepNamespaceUID(object, old)
	if prepare := s.kind.Status.Prepare; prepare != nil {
		prepare(object, old)
	}
}

func (s statusStrategy[T]) ValidateUpdate(_ context.Context, obj, old runtime.Object) field.ErrorList {
	return s.kind.Status.Validate(obj.(T), old.(T))
}

// statusREST offers only get, update and patch.
type statusREST struct {
	store   *genericregistry.Store
	conceal concealer
}

func (r *statusREST) New() runtime.Object {
	return r.store.New()
}

// Destroy does nothing: the main resource owns the storage.
func (r *statusREST) Destroy() {}

func (r *statusREST) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := r.store.Get(ctx, name, options)
	return r.conceal.object(object), err
}

func (r *statusREST) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, validateCreate rest.ValidateObjectFunc,
	validateUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	// Applying to a subresource must never create the object.
	object, created, err := r.store.Update(ctx, name, r.conceal.updateInfo(info),
		r.conceal.validator(validateCreate), r.conceal.updateValidator(validateUpdate), false, options)
	return r.conceal.object(object), created, err
}

func (r *statusREST) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return r.store.GetResetFields()
}

func (r *statusREST) ConvertToTable(ctx context.Context, object, options runtime.Object) (*metav1.Table, error) {
	return r.store.ConvertToTable(ctx, object, options)
}
