package flux

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Plan is what an instance's Flux objects should be next.
type Plan struct {
	Source  client.Object
	Release *helmv2.HelmRelease
	// Staged tells that the release is suspended for its source's sake, and must be written before it.
	Staged bool
	// Changed tells that Helm gets other inputs.
	Changed bool
}

// NewPlan plans the next writes. The existing release and source may be nil.
//
// The version of an OCI chart lives on the source and the values on the HelmRelease. When both
// objects change, the release is suspended until the source has caught up. New settings alone
// wait while they would have a failed release tried again, and go along with the next change.
func NewPlan(in Input, release *helmv2.HelmRelease, source client.Object) Plan {
	plan := Plan{Source: Source(in, source), Release: Release(in, release)}
	sourceChanges := source != nil && !SameSpec(plan.Source, source)
	if release != nil && len(in.HookClaims)+len(release.Spec.PostRenderers) > 0 && (sourceChanges || runsHelm(plan.Release, release)) {
		in.runsHelm = true
		plan.Release = Release(in, release)
	}
	inputsChange := release != nil && changesInputs(plan.Release, release)
	settingsChange := release != nil && !sameSettings(plan.Release, release)
	sourceCatchesUp := Staged(release) && source != nil && (sourceChanges || !Settled(source))
	plan.Changed = sourceChanges || inputsChange
	plan.Staged = sourceChanges && (inputsChange || settingsChange) || sourceCatchesUp

	switch {
	case plan.Staged:
		in.Staged = true
		plan.Release = Release(in, release)
	case settingsChange && !inputsChange && plan.Release.Spec.Suspend == release.Spec.Suspend && settingsMustWait(release):
		present := settingsOf(release.Spec)
		plan.Release.Spec = withSettings(plan.Release.Spec, present)
		if release.Spec.Chart != nil {
			// A HelmChart finds only a repository of its own shard.
			in.Shard = ""
			if present.ChartMetadata != nil {
				in.Shard = present.ChartMetadata.Labels[ShardLabel]
			}
			plan.Source = Source(in, source)
		}
	}
	return plan
}
