package restorepoint

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
)

const labelIndex = "label"

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

// caches is archive.Readers.Cached. kube-apiserver answers a list by label with a search, and one for each backup would be quadratic.
type caches map[schema.GroupVersionKind]labelled

// labelled is a cache that is indexed by the value of a label.
type labelled struct {
	*apiwatch.Watch
	label string
}

func (c caches) add(apis *apiwatch.Tracker, kind schema.GroupVersionKind, label string, options apiwatch.Options) *apiwatch.Watch {
	options.Indexes = map[string]client.IndexerFunc{labelIndex: func(object client.Object) []string {
		return []string{object.GetLabels()[label]}
	}}
	c[kind] = labelled{apis.Watch(options), label}
	return c[kind].Watch
}

// watch follows what an Archive names.
func (c caches) watch(apis *apiwatch.Tracker, w archive.Watch, requests handler.MapFunc) *apiwatch.Watch {
	selector, err := labels.Parse(w.Label)
	utilruntime.Must(err)
	options := apiwatch.Options{Namespace: w.Namespace, Selector: selector, Handler: handler.EnqueueRequestsFromMapFunc(requests)}
	if w.Trim == nil {
		options.Object, options.Transform = metadataOf(w.Kind), keepNames
		return apis.Watch(options)
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(w.Kind)
	options.Object, options.Handler = object, onChange{options.Handler}
	options.Transform = func(item any) (any, error) {
		// An error would end the watch for all. An object that can't be trimmed fails only the reads of its own group.
		if object, isObject := item.(*unstructured.Unstructured); isObject {
			_ = w.Trim(object)
		}
		return item, nil
	}
	return c.add(apis, w.Kind, w.Label, options)
}

// watchDescriptions follows the Descriptions on the shelves of backups. They hold no Secret's data.
func (c caches) watchDescriptions(apis *apiwatch.Tracker, namespace string, requests handler.MapFunc) *apiwatch.Watch {
	return c.add(apis, secretKind, bundle.PartLabel, apiwatch.Options{
		Object: &corev1.Secret{}, Namespace: namespace, Handler: handler.EnqueueRequestsFromMapFunc(requests),
		Selector: labels.SelectorFromSet(labels.Set{bundle.PurposeLabel: string(bundle.OfBackup), bundle.DescriptionLabel: "true"}),
	})
}

// Get implements client.Reader.
func (caches) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	return fmt.Errorf("a %T can only be listed from the cache", object)
}

// List implements client.Reader.
func (c caches) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	kind := list.GetObjectKind().GroupVersionKind()
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	if _, isSecrets := list.(*corev1.SecretList); isSecrets {
		kind = secretKind
	}
	cache, isCached := c[kind]
	if !isCached {
		return fmt.Errorf("there is no cache of %s", kind)
	}
	if selector := (&client.ListOptions{}).ApplyOptions(options).LabelSelector; selector != nil {
		if value, isExact := selector.RequiresExactMatch(cache.label); isExact {
			options = append(options, client.MatchingFields{labelIndex: value})
		}
	}
	err := cache.List(ctx, list, options...)
	if errors.Is(err, apiwatch.ErrNotServed) {
		return &meta.NoKindMatchError{GroupKind: kind.GroupKind()}
	}
	return err
}

// onChange drops the updates that leave a trimmed object as it was.
type onChange struct {
	handler.EventHandler
}

func (h onChange) Update(ctx context.Context, e event.UpdateEvent, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	before, _ := e.ObjectOld.DeepCopyObject().(client.Object)
	before.SetResourceVersion(e.ObjectNew.GetResourceVersion())
	if !equality.Semantic.DeepEqual(before, e.ObjectNew) {
		h.EventHandler.Update(ctx, e, queue)
	}
}

func keepNames(item any) (any, error) {
	if o, isObject := item.(*metav1.PartialObjectMetadata); isObject {
		o.ObjectMeta = metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion}
	}
	return item, nil
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}
