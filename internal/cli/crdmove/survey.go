package crdmove

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/pager"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	clusterKind   = "Cluster"
	operationKind = "Operation"
	instanceKind  = "ApplicationInstance"
)

var (
	// kinds is in the order of loading. Until its target is back, no copy of an old Operation can be created and run.
	kinds     = []string{clusterKind, operationKind, instanceKind}
	resources = map[string]schema.GroupVersionResource{
		clusterKind:   opsv1alpha1.SchemeGroupVersion.WithResource("clusters"),
		operationKind: opsv1alpha1.SchemeGroupVersion.WithResource("operations"),
		instanceKind:  appsv1alpha1.SchemeGroupVersion.WithResource("applicationinstances"),
	}
	definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

	// operatorPods is how both the operator's chart and its plain manifests label its Pods.
	operatorPods = labels.Set{"app.kubernetes.io/name": "vworkspace-operator", "control-plane": "controller-manager"}
	webhookPath  = regexp.MustCompile(`^/validate-(apps|ops)-vworkspace-io-v1alpha1-`)
)

// inventory is all that a move reads or changes.
type inventory struct {
	// ClusterUID is the UID of namespace kube-system.
	ClusterUID  types.UID                                    `json:"clusterUID"`
	Definitions []*unstructured.Unstructured                 `json:"definitions"`
	Objects     []*unstructured.Unstructured                 `json:"objects"`
	Flux        []*unstructured.Unstructured                 `json:"flux"`
	Dependents  []dependent                                  `json:"dependents"`
	Operators   []appsv1.Deployment                          `json:"operators"`
	Webhooks    []admissionv1.ValidatingWebhookConfiguration `json:"webhooks"`
	// Holds says, by describe, why an instance is to be loaded suspended.
	Holds map[string]string `json:"holds,omitempty"`
}

// dependent is an object that the garbage collector would delete with the CRDs.
type dependent struct {
	Resource        schema.GroupVersionResource `json:"resource"`
	Namespace       string                      `json:"namespace,omitempty"`
	Name            string                      `json:"name"`
	OwnerReferences []metav1.OwnerReference     `json:"ownerReferences"`
}

func (d dependent) String() string {
	return d.Resource.GroupResource().String() + " " + path.Join(d.Namespace, d.Name)
}

func describe(object *unstructured.Unstructured) string {
	return object.GetKind() + " " + path.Join(object.GetNamespace(), object.GetName())
}

func ourGroup(group string) bool {
	return group == appsv1alpha1.GroupName || group == opsv1alpha1.GroupName
}

func oldOwner(owner metav1.OwnerReference) bool {
	return ourGroup(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group)
}

func oldWebhook(webhook admissionv1.ValidatingWebhook) bool {
	service := webhook.ClientConfig.Service
	return service != nil && service.Path != nil && webhookPath.MatchString(*service.Path)
}

// survey reads the objects last, so that as little time as possible lies between that and their deletion.
func (m *mover) survey(ctx context.Context, cluster types.UID) (*inventory, error) {
	live := &inventory{ClusterUID: cluster}
	var defined []schema.GroupVersionResource
	for _, kind := range kinds {
		definition, err := m.dynamic.Resource(definitions).Get(ctx, resources[kind].GroupResource().String(), metav1.GetOptions{})
		if err == nil {
			live.Definitions, defined = append(live.Definitions, definition), append(defined, resources[kind])
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	if len(defined) == 0 {
		return live, nil
	}
	err := m.findOperator(ctx, live)
	if err != nil {
		return nil, err
	}
	if live.Dependents, err = m.findDependents(ctx); err != nil {
		return nil, fmt.Errorf("looking for what the old objects own: %w", err)
	}
	live.Flux, err = m.list(ctx, appsv1alpha1.InstanceLabel, helmv2.GroupVersion.WithResource("helmreleases"),
		sourcev1.GroupVersion.WithResource("helmrepositories"), sourcev1.GroupVersion.WithResource("ocirepositories"))
	if err != nil {
		return nil, err
	}
	live.Objects, err = m.list(ctx, "", defined...)
	return live, err
}

func (m *mover) list(ctx context.Context, selector string, all ...schema.GroupVersionResource) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, resource := range all {
		err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return m.dynamic.Resource(resource).List(ctx, options)
		}).EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(object runtime.Object) error {
			objects = append(objects, object.(*unstructured.Unstructured))
			return nil
		})
		// Flux may be absent, and a CRD of ours on its way out. Any other of ours must answer, or its objects would be lost.
		if apierrors.IsNotFound(err) && (!ourGroup(resource.Group) || m.leaving(ctx, resource)) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
	}
	return objects, nil
}

func (m *mover) leaving(ctx context.Context, resource schema.GroupVersionResource) bool {
	definition, err := m.metadata.Resource(definitions).Get(ctx, resource.GroupResource().String(), metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && definition.DeletionTimestamp != nil
}

func (m *mover) findOperator(ctx context.Context, live *inventory) error {
	deployments, err := m.kube.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	live.Operators = slices.DeleteFunc(deployments.Items, func(d appsv1.Deployment) bool {
		return !operatorPods.AsSelector().Matches(labels.Set(d.Spec.Template.Labels))
	})
	webhooks, err := m.kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	live.Webhooks = slices.DeleteFunc(webhooks.Items, func(c admissionv1.ValidatingWebhookConfiguration) bool {
		return !slices.ContainsFunc(c.Webhooks, oldWebhook)
	})
	return nil
}

// findDependents looks through every kind, as the garbage collector does: the operator
// owns more than HelmReleases, and anyone may have named its objects as owners.
func (m *mover) findDependents(ctx context.Context) ([]dependent, error) {
	served, err := m.kube.Discovery().ServerPreferredResources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	for version, err := range failed {
		if !ourGroup(version.Group) {
			return nil, fmt.Errorf("%s can't be searched; mend or delete its APIService: %w", version, err)
		}
	}
	set, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served))
	if err != nil {
		return nil, err
	}
	var found []dependent
	seen := sets.New[types.UID]()
	for resource := range set {
		if ourGroup(resource.Group) {
			continue
		}
		err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return m.metadata.Resource(resource).List(ctx, options)
		}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			// Some objects are served in two groups.
			if object := item.(*metav1.PartialObjectMetadata); slices.ContainsFunc(object.OwnerReferences, oldOwner) && !seen.Has(object.UID) {
				seen.Insert(object.UID)
				found = append(found, dependent{resource, object.Namespace, object.Name, object.OwnerReferences})
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
	}
	return found, nil
}

// over returns what is to be loaded. The cluster is the truth until the deletion
// of the CRDs has begun; from then on it can only add to what was saved.
func (live *inventory) over(saved *inventory) *inventory {
	gone := func(was *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(live.Definitions, func(now *unstructured.Unstructured) bool {
			return now.GetUID() == was.GetUID() && now.GetDeletionTimestamp() == nil
		})
	}
	if saved == nil || !slices.ContainsFunc(saved.Definitions, gone) {
		return live
	}
	merged := *live
	merged.Definitions, merged.Objects = saved.Definitions, slices.Clone(saved.Objects)
	known := sets.New[string]()
	for _, object := range saved.Objects {
		known.Insert(describe(object))
	}
	for _, object := range live.Objects {
		if !known.Has(describe(object)) && object.GetDeletionTimestamp() == nil {
			merged.Objects = append(merged.Objects, object)
		}
	}
	return &merged
}
