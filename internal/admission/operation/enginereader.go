package operation

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// engineReader is the client.Reader of engines in admission. It reads our own kinds from our
// store, since through kube-apiserver each read would be a second request to this server.
type engineReader struct {
	review *review
}

// Get returns the target and the template as the review has read them.
func (e engineReader) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	r := e.review
	var err error
	switch into := into.(type) {
	case *opsv1alpha1.Operation:
		var op *opsv1alpha1.Operation
		if op, err = r.Reader.Operation(ctx, key.Namespace, key.Name); err == nil {
			op.DeepCopyInto(into)
		}
	case *opsv1alpha1.RestorePoint:
		var point *opsv1alpha1.RestorePoint
		if point, err = r.Reader.RestorePoint(ctx, key.Namespace, key.Name); err == nil {
			point.DeepCopyInto(into)
		}
	case *appsv1alpha1.ApplicationInstance:
		found := r.target
		if found == nil || key != client.ObjectKeyFromObject(found) {
			found, err = r.Reader.Instance(ctx, key.Namespace, key.Name)
		}
		if err == nil {
			found.DeepCopyInto(into)
		}
	case *opsv1alpha1.OperationTemplate:
		found := *r.template
		if key.Name != found.Name {
			found, err = r.Reader.Template(ctx, key.Name)
		}
		if err == nil {
			found.DeepCopyInto(into)
		}
	default:
		err = r.Host.Get(ctx, key, into, options...)
	}
	return err
}

// List selects instances by namespace and by label only.
func (e engineReader) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	if catalog, isCatalog := into.(*appsv1alpha1.CatalogEntryList); isCatalog {
		entries, err := e.review.Reader.CatalogEntries(ctx)
		catalog.Items = nil
		for _, entry := range entries {
			catalog.Items = append(catalog.Items, *entry.DeepCopy())
		}
		return err
	}
	list, isInstances := into.(*appsv1alpha1.ApplicationInstanceList)
	if !isInstances {
		return e.review.Host.List(ctx, into, options...)
	}
	query := (&client.ListOptions{}).ApplyOptions(options)
	if query.FieldSelector != nil {
		return errors.New("admission can't select instances by field")
	}
	found, err := e.review.Reader.Live().InstancesIn(ctx, query.Namespace)
	list.Items = nil
	for _, item := range found {
		if query.LabelSelector == nil || query.LabelSelector.Matches(labels.Set(item.Labels)) {
			list.Items = append(list.Items, *item.DeepCopy())
		}
	}
	return err
}
