// Package apiwatch knows which optional APIs the cluster serves, and keeps
// watches on them running as their CustomResourceDefinitions come and go.
package apiwatch

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// servedIndex finds a CustomResourceDefinition by any of its servedKeys.
const servedIndex = "served"

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Tracker knows which kinds the cluster serves, from a watch on CustomResourceDefinitions.
// The manager syncs that watch before any controller starts. A Tracker is safe for concurrent use.
type Tracker struct {
	manager     manager.Manager
	definitions toolscache.Indexer
	listeners   listeners
}

// New returns the tracker of a manager that has not started yet. The manager's
// cache should pass CustomResourceDefinitions through TrimDefinition.
func New(ctx context.Context, mgr manager.Manager) (*Tracker, error) {
	if err := apiextensionsv1.AddToScheme(mgr.GetScheme()); err != nil {
		return nil, err
	}
	informer, err := mgr.GetCache().GetInformer(ctx, &apiextensionsv1.CustomResourceDefinition{})
	if err != nil {
		return nil, fmt.Errorf("watching CustomResourceDefinitions: %w", err)
	}
	indexed, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil, fmt.Errorf("the informer of CustomResourceDefinitions is a %T, which has no indexer", informer)
	}
	err = indexed.AddIndexers(toolscache.Indexers{servedIndex: func(object any) ([]string, error) {
		return servedKeys(object), nil
	}})
	return &Tracker{manager: mgr, definitions: indexed.GetIndexer()}, err
}

// Served reports whether the cluster serves a kind. Kubernetes' own kinds and
// ours always count as served. An empty version stands for any.
func (t *Tracker) Served(kind schema.GroupVersionKind) bool {
	return isBuiltIn(kind) || t.servingDefinition(kind) != nil
}

// Definition returns the cache's own copy of the definition that serves a kind, or nil. See TrimDefinition for what it holds.
func (t *Tracker) Definition(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	return t.servingDefinition(kind)
}

// Changes returns a source that calls requests, and enqueues its result, whenever one of the kinds begins
// or ceases to be served, or changes in the fields that TrimDefinition keeps. It also does so at the start, if one is served already.
func (t *Tracker) Changes(requests func(context.Context) []reconcile.Request, kinds ...schema.GroupVersionKind) source.Source {
	watchedKeys := func(object client.Object) []string {
		return slices.DeleteFunc(servedKeys(object), func(key string) bool {
			return !slices.ContainsFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind.String() == key })
		})
	}
	enqueueIf := func(ctx context.Context, queue requestQueue, changed bool) {
		if !changed {
			return
		}
		for _, request := range requests(ctx) {
			queue.Add(request)
		}
	}
	return source.Kind[client.Object](t.manager.GetCache(), &apiextensionsv1.CustomResourceDefinition{}, handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue requestQueue) {
			enqueueIf(ctx, queue, len(watchedKeys(e.Object)) > 0)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue requestQueue) {
			enqueueIf(ctx, queue, len(watchedKeys(e.Object)) > 0)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue requestQueue) {
			before, after := watchedKeys(e.ObjectOld), watchedKeys(e.ObjectNew)
			enqueueIf(ctx, queue, !slices.Equal(before, after) || len(after) > 0 && !reflect.DeepEqual(schemasOf(e.ObjectOld), schemasOf(e.ObjectNew)))
		},
	})
}

// servingDefinition returns the CustomResourceDefinition that serves a kind, or nil.
func (t *Tracker) servingDefinition(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	// The only possible error is an unknown index.
	found, _ := t.definitions.ByIndex(servedIndex, kind.String())
	if len(found) == 0 {
		return nil
	}
	definition, _ := found[0].(*apiextensionsv1.CustomResourceDefinition)
	return definition
}

// isBuiltIn reports whether a kind is served without a CustomResourceDefinition.
func isBuiltIn(kind schema.GroupVersionKind) bool {
	return kind.Group == appsv1alpha1.GroupName || kind.Group == opsv1alpha1.GroupName || clientgoscheme.Scheme.Recognizes(kind)
}

// servedKeys returns a key for each version that an established definition serves,
// and one with an empty version that stands for any.
func servedKeys(object any) []string {
	definition, ok := object.(*apiextensionsv1.CustomResourceDefinition)
	if !ok || !apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) {
		return nil
	}
	kind := schema.GroupKind{Group: definition.Spec.Group, Kind: definition.Spec.Names.Kind}
	var keys []string
	for _, version := range definition.Spec.Versions {
		if version.Served {
			keys = append(keys, kind.WithVersion(version.Name).String())
		}
	}
	if len(keys) > 0 {
		keys = append(keys, kind.WithVersion("").String())
	}
	return keys
}

// TrimDefinition is a cache transform that drops a definition's schemas, which can run to megabytes.
// Of a few kinds it keeps the names of the fields, which tell what the cluster's Flux and engines can do.
func TrimDefinition(object any) (any, error) {
	if definition, ok := object.(*apiextensionsv1.CustomResourceDefinition); ok {
		definition.ObjectMeta = metav1.ObjectMeta{Name: definition.Name, UID: definition.UID, ResourceVersion: definition.ResourceVersion}
		for i, version := range definition.Spec.Versions {
			definition.Spec.Versions[i] = apiextensionsv1.CustomResourceDefinitionVersion{Name: version.Name, Served: version.Served}
			if tellsVersion(definition) && version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
				definition.Spec.Versions[i].Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: new(fieldNames(*version.Schema.OpenAPIV3Schema))}
			}
		}
	}
	return object, nil
}

func tellsVersion(definition *apiextensionsv1.CustomResourceDefinition) bool {
	isMark := func(minimum policy.Minimum) bool {
		return minimum.Field != "" && minimum.Mark.Name() == definition.Name
	}
	return definition.Spec.Group == helmv2.GroupVersion.Group || slices.ContainsFunc(policy.Minimums(), isMark)
}

// fieldNames reduces a schema to the fields that it allows.
func fieldNames(full apiextensionsv1.JSONSchemaProps) apiextensionsv1.JSONSchemaProps {
	for name, property := range full.Properties {
		full.Properties[name] = fieldNames(property)
	}
	return apiextensionsv1.JSONSchemaProps{Properties: full.Properties, XPreserveUnknownFields: full.XPreserveUnknownFields}
}

// schemasOf returns what TrimDefinition has kept of a definition's schemas.
func schemasOf(object client.Object) []*apiextensionsv1.CustomResourceValidation {
	var schemas []*apiextensionsv1.CustomResourceValidation
	if definition, ok := object.(*apiextensionsv1.CustomResourceDefinition); ok {
		for _, version := range definition.Spec.Versions {
			if version.Schema != nil {
				schemas = append(schemas, version.Schema)
			}
		}
	}
	return schemas
}
