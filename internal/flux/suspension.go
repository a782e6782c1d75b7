package flux

import helmv2 "github.com/fluxcd/helm-controller/api/v2"

// AtRest reports whether a release is suspended and Flux has acknowledged that,
// which it does only after the Helm action that it is in.
func AtRest(release *helmv2.HelmRelease) bool {
	return release.Spec.Suspend && release.Status.ObservedGeneration == release.Generation
}

// MayRedeploy reports whether the Operation that holds a release, which may be nil, wants Helm to run.
func MayRedeploy(release *helmv2.HelmRelease) bool {
	return HeldBy(release) != "" && release.Annotations[RedeployAnnotation] != ""
}
