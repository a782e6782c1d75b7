package node

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// installCRDs installs the CRDs in the files of dir that match, and waits until they are served.
// It doesn't use kubectl, which would parse and merge megabytes of Argo's schemas.
func (n *Node) installCRDs(ctx context.Context, dir string, patterns ...string) error {
	var resources []schema.GroupVersionResource
	files := os.DirFS(dir)
	for _, pattern := range patterns {
		names, err := fs.Glob(files, pattern)
		if err != nil || len(names) == 0 {
			return fmt.Errorf("%s holds no %s", dir, pattern)
		}
		for _, name := range names {
			resource, err := n.installCRD(ctx, files, name)
			if err != nil {
				return fmt.Errorf("installing %s from %s: %w", name, dir, err)
			}
			resources = append(resources, resource)
		}
	}
	for _, resource := range resources {
		if err := process.Await(ctx, resource.Resource, func(context.Context) error { return n.serves(resource) }); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) installCRD(ctx context.Context, files fs.FS, name string) (resource schema.GroupVersionResource, err error) {
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return resource, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(content, crd); err != nil {
		return resource, err
	}
	for _, version := range crd.Spec.Versions {
		if version.Served {
			resource = schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural}
		}
	}
	client, err := apiextensions.NewForConfig(n.plane.Config)
	if err != nil {
		return resource, err
	}
	crds := client.CustomResourceDefinitions()
	if _, err = crds.Create(ctx, crd, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return resource, err
	}
	old, err := crds.Get(ctx, crd.Name, metav1.GetOptions{})
	if err != nil {
		return resource, err
	}
	old.Spec = crd.Spec
	_, err = crds.Update(ctx, old, metav1.UpdateOptions{})
	return resource, err
}

func (n *Node) serves(resource schema.GroupVersionResource) error {
	list, err := n.plane.Client.Discovery().ServerResourcesForGroupVersion(resource.GroupVersion().String())
	if err == nil && !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }) {
		err = fmt.Errorf("%s is not served", resource.GroupResource())
	}
	return err
}
