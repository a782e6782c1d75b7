// Package layers merges the layers of an instance's values. Lowest first, they are the catalog's defaults,
// the integrations, spec.secretValues, spec.values and the catalog's enforced values. Helm lays the result over the chart's own.
package layers

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Values is what Helm is given. Its numbers are float64, as Flux's are.
type Values struct {
	// Merged is all the layers.
	Merged freeform.Object
	// Public is the layers that come from no Secret.
	Public freeform.Object
	// FromSecret tells that a layer comes from a Secret.
	FromSecret bool
}

// Stated is the layers that an instance and its catalog entry hold themselves.
type Stated struct {
	// Fragments is the integrations' values, and Below is those laid over the catalog's defaults.
	Fragments, Below freeform.Object
	// Inline is empty if spec.values refers to a document.
	Inline, Enforced freeform.Object
}

// StatedBy returns the layers that need no reading. Entry gives the integrations' fragments, and may be nil.
func StatedBy(instance *appsv1alpha1.ApplicationInstance, entry *appsv1alpha1.CatalogEntry) (Stated, error) {
	catalog := ptr.Deref(instance.Status.CatalogValues, appsv1alpha1.CatalogValues{})
	defaults, err := freeform.Decode(catalog.Defaults)
	if err != nil {
		return Stated{}, fmt.Errorf("status.catalogValues.defaults %w", err)
	}
	var stated Stated
	stated.Fragments, _ = policy.Integrate(instance, entry, nil)
	stated.Below = freeform.Merge(defaults, stated.Fragments)
	if stated.Inline, err = freeform.Decode(ptr.Deref(instance.Spec.Values, appsv1alpha1.ValuesSpec{}).Inline); err != nil {
		return Stated{}, fmt.Errorf("spec.values.inline %w", err)
	}
	if stated.Enforced, err = freeform.Decode(catalog.Enforced); err != nil {
		return Stated{}, fmt.Errorf("status.catalogValues.enforced %w", err)
	}
	return stated, nil
}

// Over lays the inline and the enforced values over all that lies below them.
func (s Stated) Over(below freeform.Object) freeform.Object {
	return freeform.Merge(freeform.Merge(below, s.Inline), s.Enforced)
}

// Resolve reads and merges an instance's layers as Flux will give them to Helm. Entry may be nil.
// A Secret or ConfigMap that is missing or can't be used gives a *Problem.
func Resolve(
	ctx context.Context, reader client.Reader, instance *appsv1alpha1.ApplicationInstance, entry *appsv1alpha1.CatalogEntry,
) (Values, error) {
	stated, err := StatedBy(instance, entry)
	if err != nil {
		return Values{}, err
	}
	all, err := Read(ctx, reader, instance.Namespace, flux.ValuesSources(instance))
	if err != nil {
		return Values{}, err
	}
	public := slices.DeleteFunc(slices.Clone(all), func(content Content) bool { return content.Source.IsSecret() })
	values := Values{FromSecret: len(public) < len(all)}
	if values.Merged, err = stated.Merge(all); err != nil {
		return Values{}, err
	}
	values.Public, err = stated.Merge(public)
	return values, err
}

// Merge returns all the layers with some contents in their place. Its numbers are float64.
func (s Stated) Merge(contents Contents) (freeform.Object, error) {
	merged, _, err := contents.Over(s.Below)
	if err != nil {
		return nil, err
	}
	encoded, err := freeform.Encode(s.Over(merged))
	if err != nil {
		return nil, err
	}
	var decoded freeform.Object
	err = json.Unmarshal(encoded.Raw, &decoded)
	return decoded, err
}
