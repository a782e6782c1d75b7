package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// suspect is the Pod that is most likely to blame if an install or upgrade fails.
type suspect struct {
	appsv1alpha1.FailedPod
	// certain tells that its trouble is no part of a good start, and fresh that it was created for this revision.
	certain, fresh bool
	// logKept stands for the state of things in which its log was last kept.
	logKept string
}

// candidate is a Pod in trouble, and what it belongs to.
type candidate struct {
	pod     *corev1.Pod
	owner   string
	trouble workloads.Trouble
	// fresh tells that the Pod was created for this revision.
	fresh bool
}

// trackFailedPod keeps status.failedPod. A rollback removes the Pod within moments of the
// failure, so Pods are examined all the while that Helm works. Changed tells that Flux has just got new inputs.
func (p *pass) trackFailedPod(ctx context.Context, state flux.State, changed bool) error {
	failed := state.Phase == flux.Failed || state.Phase == flux.RolledBack || state.UpgradeFailed
	reported := meta.IsStatusConditionFalse(p.instance.Status.Conditions, appsv1alpha1.ConditionReady)
	triedAgain := reported && !failed && (state.Phase == flux.Installing || state.Phase == flux.Upgrading)
	if changed || triedAgain || state.Phase == flux.Deployed && !p.awaitsWorkloads {
		p.status.FailedPod, p.note.suspect = nil, nil
	}
	newest := p.application.newest()
	underWay := newest.Status == helmstore.PendingInstall || newest.Status == helmstore.PendingUpgrade || p.awaitsWorkloads
	if underWay && p.note.attempt != newest.UID {
		p.note.attempt, p.note.suspect = newest.UID, nil
		if stored := p.status.FailedPod; stored != nil && stored.Revision == newest.Number {
			p.note.suspect = &suspect{FailedPod: *stored, certain: true, fresh: true}
		}
	}
	justFailed := newest.Status == helmstore.Failed && p.note.attempt == newest.UID && !reported
	convicted := p.note.suspect != nil && p.note.suspect.certain && p.note.suspect.fresh
	if underWay || justFailed && !convicted {
		if err := p.findSuspect(ctx, newest); err != nil {
			return err
		}
	}
	// An uncertain one would be stored, and taken back, in most installs that go well.
	if found := p.note.suspect; found != nil && (found.certain || failed || reported) {
		p.status.FailedPod = new(found.FailedPod)
		p.keepLog(ctx, found, failed)
	} else if underWay {
		p.status.FailedPod = nil
	}
	return nil
}

func (p *pass) findSuspect(ctx context.Context, attempt revision) error {
	pods, err := p.pods(ctx)
	if err != nil {
		return err
	}
	examiner, earlier := p.examiner(), p.note.suspect
	found := p.likeliestCandidate(pods, attempt)
	// A hook's Pod may be deleted as soon as it has failed.
	earlierIsGone := earlier != nil && earlier.certain && earlier.fresh && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Name == earlier.Name && pod.DeletionTimestamp == nil
	})
	if earlierIsGone && (found == nil || !found.fresh || found.pod.Name == earlier.Name || found.trouble.Certainty == workloads.Vague) {
		return nil
	}
	p.note.suspect = nil
	if found != nil {
		state := examiner.Explain(ctx, p.live, found.pod, found.trouble)
		p.note.suspect = &suspect{
			FailedPod: appsv1alpha1.FailedPod{Name: found.pod.Name, Owner: found.owner, State: state, Revision: attempt.Number},
			certain:   found.trouble.Certainty == workloads.Certain,
			fresh:     found.fresh,
		}
		if earlier != nil {
			p.note.suspect.logKept = earlier.logKept
		}
		return nil
	}
	for _, workload := range p.application.workloads {
		if refusal := examiner.Refusal(ctx, p.live, workload); refusal != "" {
			p.note.suspect = &suspect{FailedPod: appsv1alpha1.FailedPod{
				Name: workload.Name + "-*", Owner: workload.String(), State: "can't be created: " + refusal, Revision: attempt.Number,
			}}
			break
		}
	}
	return nil
}

