package inplace

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// adoptDefaults gives a new instance the catalog's defaults that the backup's instance had, or none if it had none.
// Today's may name other claims or another database than those that hold the data.
func (r *restore) adoptDefaults(ctx context.Context) (*engines.Result, error) {
	description, err := r.describeSource(ctx)
	if err != nil || !description.HoldsApplication() {
		return nil, err
	}
	defaults := ptr.Deref(description.Manifest.Instance.Status.CatalogValues, appsv1alpha1.CatalogValues{}).Defaults
	if values, err := freeform.Decode(defaults); err == nil && bundle.MapClasses(values, r.ClassMapping) {
		if defaults, err = freeform.Encode(values); err != nil {
			return nil, err
		}
	}
	// The run's target may be a view of the instance, which must not be written back.
	instance := &appsv1alpha1.ApplicationInstance{}
	if err := r.run.Client.Get(ctx, client.ObjectKeyFromObject(r.run.Target), instance); err != nil {
		return nil, fmt.Errorf("reading instance %s: %w", r.run.Target.Name, err)
	}
	catalog := ptr.Deref(instance.Status.CatalogValues, appsv1alpha1.CatalogValues{})
	if equality.Semantic.DeepEqual(catalog.Defaults, defaults) {
		return nil, nil
	}
	if catalog.Defaults, instance.Status.CatalogValues = defaults, nil; catalog != (appsv1alpha1.CatalogValues{}) {
		instance.Status.CatalogValues = &catalog
	}
	// A merge patch would drop the nulls among the values.
	if err := r.run.Client.Status().Update(ctx, instance); err != nil {
		return nil, fmt.Errorf("giving instance %s the backup's defaults: %w", instance.Name, err)
	}
	return nil, nil
}
