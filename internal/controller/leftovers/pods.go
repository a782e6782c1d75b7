package leftovers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// logPatience is how long a claim's deletion may wait for a log that can't be kept.
const logPatience = 5 * time.Second

// podRemover removes the Pods of finished Operations from the claims that are being deleted.
// Kubernetes keeps a claim for as long as a Pod names it, even one that has ended.
type podRemover struct {
	// claims is a cache of their metadata. Client reads Operations from a cache too.
	claims  client.Reader
	client  client.Client
	live    client.Reader
	keepLog func(context.Context, *opsv1alpha1.Operation, *corev1.Pod) error
	clock   clock.PassiveClock
}

// Reconcile takes the name of a namespace. While none of its claims is being deleted, it sends no request.
func (r *podRemover) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	all, err := listMetadata(ctx, r.claims, "PersistentVolumeClaim", request.Name)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("listing claims: %w", err)
	}
	deletedAt := map[string]time.Time{}
	for _, claim := range all {
		if claim.DeletionTimestamp != nil {
			deletedAt[claim.Name] = claim.DeletionTimestamp.Time
		}
	}
	if len(deletedAt) == 0 {
		return reconcile.Result{}, nil
	}
	var pods corev1.PodList
	if err := r.live.List(ctx, &pods, client.InNamespace(request.Name)); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing Pods: %w", err)
	}
	var errs []error
	for _, pod := range pods.Items {
		if since, holdsUp := holdsUpSince(&pod, deletedAt); holdsUp && claims.Ended(pod) && pod.DeletionTimestamp == nil {
			errs = append(errs, r.remove(ctx, &pod, since))
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// holdsUpSince returns when the deletion began of a claim that the Pod mounts.
func holdsUpSince(pod *corev1.Pod, deletedAt map[string]time.Time) (since time.Time, holdsUp bool) {
	for _, name := range claims.Mounted(pod.Spec) {
		if since, holdsUp = deletedAt[name]; holdsUp {
			break
		}
	}
	return since, holdsUp
}

// remove leaves a Pod that is no Operation's, and one that its Operation may still have to look at.
func (r *podRemover) remove(ctx context.Context, pod *corev1.Pod, since time.Time) error {
	op, err := podrun.OperationOf(ctx, r.client, pod)
	if err != nil || op == nil || !op.Status.Phase.Terminal() {
		return err
	}
	if op.DeletionTimestamp == nil {
		if err := r.keepLog(ctx, op, pod); err != nil && r.clock.Since(since) < logPatience {
			return err
		} else if err != nil {
			klog.FromContext(ctx).Error(err, "The log of a Pod is not kept", "pod", klog.KObj(pod))
		}
	}
	if err := r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Pod %s: %w", pod.Name, err)
	}
	klog.FromContext(ctx).Info("Removed a finished Operation's Pod, which held up the deletion of a claim", "pod", klog.KObj(pod), "operation", op.Name)
	return nil
}
