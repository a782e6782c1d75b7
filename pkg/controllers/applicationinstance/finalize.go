package applicationinstance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	// operationPatience gives a cancelled restore time to put volumes back.
	operationPatience = 10 * time.Minute
	// namespacePatience is the longest that an instance holds up its namespace's deletion.
	namespacePatience = 4 * time.Minute
	// sourcePatience is short, because a source holds no data.
	sourcePatience = time.Minute
	// clockSlack allows for the difference between two API servers' clocks.
	clockSlack = 5 * time.Second
)

const (
	uninstalling = "Flux is uninstalling the release."
	orphanAdvice = " To delete the instance without waiting, set spec.deletionPolicy to Orphan."
)

// finalize takes an instance that is being deleted one step nearer to its end.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.instance, appsv1alpha1.Finalizer) {
		return nil
	}
	operations, err := p.unfinishedOperations(ctx)
	if err != nil {
		return err
	}
	var remains []string
	if operations != "" {
		if p.within(p.instance.DeletionTimestamp, operationPatience) {
			return p.setDeleting(ctx, appsv1alpha1.ReasonWaitingForChildResources, "Waiting for "+operations+" to stop.")
		}
		remains = append(remains, operations+", still unfinished")
	}
	if managed(p.instance) {
		left, done, err := p.uninstall(ctx)
		if err != nil || !done {
			return err
		}
		remains = append(remains, left...)
		if err := p.disposeOfRestoredData(ctx); refused(err) {
			remains = append(remains, "what spec.restoreFrom had put in place ("+err.Error()+")")
		} else if err != nil {
			return err
		}
	}
	return p.removeFinalizer(ctx, remains)
}

// uninstall removes the instance's own objects. Once it is done, it names what it had to leave.
func (p *pass) uninstall(ctx context.Context) (remains []string, done bool, err error) {
	name := p.instance.Spec.Release.Name
	if !p.served(helmReleaseKind) {
		if p.status.HelmReleaseRef != nil {
			remains = append(remains, "Helm release "+name+", because Flux's API is gone")
		}
	} else if p.release == nil {
		// The cache's word isn't enough to leave an application running.
		release := &helmv2.HelmRelease{}
		if found, err := find(ctx, p.live, p.instance.Namespace, name, release); err != nil {
			return nil, false, err
		} else if found {
			return nil, false, errBehind
		}
	}
	ours := p.release != nil && flux.Owns(p.instance, p.release) && flux.TakeOverProblem(p.instance, p.release) == ""
	switch orphan := p.instance.Spec.DeletionPolicy == appsv1alpha1.DeletionPolicyOrphan; {
	case p.release != nil && !ours:
		return nil, true, nil
	case ours && orphan:
		return []string{"HelmRelease " + name + ", as spec.deletionPolicy is Orphan"}, true, p.markOrphaned(ctx)
	case ours && p.status.HelmReleaseRef != nil && p.release.CreationTimestamp.Sub(p.instance.DeletionTimestamp.Time) > clockSlack:
		// Our store has been restored to a time when an earlier instance of this name was being deleted.
		return []string{"HelmRelease " + name + ", which was created after this deletion began"}, true, nil
	case ours && !policy.Gated(&p.namespace):
		return []string{"HelmRelease " + name + ", because the namespace is not gated"}, true, nil
	case ours && !p.within(nil, 0):
		return []string{"HelmRelease " + name + ", which Flux has not uninstalled in time"}, true, nil
	case ours:
		return nil, false, p.deleteRelease(ctx)
	case !policy.Gated(&p.namespace):
		return remains, true, nil
	}
	if err := errors.Join(p.deleteConfigMaps(ctx), p.deleteHelmChart(ctx)); err != nil {
		return nil, false, err
	}
	// A namespace that is being deleted removes them itself, and may have lost the deployer.
	if err := p.deleteComposed(ctx, ""); refused(err) && !p.terminating() {
		remains = append(remains, "a copy of spec.secretValues ("+err.Error()+")")
	} else if err != nil && !p.terminating() {
		return nil, false, err
	}
	for _, source := range p.sources {
		if !flux.Owns(p.instance, source) {
			continue
		}
		described := kindOf(source) + " " + source.GetName()
		if err := p.delete(ctx, source); err != nil {
			return nil, false, err
		}
		if p.within(source.GetDeletionTimestamp(), sourcePatience) {
			return nil, false, p.setDeleting(ctx, appsv1alpha1.ReasonWaitingForChildResources, "Waiting for Flux to delete the chart's source.")
		}
		remains = append(remains, described+", which Flux has not deleted")
	}
	return remains, true, nil
}

