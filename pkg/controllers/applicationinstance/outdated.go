package applicationinstance

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// holdOutdated takes over the pass of an instance that a restored store has brought back from before
// its release, or from an earlier namespace of this name. Such a pass changes nothing of the application.
func (p *pass) holdOutdated(ctx context.Context) (held bool, err error) {
	if isFormer, err := p.isFormerTenants(ctx); isFormer || err != nil {
		// The server is about to set it aside.
		return true, err
	}
	if !managed(p.instance) {
		return false, nil
	}
	if p.instance.DeletionTimestamp != nil {
		return p.leaveNewerRelease(ctx)
	}
	if p.terminating() || !policy.Gated(&p.namespace) {
		return false, nil
	}
	if p.status.HeldEdit != nil && policy.IsMarkedRestored(p.stored) && p.hasOwnRelease() && policy.WasGivenSpec(p.release, p.stored) {
		// The edit was deployed after the snapshot. The next pass reports on it.
		p.endHold(appsv1alpha1.RevisionPending)
		p.setWaiting("The held edit has been handed to Flux since the store's snapshot was taken.")
		return true, p.storeStatus(ctx)
	}
	why, err := p.whyOutdated(ctx)
	if err != nil {
		return false, err
	}
	if why == "" {
		return false, p.clearMarks(ctx)
	}
	if err := p.setRestoreMark(ctx, policy.RestoreMark(p.stored)); err != nil {
		return true, err
	}
	p.setBlocked(policy.ReasonStoreRestored, fmt.Sprintf("This instance is from a restored snapshot of the API server's store, and %s. "+
		"Nothing is changed until you apply its current manifest, or delete it, or accept this spec: "+
		"kubectl -n %s annotate --overwrite applicationinstance %s %s=%s",
		why, p.instance.Namespace, p.instance.Name, policy.StoreRestoredAnnotation, policy.Accepted))
	p.status.DeployedVersion = p.runningVersion()
	if err := p.setHealth(ctx); err != nil {
		return true, err
	}
	p.setSuspended()
	return true, p.storeStatus(ctx)
}

// whyOutdated says how the release has moved on from the instance, if it has and nobody has decided since.
func (p *pass) whyOutdated(ctx context.Context) (string, error) {
	isMarked := policy.IsMarkedRestored(p.stored)
	if isDecided := !isMarked && p.instance.Annotations[policy.StoreRestoredAnnotation] != ""; isDecided {
		return "", nil
	}
	isDeleting := p.instance.DeletionTimestamp != nil
	if !p.hasOwnRelease() || p.release.DeletionTimestamp != nil {
		if isMarked && !isDeleting {
			return "it has no release, so it may have been deleted since; accepting installs it, on no data but what is in the namespace", nil
		}
		return "", nil
	}
	recorded, isRecorded := policy.RecordedOrigin(p.release)
	own := policy.OriginOf(p.stored)
	isUnlike := recorded.Spec != own.Spec || recorded.Released != own.Released
	orphanedBy := p.release.Annotations[policy.OrphanedAnnotation]
	switch {
	case isDeleting && orphanedBy == string(own.UID) && p.instance.Spec.DeletionPolicy == appsv1alpha1.DeletionPolicyOrphan:
		// This very deletion has marked it.
		return "", nil
	case orphanedBy != "" && (isMarked || orphanedBy == string(own.UID)):
		return "it has been deleted since, with deletionPolicy Orphan", nil
	case !isRecorded && isMarked:
		return p.whyUnlikeRelease(ctx)
	case !isRecorded || !isMarked && !recorded.Supersedes(own):
		return "", nil
	case recorded.UID != own.UID && (isDeleting || isUnlike):
		return "its release belongs to an instance that has been created since", nil
	case isUnlike:
		return "its release was last given another spec" + p.versions(), nil
	}
	return "", nil
}

// whyUnlikeRelease judges a release that has no Origin by what Flux was given. In doubt, it differs.
func (p *pass) whyUnlikeRelease(ctx context.Context) (string, error) {
	if err := p.readPolicy(ctx); err != nil {
		return "", err
	}
	input := flux.Input{Instance: p.instance, Insecure: p.policy.Insecure(p.instance.Spec.Chart), Gaps: p.gaps()}
	source := p.sources[flux.SourceType(p.instance)]
	if plan := flux.NewPlan(input, p.release, source); source == nil || plan.Changed || plan.Release.Spec.Suspend != p.release.Spec.Suspend {
		return "its release may have been given another spec" + p.versions(), nil
	}
	return "", nil
}

