package admissiontest

import (
	"context"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type reader struct {
	world *World
	live  bool
}

func listed[T client.Object](r reader, keep func(T) bool) []T {
	objects := r.world.Objects
	if r.world.Cached != nil && !r.live {
		objects = r.world.Cached
	}
	var found []T
	for _, object := range objects {
		if typed, ok := object.(T); ok && (keep == nil || keep(typed)) {
			found = append(found, typed)
		}
	}
	return found
}

func current[T client.Object](r reader, keep func(T) bool) T {
	var none T
	return append(listed(reader{world: r.world, live: true}, keep), none)[0]
}

func named[T client.Object](r reader, name string) (T, error) {
	r.world.Reads = append(r.world.Reads, name)
	found := current(r, func(object T) bool { return object.GetName() == name })
	if reflect.ValueOf(found).IsNil() {
		return found, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return found, nil
}

func (r reader) Live() lookup.Reader {
	return reader{world: r.world, live: true}
}

func (r reader) Namespace(context.Context, string) (*corev1.Namespace, error) {
	return listed[*corev1.Namespace](r, nil)[0], nil
}

func (r reader) Cluster(context.Context) (*opsv1alpha1.Cluster, error) {
	return policy.Oldest(listed[*opsv1alpha1.Cluster](r, nil)), nil
}

func (r reader) CatalogEntries(context.Context) ([]*appsv1alpha1.CatalogEntry, error) {
	return listed[*appsv1alpha1.CatalogEntry](r, nil), nil
}

func (r reader) Instance(_ context.Context, _, name string) (*appsv1alpha1.ApplicationInstance, error) {
	return named[*appsv1alpha1.ApplicationInstance](r, name)
}

func (r reader) InstancesIn(context.Context, string) ([]*appsv1alpha1.ApplicationInstance, error) {
	return listed[*appsv1alpha1.ApplicationInstance](r, nil), nil
}

func (r reader) SameRelease(_ context.Context, app *appsv1alpha1.ApplicationInstance) ([]*appsv1alpha1.ApplicationInstance, error) {
	key := lookup.ReleaseKey(app)
	return listed(r, func(other *appsv1alpha1.ApplicationInstance) bool {
		return key != "" && lookup.ReleaseKey(other) == key
	}), nil
}

func (r reader) Operation(_ context.Context, _, name string) (*opsv1alpha1.Operation, error) {
	return named[*opsv1alpha1.Operation](r, name)
}

func (r reader) Unfinished(context.Context, string) ([]*opsv1alpha1.Operation, error) {
	return listed(r, func(op *opsv1alpha1.Operation) bool { return !op.Status.Phase.Terminal() }), nil
}

func (r reader) UnfinishedByUID(_ context.Context, _ string, uid types.UID) (*opsv1alpha1.Operation, error) {
	return current(r, func(op *opsv1alpha1.Operation) bool { return op.UID == uid && !op.Status.Phase.Terminal() }), nil
}

func (r reader) ScheduleByUID(_ context.Context, _ string, uid types.UID) (*opsv1alpha1.OperationSchedule, error) {
	return current(r, func(schedule *opsv1alpha1.OperationSchedule) bool { return schedule.UID == uid }), nil
}

func (r reader) FleetOperationByUID(_ context.Context, uid types.UID) (*opsv1alpha1.FleetOperation, error) {
	return current(r, func(fleet *opsv1alpha1.FleetOperation) bool { return fleet.UID == uid }), nil
}

func (r reader) RestorePoint(_ context.Context, namespace, name string) (*opsv1alpha1.RestorePoint, error) {
	if point := current(r, func(p *opsv1alpha1.RestorePoint) bool { return p.Namespace == namespace && p.Name == name }); point != nil {
		return point, nil
	}
	return nil, apierrors.NewNotFound(opsv1alpha1.Resource("restorepoints"), name)
}

func (r reader) Template(_ context.Context, name string) (lookup.Template, error) {
	if builtIn := r.world.Catalog.Named(name); builtIn != nil {
		return lookup.Template{OperationTemplate: builtIn.Object, Capability: builtIn.Capability}, nil
	}
	template, err := named[*opsv1alpha1.OperationTemplate](r, name)
	return lookup.Template{OperationTemplate: template}, err
}

func (r reader) Templates(context.Context) ([]lookup.Template, error) {
	var known []lookup.Template
	for _, builtIn := range r.world.Catalog.BuiltIns() {
		known = append(known, lookup.Template{OperationTemplate: builtIn.Object, Capability: builtIn.Capability})
	}
	for _, template := range listed[*opsv1alpha1.OperationTemplate](r, nil) {
		known = append(known, lookup.Template{OperationTemplate: template})
	}
	return known, nil
}