// likeliestCandidate prefers a Pod of this revision to an older one, and then the more certain trouble.
func (p *pass) likeliestCandidate(pods []corev1.Pod, attempt revision) *candidate {
	examiner := p.examiner()
	isFresh := func(pod *corev1.Pod) bool { return !pod.CreationTimestamp.Time.Before(attempt.Created) }
	for _, fresh := range []bool{true, false} {
		pod, trouble := examiner.Worst(pods, func(pod *corev1.Pod) bool {
			owner, isWorkload := p.ownerOf(pod, pods)
			// An older Job's Pod is left over from another revision, and an older Pod that is being deleted is being replaced.
			return owner != "" && isFresh(pod) == fresh && (fresh || isWorkload && pod.DeletionTimestamp == nil)
		})
		if pod != nil {
			owner, _ := p.ownerOf(pod, pods)
			return &candidate{pod: pod, owner: owner, trouble: trouble, fresh: fresh}
		}
	}
	return nil
}

// ownerOf names what a Pod belongs to in the release. It is empty for another's Pod, and for that of a Job that has since succeeded.
func (p *pass) ownerOf(pod *corev1.Pod, pods []corev1.Pod) (owner string, isWorkload bool) {
	for _, workload := range p.application.workloads {
		if workload.Runs(pod) {
			return workload.String(), true
		}
	}
	kind, name := schema.GroupKind{Kind: podKind}, pod.Name
	if job := metav1.GetControllerOf(pod); job != nil && job.Kind == workloads.KindJob {
		kind, name = schema.GroupKind{Group: batchv1.GroupName, Kind: job.Kind}, job.Name
		if slices.ContainsFunc(pods, func(other corev1.Pod) bool {
			itsOwner := metav1.GetControllerOfNoCopy(&other)
			return other.Status.Phase == corev1.PodSucceeded && itsOwner != nil && itsOwner.UID == job.UID
		}) {
			return "", false
		}
	}
	switch object := p.application.data.Objects.Find(kind, name); {
	case object == nil:
		return "", false
	case object.Hook:
		return "hook " + kind.Kind + " " + name, false
	default:
		return kind.Kind + " " + name, false
	}
}

// keepLog keeps a suspect's log for the Upgrade that is running, if one is. A log is an aid, so a failure holds nothing up.
func (p *pass) keepLog(ctx context.Context, found *suspect, failed bool) {
	moment := fmt.Sprint(found.Name, found.State, failed)
	if p.logs == nil || found.logKept == moment {
		return
	}
	upgrade, err := p.running(ctx, opsv1alpha1.TypeUpgrade)
	if upgrade != nil {
		var pod corev1.Pod
		var exists bool
		if exists, err = find(ctx, p.live, p.instance.Namespace, found.Name, &pod); exists {
			err = p.logs.Keep(ctx, upgrade, &pod)
		}
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not keep the log of a Pod that failed", "pod", found.Name)
		return
	}
	found.logKept = moment
}

// withCulprit puts before Flux's words on a failure what they may not name: status.failedPod, or claims that have no volume.
func (p *pass) withCulprit(message string) string {
	pod := p.status.FailedPod
	if pod == nil {
		if unbound := p.unboundClaims(); len(unbound) > 0 && flux.TimedOutOnObjects(message) {
			return fmt.Sprintf("No volume is bound to claim %s. %s", claims.Join(unbound), message)
		}
		return message
	}
	if workloads.IsCertain(pod.State) {
		hasHooks := slices.ContainsFunc(p.application.data.Objects, func(object helmstore.Object) bool { return object.Hook })
		hookMayBeDue := hasHooks && p.status.DeployedVersion == "" && !strings.HasPrefix(pod.Owner, "hook ")
		message = flux.WithPodAdvice(p.release, flux.WithoutWaitAdvice(message), pod.State, hookMayBeDue)
	}
	return fmt.Sprintf("Pod %s of %s %s. %s", pod.Name, pod.Owner, strings.TrimSuffix(pod.State, "."), message)
}
