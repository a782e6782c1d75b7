package applicationinstance

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// gaps says what the cluster's Flux lacks.
func (r *reconciler) gaps() flux.Gaps {
	return flux.GapsOf(r.definition(helmReleaseKind))
}

// warnOfShortfalls names what the instance goes without because Flux is old, or was when it last ran Helm.
func (p *pass) warnOfShortfalls() {
	gaps := p.gaps()
	reportsDrift := p.instance.Spec.Release.DriftDetection == appsv1alpha1.DriftDetectionWarn
	shortfalls := gaps.Shortfalls(reportsDrift, p.trackInventory)
	if !p.served(ociRepositoryKind) {
		shortfalls = append(shortfalls, "the cluster's Flux is older than "+flux.Minimum+", the oldest that is supported")
	}
	lacksInventory := p.release != nil && flux.RunningVersion(p.release) != "" && p.release.Status.Inventory == nil
	if p.trackInventory && lacksInventory && !gaps.Inventory {
		shortfalls = append(shortfalls, "the release has no inventory until its next upgrade, because an older helm-controller deployed it")
	}
	for _, shortfall := range shortfalls {
		p.warnings = append(p.warnings, policy.Finding{Reason: appsv1alpha1.ReasonFluxOutdated, Field: "Flux", Message: shortfall})
	}
}