func (p *pass) deleteRelease(ctx context.Context) error {
	message := uninstalling
	if deleted := p.release.DeletionTimestamp; deleted != nil {
		if failure := flux.UninstallFailure(p.release); failure != "" {
			message = failure + orphanAdvice
		} else if !p.within(deleted, flux.Timeout(p.instance)+pickUpPatience) {
			message = "Flux has not uninstalled the release. Check that helm-controller is running." + orphanAdvice
		}
		return p.setDeleting(ctx, appsv1alpha1.ReasonUninstalling, message)
	}
	// Flux skips the uninstall of a release that is suspended, or whose account is gone.
	if exists, err := p.deployerExists(ctx); err != nil {
		return err
	} else if !exists && !p.terminating() {
		return p.setDeleting(ctx, appsv1alpha1.ReasonWaitingForChildResources, "Waiting for ServiceAccount "+appsv1alpha1.DeployerServiceAccount+" and its RoleBinding.")
	}
	if p.instance.Spec.DeletionPolicy == appsv1alpha1.DeletionPolicyKeepData {
		return p.deleteReleaseKeepingData(ctx)
	}
	data := p.application.data
	if err := p.changeClaims(ctx, func(claim metav1.Object) {
		data.MarkLeftover(claim)
		data.Unprotect(claim)
	}); err != nil {
		return err
	}
	if err := p.resumeForUninstall(ctx); err != nil {
		return err
	}
	if err := p.delete(ctx, p.release); err != nil {
		return err
	}
	return p.setDeleting(ctx, appsv1alpha1.ReasonUninstalling, message)
}

// resumeForUninstall lifts a suspension without letting Flux deploy what has been waiting. Flux would
// begin that upgrade before it sees the deletion. It waits for dependencies before anything but an uninstall.
func (p *pass) resumeForUninstall(ctx context.Context) error {
	if !p.release.Spec.Suspend {
		return nil
	}
	never := []helmv2.DependencyReference{{Name: "vworkspace-is-uninstalling-this-release"}}
	_, err := p.edit(ctx, p.release, patchOperation{"add", "/spec/suspend", false}, patchOperation{"add", "/spec/dependsOn", never})
	return err
}

// within reports whether a wait that began at start may go on, and asks for a pass
// at its end. With a nil start, only the namespace's deletion ends it.
func (p *pass) within(start *metav1.Time, timeLimit time.Duration) bool {
	var ends []time.Time
	if start != nil {
		ends = append(ends, start.Add(timeLimit))
	}
	if p.terminating() {
		ends = append(ends, p.namespace.DeletionTimestamp.Add(namespacePatience))
	}
	if len(ends) == 0 {
		return true
	}
	left := slices.MinFunc(ends, time.Time.Compare).Sub(p.clock.Now())
	if left > 0 {
		p.wakeAfter(left)
	}
	return left > 0
}

func (p *pass) setDeleting(ctx context.Context, reason, message string) error {
	p.set(appsv1alpha1.ConditionDeleting, metav1.ConditionTrue, reason, message)
	p.set(appsv1alpha1.ConditionReady, metav1.ConditionFalse, appsv1alpha1.ReasonReconciling, "The instance is being deleted.")
	p.status.Health = appsv1alpha1.HealthUnknown
	p.setStable()
	return p.storeStatus(ctx)
}

func (p *pass) removeFinalizer(ctx context.Context, remains []string) error {
	if err := p.deleteRecords(ctx); err != nil {
		return err
	}
	patch := client.MergeFromWithOptions(p.stored.DeepCopy(), client.MergeFromWithOptimisticLock{})
	controllerutil.RemoveFinalizer(p.stored, appsv1alpha1.Finalizer)
	if err := p.client.Patch(ctx, p.stored, patch); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("removing the finalizer: %w", err))
	}
	if len(remains) == 0 {
		return nil
	}
	log.FromContext(ctx).Info("Deleted the instance, but not all that belongs to it", "remains", remains)
	var regarding client.Object = p.instance
	if p.terminating() {
		// No Event can be created in it. One about the namespace itself goes to "default".
		regarding = &p.namespace
	}
	p.events.Eventf(regarding, p.instance, corev1.EventTypeWarning, "LeftBehind", appsv1alpha1.ConditionDeleting, "%s",
		oneline.Of(fmt.Sprintf("ApplicationInstance %s was deleted. What remains: %s.", p.instance.Name, strings.Join(remains, "; ")), maxNote))
	return nil
}