func (p *pass) runningVersion() string {
	if !p.hasOwnRelease() {
		return ""
	}
	return flux.RunningVersion(p.release)
}

func (p *pass) versions() string {
	if version := p.runningVersion(); version != "" {
		return fmt.Sprintf(" (version %s runs, and this spec has %s)", version, p.instance.Spec.Chart.Version)
	}
	return ""
}

func (p *pass) hasOwnRelease() bool {
	return p.release != nil && flux.Owns(p.instance, p.release)
}

// leaveNewerRelease lets an outdated instance go without an uninstall. Its deletionPolicy may be outdated too.
func (p *pass) leaveNewerRelease(ctx context.Context) (bool, error) {
	if !controllerutil.ContainsFinalizer(p.instance, appsv1alpha1.Finalizer) {
		return false, nil
	}
	why, err := p.whyOutdated(ctx)
	if why == "" || err != nil {
		return false, err
	}
	return true, p.removeFinalizer(ctx, []string{"HelmRelease " + p.release.Name + ", because the instance was older than its release"})
}

// clearMarks takes the marks off an instance and its release, once the release is this instance's as it is now.
func (p *pass) clearMarks(ctx context.Context) error {
	isOrphaned := p.hasOwnRelease() && p.release.Annotations[policy.OrphanedAnnotation] != ""
	if !p.hasOwnRelease() || !isOrphaned && p.instance.Annotations[policy.StoreRestoredAnnotation] == "" {
		return nil
	}
	if recorded, _ := policy.RecordedOrigin(p.release); recorded.String() != policy.OriginOf(p.stored).String() {
		return nil
	}
	if isOrphaned {
		if err := p.annotateRelease(ctx, policy.OrphanedAnnotation, "null"); err != nil {
			return err
		}
		// The rest of the pass would write to the version that was read.
		return errBehind
	}
	return p.setRestoreMark(ctx, "")
}

// setRestoreMark removes the mark if it is given none.
func (p *pass) setRestoreMark(ctx context.Context, mark string) error {
	if p.stored.Annotations[policy.StoreRestoredAnnotation] == mark {
		return nil
	}
	// The lock also keeps a cache that is merely behind from passing for a restored store.
	patch := client.MergeFromWithOptions(p.stored.DeepCopy(), client.MergeFromWithOptimisticLock{})
	metav1.SetMetaDataAnnotation(&p.stored.ObjectMeta, policy.StoreRestoredAnnotation, mark)
	if mark == "" {
		delete(p.stored.Annotations, policy.StoreRestoredAnnotation)
	}
	if err := p.client.Patch(ctx, p.stored, patch); err != nil {
		return fmt.Errorf("writing the annotation %s: %w", policy.StoreRestoredAnnotation, err)
	}
	p.instance = policy.Released(p.stored)
	p.note.wrote(instanceKind, p.stored, p.clock.Now())
	return nil
}

// markOrphaned records that the release is left without an instance on purpose.
func (p *pass) markOrphaned(ctx context.Context) error {
	err := p.annotateRelease(ctx, policy.OrphanedAnnotation, fmt.Sprintf("%q", p.instance.UID))
	if refused(err) {
		// Orphan is the way out of a deletion that hangs, so nothing may stand in its way.
		return nil
	}
	return client.IgnoreNotFound(err)
}

// annotateRelease takes the value as JSON.
func (p *pass) annotateRelease(ctx context.Context, key, value string) error {
	body := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%s}}}`, p.release.UID, key, value)
	_, err := p.patch(ctx, p.release, client.RawPatch(types.MergePatchType, body))
	return err
}

// recordOrigin notes on a HelmRelease that is about to be written whose spec it carries, and over which defaults.
func (p *pass) recordOrigin(release *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(release, policy.OriginAnnotation, policy.OriginOf(p.stored).String())
	if layers := p.stored.Status.CatalogValues; layers != nil && layers.Defaults != nil {
		metav1.SetMetaDataAnnotation(release, policy.DefaultsAnnotation, string(layers.Defaults.Raw))
	}
}

// isFormerTenants reports whether the instance is of an earlier namespace of this name.
func (p *pass) isFormerTenants(ctx context.Context) (bool, error) {
	if p.namespace.UID == "" || policy.BelongsTo(p.instance, &p.namespace, nil) {
		return false, nil
	}
	var system corev1.Namespace
	_, err := find(ctx, p.client, "", metav1.NamespaceSystem, &system)
	return !policy.BelongsTo(p.instance, &p.namespace, &system), err
}
