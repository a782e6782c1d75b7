package velero

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const discoveryTimeout = 5 * time.Second

var (
	apiServiceKind = schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
	ownGroups      = []string{appsv1alpha1.GroupName, opsv1alpha1.GroupName}
)

type apiService struct {
	Spec struct {
		Group   string `json:"group"`
		Version string `json:"version"`
		// Service is nil for an API that kube-apiserver serves itself.
		Service *struct{} `json:"service"`
	} `json:"spec"`
}

// excludeAggregated returns the resources of aggregated APIs to leave out, and notes them in the caveats.
//
// Velero lists every kind, and fails if a server doesn't answer. So a Backup depends on no server but those whose
// objects belong to applications: the kinds that a release holds, and OpenShift's. Even those are left out while they are down.
func (s *selection) excludeAggregated(ctx context.Context, run engines.Run) ([]string, error) {
	wantsAll := slices.Contains(s.Included, "*")
	if len(s.Included) > 0 && !wantsAll {
		return nil, nil
	}
	services, err := engines.List[apiService](ctx, run.Client, apiServiceKind)
	if err != nil {
		return nil, fmt.Errorf("listing APIServices: %w", err)
	}
	excluded, unused, down := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, own := range ownGroups {
		// No Restore brings these back.
		excluded.Insert("*." + own)
	}
	for _, service := range services {
		group := service.Spec.Group
		if service.Spec.Service == nil || slices.Contains(ownGroups, group) {
			continue
		}
		resources, err := storedResources(run.Config, schema.GroupVersion{Group: group, Version: service.Spec.Version})
		isWanted := wantsAll || s.namespace.HoldsGroup(group) || strings.HasSuffix(group, ".openshift.io")
		switch {
		case err != nil:
			excluded.Insert("*." + group)
			down.Insert(group)
		case len(resources) > 0 && !isWanted:
			excluded.Insert(resources...)
			unused.Insert(group)
		}
	}
	if down.Len() > 0 {
		s.caveats = append(s.caveats, "left out, as its server didn't answer: any object of "+claims.Join(sets.List(down)))
	}
	if unused.Len() > 0 && s.Scope != scopeApplication {
		s.caveats = append(s.caveats, "left out, as no release uses that aggregated API: any object of "+claims.Join(sets.List(unused)))
	}
	return sets.List(excluded), nil
}

// storedResources names those of an API's resources that Velero would list. An API of metrics has none.
func storedResources(config *rest.Config, api schema.GroupVersion) ([]string, error) {
	config = rest.CopyConfig(config)
	config.Timeout = discoveryTimeout
	finder, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := finder.ServerResourcesForGroupVersion(api.String())
	if err != nil {
		return nil, err
	}
	isStored := func(resource metav1.APIResource) bool {
		return resource.Namespaced && sets.New(resource.Verbs...).HasAll("list", "get", "create", "delete")
	}
	var resources []string
	for _, resource := range list.APIResources {
		if isStored(resource) {
			resources = append(resources, resource.Name+"."+api.Group)
		}
	}
	return resources, nil
}
