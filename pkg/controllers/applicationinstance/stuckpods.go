package applicationinstance

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// replaceStuckPods deletes the StatefulSets' Pods that keep a rollback, or an upgrade that mends a release, from taking effect.
func (p *pass) replaceStuckPods(ctx context.Context, rollingBack bool) error {
	if !p.mayChangeApplication() || p.release.Spec.Suspend {
		return nil
	}
	for _, object := range p.application.stoppable {
		set, isSet := object.(*appsv1.StatefulSet)
		if !isSet || metav1.GetControllerOf(set) != nil || !workloads.Of(set).LacksReplicas() {
			continue
		}
		pods, err := p.pods(ctx)
		if err != nil {
			return err
		}
		for i := range pods {
			if err := p.replaceIfStuck(ctx, set, &pods[i], rollingBack); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) replaceIfStuck(ctx context.Context, cached *appsv1.StatefulSet, pod *corev1.Pod, rollingBack bool) error {
	// A Pod is replaced once for each spec and each step of Helm's, in case it comes back as it was.
	examiner, newest := p.examiner(), p.application.newest()
	occasion := fmt.Sprint(cached.UID, cached.Generation, newest.UID, newest.Status)
	switch {
	case p.note.replacedPods[pod.Name] == occasion:
		return nil
	case examiner.Broken(cached, pod) && p.helmWouldGiveUpOn(pod):
	case examiner.Stuck(cached, pod, rollingBack):
		// To a cached StatefulSet that is behind, a Pod of its newest revision looks outdated.
		var set appsv1.StatefulSet
		if found, err := find(ctx, p.live, cached.Namespace, cached.Name, &set); !found || !examiner.Stuck(&set, pod, rollingBack) {
			return err
		}
	default:
		return nil
	}
	if err := p.delete(ctx, pod.DeepCopy()); err != nil {
		return err
	}
	if p.note.replacedPods == nil {
		p.note.replacedPods = map[string]string{}
	}
	p.note.replacedPods[pod.Name] = occasion
	p.events.Eventf(p.instance, nil, corev1.EventTypeNormal, "PodReplaced", appsv1alpha1.ConditionReconciling,
		"Pod %s was not ready, and held up the roll-out of StatefulSet %s. It was deleted, so that it is created again.", pod.Name, cached.Name)
	return nil
}

// helmWouldGiveUpOn reports whether Helm is about to apply a revision that a broken Pod is not of. Flux fails an
// action at its first look if a StatefulSet has a crashing Pod, and that look comes before the Pod can be seen to be stuck.
func (p *pass) helmWouldGiveUpOn(pod *corev1.Pod) bool {
	switch newest := p.application.newest(); newest.Status {
	case helmstore.PendingUpgrade, helmstore.PendingRollback:
		return pod.CreationTimestamp.Time.Before(newest.Created)
	case helmstore.Failed:
		hasDeployedRevision := len(p.application.revisions) > 1
		return hasDeployedRevision && meta.IsStatusConditionTrue(p.status.Conditions, appsv1alpha1.ConditionReconciling)
	default:
		return false
	}
}

// rollbackTookEffect is for a rollback that applied all its objects, but that Flux gave up waiting for.
// Flux never looks again, though the earlier revision comes up once its stuck Pod has been replaced.
func (p *pass) rollbackTookEffect() bool {
	if ready := p.previousReady(); ready != nil && ready.Reason == appsv1alpha1.ReasonRolledBack {
		return true
	}
	return len(p.application.workloads) > 0 && !slices.ContainsFunc(p.application.workloads, workloads.Workload.Incomplete)
}
