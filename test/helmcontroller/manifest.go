package main

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
)

func originLabels(hr *helmv2.HelmRelease) map[string]string {
	return map[string]string{"helm.toolkit.fluxcd.io/name": hr.Name, "helm.toolkit.fluxcd.io/namespace": hr.Namespace}
}

// labeller is the post-renderer that applies spec.postRenderers, and adds spec.commonMetadata and the origin
// labels to every object that it is given.
type labeller struct{ hr *helmv2.HelmRelease }

func (l labeller) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	// Flux reads them with Kustomize too, which refuses an object or a key that comes twice.
	resources, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes(rendered.Bytes())
	if err != nil {
		return nil, err
	}
	if err := l.patch(resources); err != nil {
		return nil, err
	}
	for _, node := range resources.Resources() {
		labels, annotations := node.GetLabels(), node.GetAnnotations()
		if common := l.hr.Spec.CommonMetadata; common != nil {
			maps.Copy(labels, common.Labels)
			maps.Copy(annotations, common.Annotations)
		}
		maps.Copy(labels, originLabels(l.hr))
		if err := node.SetLabels(labels); err != nil {
			return nil, err
		}
		if err := node.SetAnnotations(annotations); err != nil {
			return nil, err
		}
	}
	out, err := resources.AsYaml()
	return bytes.NewBuffer(out), err
}

func commonMetadataDigest(hr *helmv2.HelmRelease) string {
	if hr.Spec.CommonMetadata == nil {
		return ""
	}
	return digest.FromString(fmt.Sprintf("%q", *hr.Spec.CommonMetadata)).String()
}

// objects parses a manifest and fills in the namespaces that Helm would.
func (r *release) objects(manifest string) ([]*unstructured.Unstructured, error) {
	objects, err := ssautils.ReadObjects(strings.NewReader(manifest))
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		namespaced, err := r.client.IsObjectNamespaced(o)
		if err != nil {
			return nil, err
		}
		if namespaced && o.GetNamespace() == "" {
			o.SetNamespace(r.hr.GetReleaseNamespace())
		}
	}
	return objects, nil
}

// inventory lists a manifest's objects and the chart's CRDs.
func (r *release) inventory(manifest string) (*helmv2.ResourceInventory, error) {
	for _, crd := range r.chart.CRDObjects() {
		manifest += "\n---\n" + string(crd.File.Data)
	}
	objects, err := r.objects(manifest)
	if err != nil {
		return nil, err
	}
	inventory := &helmv2.ResourceInventory{Entries: []helmv2.ResourceRef{}}
	for _, o := range objects {
		inventory.Entries = append(inventory.Entries, helmv2.ResourceRef{
			ID: object.UnstructuredToObjMetadata(o).String(), Version: o.GroupVersionKind().Version,
		})
	}
	return inventory, nil
}
