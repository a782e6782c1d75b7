package volsync

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podevents"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

const (
	// errorGrace is how long an error that seldom passes may keep a mover from running.
	errorGrace = 2 * time.Minute
	// recheckInterval is how often the claims and snapshots of VolSync, which are not watched, are looked at.
	recheckInterval = 15 * time.Second
)

var (
	// madeByVolSync selects the Jobs, claims and snapshots of all movers.
	madeByVolSync = client.MatchingLabels{"app.kubernetes.io/created-by": "volsync"}
	// refusedForGood finds the verdict of a quota, a LimitRange, Pod Security or a policy.
	refusedForGood = regexp.MustCompile(`exceeded quota|failed quota|usage per|violates PodSecurity|denied (the )?request`)
)

// progress reports on an unfinished copy. VolSync tries again for ever, so it is for us to give up.
// After outcome Failed the mover is still at work, and the caller must remove it.
func (m mover) progress(ctx context.Context, run engines.Run, object *replication) (engines.Result, error) {
	result, err := trouble(ctx, run, object)
	if err != nil {
		return engines.Result{}, err
	}
	waiting := m.waiting(run)
	switch {
	case result == nil:
		return waiting, nil
	case result.Outcome == engines.Running:
		result.WakeOn, result.RecheckAfter = waiting.WakeOn, waiting.RecheckAfter
	}
	return *result, nil
}

// waiting reports a mover that is in no trouble, and asks to be woken by what may bring some.
func (m mover) waiting(run engines.Run) engines.Result {
	result := engines.Report(engines.Running, reasonInProgress, "waiting for %s %s", m.kind.Kind, m.name(run))
	result.RecheckAfter = recheckInterval
	result.WakeOn = []engines.Watch{watchMoverPods(run), {
		Kind: corev1.SchemeGroupVersion.WithKind("Event"), Namespace: run.Operation.Namespace,
		FieldSelector: "type=" + corev1.EventTypeWarning, NamePrefix: "volsync-",
	}}
	return result
}

// trouble returns what keeps a mover from its work, or nil.
func trouble(ctx context.Context, run engines.Run, object *replication) (*engines.Result, error) {
	secret := object.Spec.Restic.Repository
	if last := object.Status.LatestMoverStatus; last.Result == "Failed" {
		failure, _ := explain(last.Logs, secret)
		return &failure, nil
	}
	pods, err := moverPods(ctx, run)
	if err != nil {
		return nil, err
	}
	if failure := failureOf(ctx, run, pods, secret); failure != nil {
		return failure, nil
	}
	if condition := meta.FindStatusCondition(object.Status.Conditions, "Synchronizing"); condition != nil && condition.Reason == "Error" {
		if refusedForGood.MatchString(condition.Message) {
			return refused("a claim or the Job", condition.Message), nil
		}
		return patiently(run, condition.LastTransitionTime, reasonRetrying, "VolSync reports an error: "+condition.Message), nil
	}
	if len(pods) > 0 {
		return podTrouble(ctx, run, object, pods)
	}
	return creationTrouble(ctx, run, object)
}

// patiently reports a hindrance, and fails once that has lasted for errorGrace.
func patiently(run engines.Run, since metav1.Time, reason, message string) *engines.Result {
	if run.Clock.Since(since.Time) >= errorGrace {
		return new(engines.Report(engines.Failed, reasonMoverFailed, "%s", message))
	}
	return new(engines.Report(engines.Running, reason, "%s", message))
}

func refused(what, why string) *engines.Result {
	switch {
	case strings.Contains(why, "must specify"):
		why += "; set mover.cpu and mover.memory"
	case strings.Contains(why, "violates PodSecurity"):
		why += "; set mover.runAsUser, in a namespace without the annotation " + privilegedAnnotation
	}
	return new(engines.Report(engines.Failed, claims.ReasonObjectRefused, "the cluster refused %s of VolSync's mover: %s", what, why))
}

