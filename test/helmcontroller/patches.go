package main

import (
	"encoding/json"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
)

// isJSONPatches reports whether a post-renderer has only what patch can apply.
func isJSONPatches(renderer helmv2.PostRenderer) bool {
	if renderer.Kustomize == nil || len(renderer.Kustomize.Images) > 0 {
		return false
	}
	for _, patch := range renderer.Kustomize.Patches {
		if patch.Target == nil || !strings.HasPrefix(patch.Patch, "[") {
			return false
		}
	}
	return true
}

func hasOtherRenderers(hr *helmv2.HelmRelease) bool {
	return slices.ContainsFunc(hr.Spec.PostRenderers, func(renderer helmv2.PostRenderer) bool { return !isJSONPatches(renderer) })
}

// patch applies the JSON patches of spec.postRenderers.
func (l labeller) patch(resources resmap.ResMap) error {
	for _, renderer := range l.hr.Spec.PostRenderers {
		for _, patch := range renderer.Kustomize.Patches {
			target := patch.Target
			selector := types.Selector{AnnotationSelector: target.AnnotationSelector, LabelSelector: target.LabelSelector}
			selector.Group, selector.Version, selector.Kind = target.Group, target.Version, target.Kind
			selector.Namespace, selector.Name = target.Namespace, target.Name
			selected, err := resources.Select(selector)
			if err != nil {
				return err
			}
			for _, resource := range selected {
				if err := resource.ApplyFilter(patchjson6902.Filter{Patch: patch.Patch}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func postRenderersDigest(hr *helmv2.HelmRelease) string {
	if hr.Spec.PostRenderers == nil {
		return ""
	}
	// A part of an API object always encodes.
	encoded, _ := json.Marshal(hr.Spec.PostRenderers)
	return digest.FromBytes(encoded).String()
}
