package flux

import (
	"regexp"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
)

// hookClaimRenderers returns the post-renderer that keeps Helm from deleting claims that hooks have made, as it does
// before it runs a hook again. It makes them test hooks, which never run. Flux upgrades a release whose
// post-renderers change, so an existing release keeps its own until Helm is to run anyway.
func hookClaimRenderers(in Input, existing *helmv2.HelmRelease) []helmv2.PostRenderer {
	if existing != nil && !in.runsHelm {
		return ownRenderers(existing)
	}
	if len(in.HookClaims) == 0 || in.Gaps.PostRenderStrategy {
		return nil
	}
	var patches []kustomize.Patch
	for _, name := range in.HookClaims {
		patches = append(patches, hookClaimPatch(regexp.QuoteMeta(name)))
	}
	return []helmv2.PostRenderer{{Kustomize: &helmv2.Kustomize{Patches: patches}}}
}

func hookClaimPatch(namePattern string) kustomize.Patch {
	return kustomize.Patch{
		Target: &kustomize.Selector{Kind: "PersistentVolumeClaim", Name: namePattern, AnnotationSelector: "helm.sh/hook"},
		Patch:  `[{"op":"replace","path":"/metadata/annotations/helm.sh~1hook","value":"test"}]`,
	}
}

// ownRenderers returns what hookClaimRenderers gave an existing release, without what anyone else has added.
func ownRenderers(existing *helmv2.HelmRelease) []helmv2.PostRenderer {
	var patches []kustomize.Patch
	for _, renderer := range existing.Spec.PostRenderers {
		if renderer.Kustomize == nil {
			continue
		}
		for _, patch := range renderer.Kustomize.Patches {
			if patch.Target != nil && patch.Patch == hookClaimPatch("").Patch {
				patches = append(patches, hookClaimPatch(patch.Target.Name))
			}
		}
	}
	if patches == nil {
		return nil
	}
	return []helmv2.PostRenderer{{Kustomize: &helmv2.Kustomize{Patches: patches}}}
}

// runsHelm reports whether writing a release, whose source stays as it is, leads to an upgrade.
func runsHelm(wanted, existing *helmv2.HelmRelease) bool {
	if !changesInputs(wanted, existing) {
		return false
	}
	// These tell Helm how to work, and give a deployed release no reason to be upgraded.
	sameWork := wanted.DeepCopy()
	spec, present := &sameWork.Spec, existing.Spec
	spec.Timeout, spec.Install, spec.Upgrade, spec.Rollback = present.Timeout, present.Install, present.Upgrade, present.Rollback
	newRevision := wanted.Annotations[revisionAnnotation] != existing.Annotations[revisionAnnotation]
	return !sameInputs(sameWork, existing) || newRevision && len(wanted.Spec.ValuesFrom) > 0 || settingsMustWait(existing)
}
