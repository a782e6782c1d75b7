package applicationinstance

import (
	"context"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// block sets Blocked if something that only a person can mend stands in the way.
func (p *pass) block(ctx context.Context) (bool, error) {
	conflict, err := p.conflict(ctx)
	if err != nil {
		return false, err
	}
	if conflict != "" {
		p.setBlocked(appsv1alpha1.ReasonReleaseConflict, conflict)
		return true, nil
	}
	if missing := p.missingDependencies(); len(missing) > 0 {
		p.setBlocked(appsv1alpha1.ReasonMissingDependencies, "The cluster lacks "+strings.Join(missing, "; and ")+".")
		return true, p.standBy(ctx, false)
	}
	return false, nil
}

// blockForHookClaims holds up an install whose hooks would delete kept claims, where Flux offers no way to stop them.
func (p *pass) blockForHookClaims(input flux.Input) bool {
	if p.release != nil || len(input.HookClaims) == 0 || !input.Gaps.PostRenderStrategy {
		return false
	}
	p.setBlocked(appsv1alpha1.ReasonMissingDependencies, fmt.Sprintf("The chart's hooks would delete the kept claims that they once made (%s). "+
		"Preventing that needs helm-controller 1.6. Upgrade Flux, or copy the data out and delete those claims.", strings.Join(input.HookClaims, ", ")))
	return true
}

func (p *pass) missingDependencies() []string {
	var missing, kinds []string
	needed := []schema.GroupVersionKind{helmReleaseKind, ociRepositoryKind}
	if flux.SourceType(p.instance) == appsv1alpha1.ChartSourceHelm {
		needed = []schema.GroupVersionKind{helmReleaseKind, helmRepositoryKind, helmChartKind}
	}
	for _, kind := range needed {
		if !p.served(kind) {
			kinds = append(kinds, kind.Kind+" "+kind.GroupVersion().String())
		}
	}
	if len(kinds) > 0 {
		missing = append(missing, flux.Minimum+" or later: it doesn't serve "+strings.Join(kinds, ", "))
	} else if p.gaps().OwnershipCheck {
		missing = append(missing, flux.Minimum+" or later: its helm-controller would let a chart take over objects that aren't the release's")
	}
	if wanted := p.instance.Spec.Integrations; wanted != nil {
		if enabled(wanted.CertManager) && !p.served(certificateKind) {
			missing = append(missing, "cert-manager (for spec.integrations.certManager)")
		}
		if enabled(wanted.ExternalSecrets) && !p.served(externalSecretKind) {
			missing = append(missing, "external-secrets (for spec.integrations.externalSecrets)")
		}
	}
	return missing
}

func enabled(integration *appsv1alpha1.Integration) bool {
	return integration != nil && integration.Enabled
}

// conflict says why the release is not this instance's to keep.
func (p *pass) conflict(ctx context.Context) (string, error) {
	name := p.instance.Spec.Release.Name
	if p.release == nil || !flux.Owns(p.instance, p.release) {
		if rival, err := p.rival(ctx); rival != "" || err != nil {
			return fmt.Sprintf("ApplicationInstance %s already has the release name %q. Delete one of the two.", rival, name), err
		}
	}
	if p.release == nil {
		if conflict, err := p.foreignRelease(ctx); conflict != "" || err != nil {
			return conflict, err
		}
	} else if problem := flux.TakeOverProblem(p.instance, p.release); problem != "" {
		return fmt.Sprintf("HelmRelease %s exists and can't be taken over, because Flux would uninstall it: %s.", name, problem), nil
	}
	adopt := p.instance.Annotations[appsv1alpha1.AdoptAnnotation] == "true"
	if p.release != nil && !flux.Owns(p.instance, p.release) && !adopt {
		return fmt.Sprintf("HelmRelease %s exists and is not this instance's. To take it over, set the annotation %s to \"true\".", name, appsv1alpha1.AdoptAnnotation), nil
	}
	// The right to adopt is checked on a HelmRelease, so it extends only to that HelmRelease's own source.
	if source := p.sources[flux.SourceType(p.instance)]; source != nil && !flux.Owns(p.instance, source) && (!adopt || !refersTo(p.release, source)) {
		return fmt.Sprintf("%s %s exists and is not this instance's. Remove it, or choose another spec.release.name.", kindOf(source), source.GetName()), nil
	}
	return "", nil
}

func refersTo(release *helmv2.HelmRelease, source client.Object) bool {
	switch {
	case release == nil:
		return false
	case release.Spec.ChartRef != nil:
		return release.Spec.ChartRef.Kind == kindOf(source) && release.Spec.ChartRef.Name == source.GetName()
	default:
		return release.Spec.Chart != nil && release.Spec.Chart.Spec.SourceRef.Kind == kindOf(source) && release.Spec.Chart.Spec.SourceRef.Name == source.GetName()
	}
}

// rival settles a race that admission lost: the instance that has the HelmRelease wins, or else the oldest.
func (p *pass) rival(ctx context.Context) (string, error) {
	var list appsv1alpha1.ApplicationInstanceList
	err := p.client.List(ctx, &list, client.InNamespace(p.instance.Namespace),
		client.MatchingFields{usesIndex: releaseKey(p.instance.Spec.Release.Name)}, client.UnsafeDisableDeepCopy)
	others := policy.Pointers(list.Items)
	for _, other := range others {
		if p.release != nil && flux.Owns(other, p.release) {
			return other.Name, err
		}
	}
	winner := policy.Oldest(append(others, p.instance))
	if winner.Name == p.instance.Name {
		return "", err
	}
	return winner.Name, err
}

// foreignRelease finds a Helm release of our name, which a new HelmRelease would take over and upgrade.
func (p *pass) foreignRelease(ctx context.Context) (string, error) {
	namespace, name := p.instance.Namespace, p.instance.Spec.Release.Name
	var others helmv2.HelmReleaseList
	if err := owned(ctx, p.caches.releases, "", namespace+"/"+name, &others); err != nil || len(others.Items) > 0 {
		return fmt.Sprintf("A HelmRelease of another name manages the Helm release %q. Choose another spec.release.name.", name), err
	}
	if p.status.HelmReleaseRef != nil {
		// The Helm release is our own, and its HelmRelease has been deleted.
		return "", nil
	}
	stored := metadataListOf(secretKind)
	if err := owned(ctx, p.caches.secrets, namespace, name, stored); err != nil || len(stored.Items) > 0 {
		return fmt.Sprintf("A Helm release %q exists that has no HelmRelease. Uninstall it, or give it a HelmRelease and adopt that.", name), err
	}
	return "", nil
}
