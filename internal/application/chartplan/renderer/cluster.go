package renderer

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
)

// cluster is the cluster as the namespace's deployer sees it.
type cluster struct {
	client.Client
	config       *rest.Config
	rest         rest.Interface
	namespace    string
	capabilities *common.Capabilities
}

func connect(job chartplan.Job) (*cluster, error) {
	// How many requests are under way at once is limit enough.
	config := &rest.Config{Host: job.Server, BearerToken: job.Token, QPS: -1, WarningHandler: rest.NoWarnings{}}
	direct, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	version, err := direct.ServerVersion()
	if err != nil {
		return nil, err
	}
	groups, err := restmapper.GetAPIGroupResources(memory.NewMemCacheClient(direct))
	if err != nil {
		return nil, err
	}
	c := &cluster{config: config, rest: direct.RESTClient(), namespace: job.Namespace, capabilities: &common.Capabilities{
		KubeVersion: common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor},
		APIVersions: servedVersions(groups),
		HelmVersion: common.DefaultCapabilities.HelmVersion,
	}}
	c.Client, err = client.New(config, client.Options{Mapper: restmapper.NewDiscoveryRESTMapper(groups)})
	return c, err
}

// servedVersions returns each group's versions, and each kind under them, as templates ask for them.
func servedVersions(groups []*restmapper.APIGroupResources) common.VersionSet {
	var served []string
	for _, group := range groups {
		for _, version := range group.Group.Versions {
			served = append(served, version.GroupVersion)
			for _, resource := range group.VersionedResources[version.Version] {
				served = append(served, path.Join(version.GroupVersion, resource.Kind))
			}
		}
	}
	slices.Sort(served)
	return slices.Compact(served)
}

// place gives an object the namespace that Helm would. It returns nil for a kind that isn't served.
func (c *cluster) place(object *unstructured.Unstructured) *meta.RESTMapping {
	kind := object.GroupVersionKind()
	mapping, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		mapping = nil
	}
	if mapping != nil && mapping.Scope.Name() == meta.RESTScopeNameRoot {
		object.SetNamespace("")
	} else if object.GetNamespace() == "" {
		object.SetNamespace(c.namespace)
	}
	return mapping
}

// live returns an object as it is in the cluster, or nil.
func (c *cluster) live(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(object.GroupVersionKind())
	if err := c.Get(ctx, client.ObjectKeyFromObject(object), live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

// tryDelete makes a dry run of a deletion. The gate takes that only in the query, where the client would send it in the body.
func (c *cluster) tryDelete(ctx context.Context, mapping *meta.RESTMapping, object *unstructured.Unstructured) error {
	prefix := "/apis"
	if mapping.Resource.Group == "" {
		prefix = "/api"
	}
	return c.rest.Delete().AbsPath(prefix, mapping.Resource.Group, mapping.Resource.Version).
		NamespaceIfScoped(object.GetNamespace(), object.GetNamespace() != "").Resource(mapping.Resource.Resource).Name(object.GetName()).
		Param("dryRun", metav1.DryRunAll).Do(ctx).Error()
}

// metadata lists the namespace's objects of a core kind.
func (c *cluster) metadata(ctx context.Context, kind string, labels client.MatchingLabels) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
	err := c.List(ctx, &list, client.InNamespace(c.namespace), labels)
	if apierrors.IsForbidden(err) {
		return nil, &failure{"the namespace's deployer may not list its objects of kind " + kind, err}
	}
	return list.Items, err
}

func (c *cluster) claims(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	return c.metadata(ctx, claimKind.Kind, nil)
}

// isOutage tells a cluster that can't answer now from one that refuses.
func isOutage(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		var network interface{ Timeout() bool }
		return errors.As(err, &network)
	}
	passing := []int32{
		http.StatusUnauthorized, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
	return slices.Contains(passing, status.Status().Code) || apierrors.IsServerTimeout(err)
}

func reasonOf(err error) string {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return http.StatusText(int(status.Status().Code))
	}
	return "no connection"
}