// podTrouble looks at a mover that has a Pod. A node or a volume can take long to come, and gets the whole timeout.
func podTrouble(ctx context.Context, run engines.Run, object *replication, pods podrun.Pods) (*engines.Result, error) {
	active := pods.Active()
	if len(active) == 0 {
		return nil, nil
	}
	pod := active[0]
	if end := endingOf(pod); end != nil && len(pod.Spec.Containers) > 1 {
		return patiently(run, end.FinishedAt, reasonInProgress,
			"the mover has ended, but a sidecar keeps Pod "+pod.Name+" running; have the mesh inject native sidecars"), nil
	}
	if pod.Status.Phase != corev1.PodPending {
		return storeTrouble(ctx, run, pod, object.Spec.Restic.Repository), nil
	}
	if result, err := claimTrouble(ctx, run, object, pod); result != nil || err != nil {
		return result, err
	}
	switch obstacle := pods.Obstacle(); {
	case obstacle == nil:
	case obstacle.Reason == podrun.ReasonPodUnschedulable:
		return new(engines.Report(engines.Running, reasonMoverPending, "%s", obstacle.Message)), nil
	default:
		return patiently(run, ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp), reasonMoverPending, obstacle.Message), nil
	}
	event, err := podevents.Last(ctx, run.Client, &pod, "FailedMount", "FailedAttachVolume")
	if event == nil {
		return nil, err
	}
	return new(engines.Report(engines.Running, reasonMoverPending, "Pod %s can't mount a volume: %s", pod.Name, event.Message)), nil
}

// claimTrouble names a claim of the mover's Pod that gets no volume.
func claimTrouble(ctx context.Context, run engines.Run, object *replication, pod corev1.Pod) (*engines.Result, error) {
	for _, name := range claims.Mounted(pod.Spec) {
		var claim corev1.PersistentVolumeClaim
		if err := run.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &claim); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading claim %s: %w", name, err)
		}
		if claim.Status.Phase != corev1.ClaimPending {
			continue
		}
		event, err := podevents.Last(ctx, run.Client, &claim, "ProvisioningFailed", "FailedBinding")
		switch {
		case err != nil:
			return nil, err
		case event != nil && isCache(&claim, object):
			return patiently(run, claim.CreationTimestamp, reasonMoverPending, fmt.Sprintf(
				"the mover's cache, claim %s, gets no volume: %s; set cache.storageClassName, cache.accessMode or cache.capacity",
				name, event.Message)), nil
		case event != nil:
			return new(engines.Report(engines.Running, reasonMoverPending, "claim %s has no volume yet: %s", name, event.Message)), nil
		}
	}
	return nil, nil
}

func isCache(claim *corev1.PersistentVolumeClaim, object *replication) bool {
	return metav1.IsControlledBy(claim, &object.ObjectMeta) && strings.HasSuffix(claim.Name, "-cache")
}

// creationTrouble looks at a mover that has no Pod: its Job may be unable to create one, or the claim's snapshot may fail.
func creationTrouble(ctx context.Context, run engines.Run, object *replication) (*engines.Result, error) {
	var jobs batchv1.JobList
	if err := run.Client.List(ctx, &jobs, client.InNamespace(object.Namespace), madeByVolSync); err != nil {
		return nil, fmt.Errorf("listing VolSync's Jobs: %w", err)
	}
	if i := slices.IndexFunc(jobs.Items, func(job batchv1.Job) bool { return metav1.IsControlledBy(&job, &object.ObjectMeta) }); i >= 0 {
		job := jobs.Items[i]
		event, err := podevents.Last(ctx, run.Client, &job, "FailedCreate")
		switch {
		case event == nil || job.Status.Active+job.Status.Succeeded+job.Status.Failed > 0:
			return nil, err
		case refusedForGood.MatchString(event.Message):
			return refused("the Pod", event.Message), nil
		}
		return patiently(run, job.CreationTimestamp, reasonMoverPending, "the mover's Pod can't be created: "+event.Message), nil
	}
	if object.Spec.Restic.CopyMethod != copySnapshot {
		return nil, nil
	}
	var snapshots snapshotv1.VolumeSnapshotList
	if err := run.Client.List(ctx, &snapshots, client.InNamespace(object.Namespace), madeByVolSync); err != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("listing VolSync's snapshots: %w", err)
	}
	for _, snapshot := range snapshots.Items {
		status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
		if !metav1.IsControlledBy(&snapshot, &object.ObjectMeta) || status.Error == nil {
			continue
		}
		message := fmt.Sprintf("claim %s can't be snapshotted: %s; set volumeSnapshotClassName, or copyMethod Direct",
			object.Spec.SourcePVC, ptr.Deref(status.Error.Message, ""))
		if status.BoundVolumeSnapshotContentName != nil {
			// The driver has been asked, and is asked again.
			return new(engines.Report(engines.Running, reasonRetrying, "%s", message)), nil
		}
		return patiently(run, snapshot.CreationTimestamp, reasonRetrying, message), nil
	}
	return nil, nil
}
