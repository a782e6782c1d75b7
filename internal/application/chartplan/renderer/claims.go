package renderer

import (
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
)

// findDroppedClaims names the claims that the instance controller would find dropped after the upgrade, and doesn't now.
func (p *planner) findDroppedClaims(next *manifest, claims []metav1.PartialObjectMetadata) {
	old := p.deployed.release
	if old == nil {
		return
	}
	before, beforeErr := p.dataOf(old.Manifest, old.Hooks)
	after, afterErr := p.dataOf(next.text, next.hooks)
	if beforeErr != nil || afterErr != nil {
		p.note("The manifest is too large to tell which claims leave the release.")
		return
	}
	for i := range claims {
		claim := &claims[i]
		// A claim may be so new that it has no mark yet.
		before.Protect(claim)
		if after.Dropped(claim) && !before.Dropped(claim) {
			p.plan.DroppedClaims = append(p.plan.DroppedClaims, claim.Name)
		}
	}
}

func (p *planner) dataOf(manifest string, hooks []*releasev1.Hook) (keptdata.Release, error) {
	stored := helmstore.Release{Manifest: manifest}
	for _, hook := range hooks {
		if hook != nil {
			stored.Hooks = append(stored.Hooks, helmstore.Hook{Name: hook.Name, Kind: hook.Kind, Manifest: hook.Manifest})
		}
	}
	objects, err := stored.Objects()
	// An empty list would mean that the objects aren't known.
	objects = append(objects.Beside(p.job.Namespace), helmstore.Object{})
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.job.Namespace}}
	return keptdata.Release{Name: p.job.Release, Namespace: namespace, Objects: objects}, err
}
