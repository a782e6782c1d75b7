package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// boundAnnotation is how a claim's metadata tells that it has a volume.
const boundAnnotation = "pv.kubernetes.io/bind-completed"

// protectClaims keeps the application's claims from being deleted by an upgrade or a rollback, and warns
// of those that the release has dropped. It comes before Flux is given anything new, and holds that up if it fails.
func (p *pass) protectClaims(ctx context.Context) error {
	data := p.application.data
	var dropped []string
	for i := range p.application.claims {
		claim := &p.application.claims[i]
		if data.Dropped(claim) {
			dropped = append(dropped, claim.Name)
		}
		if !p.mayChangeApplication() || claim.DeletionTimestamp != nil {
			continue
		}
		if err := p.changeClaim(ctx, claim, data.Protect); err != nil {
			return fmt.Errorf("protecting claim %s from upgrades: %w", claim.Name, err)
		}
	}
	for _, name := range dropped {
		p.warnings = append(p.warnings, policy.Finding{
			Reason: appsv1alpha1.ReasonClaimNotInRelease, Field: "claim " + name,
			Message: "it is no longer part of the release, and was kept with its data, which the application may still use; " +
				"to end this warning, remove its annotation " + appsv1alpha1.ClaimOfAnnotation,
		})
	}
	return nil
}

// changeClaims does something to each of the namespace's claims.
func (p *pass) changeClaims(ctx context.Context, change func(metav1.Object)) error {
	for i := range p.application.claims {
		if err := p.changeClaim(ctx, &p.application.claims[i], change); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) changeClaim(ctx context.Context, claim *metav1.PartialObjectMetadata, change func(metav1.Object)) error {
	claim.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(claimKind))
	return p.change(ctx, claim, func(object client.Object) { change(object) })
}

// volumeAtRisk says which claim of the application is being deleted while a Pod still holds it.
func (p *pass) volumeAtRisk(ctx context.Context) (string, error) {
	var risks []string
	for i := range p.application.claims {
		claim := &p.application.claims[i]
		if claim.DeletionTimestamp == nil {
			continue
		}
		pods, err := p.pods(ctx)
		if err != nil {
			return "", err
		}
		var users []string
		for _, pod := range pods {
			ours := p.application.data.Holds(claim) || p.application.runs(&pod)
			if ours && !claims.Ended(pod) && slices.Contains(claims.Mounted(pod.Spec), claim.Name) {
				users = append(users, pod.Name)
			}
		}
		if len(users) > 0 {
			risks = append(risks, fmt.Sprintf("Claim %s is being deleted, and goes with its data when Pod %s ends.", claim.Name, slices.Min(users)))
		}
	}
	if len(risks) == 0 {
		return "", nil
	}
	slices.Sort(risks)
	const advice = " Until then upgrades and spec.stopped wait. Copy the data out of that Pod, or have an administrator set " +
		"the PersistentVolume's reclaim policy to Retain. To let the claim go, delete the Pod."
	return strings.Join(risks, " ") + advice, nil
}

// hookClaims names, in order, the release's claims that a hook made. Helm deletes such a claim before it runs the hook again.
func (p *pass) hookClaims(ctx context.Context) ([]string, error) {
	all := metadataListOf(claimKind)
	if err := p.caches.claims.List(ctx, all, client.InNamespace(p.instance.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var names []string
	for _, claim := range all.Items {
		if p.application.data.Holds(&claim) && claim.Annotations[helmstore.HookAnnotation] != "" && claim.DeletionTimestamp == nil {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// unboundClaims names, in order, the release's claims that have no volume.
func (p *pass) unboundClaims() []string {
	var names []string
	for _, claim := range p.application.claims {
		if p.application.data.Holds(&claim) && claim.Annotations[boundAnnotation] == "" {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return names
}

// lostClaims returns a sentence, after a space, on the claims that the deployed revision holds and the cluster doesn't.
func (p *pass) lostClaims() string {
	var lost []string
	for _, object := range p.application.newest().objects.Beside(p.instance.Namespace) {
		exists := func(claim metav1.PartialObjectMetadata) bool { return claim.Name == object.Name }
		if object.Kind == claimKind && !object.Hook && !slices.ContainsFunc(p.application.claims, exists) {
			lost = append(lost, object.Name)
		}
	}
	if len(lost) == 0 || p.application.newest().Status != helmstore.Deployed {
		return ""
	}
	return " Claim " + claims.Join(lost) + " has been deleted. Restore a backup in place, or " +
		"set spec.release.driftDetection to Correct for an empty one."
}
