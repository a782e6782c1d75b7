package batchjob

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// deadlineLead allows for a busy controller, and for the clocks of two machines.
const deadlineLead = 15 * time.Second

// Lifecycle is the part of an engines.Engine that is the same for every Job.
type Lifecycle struct{}

// APIs implements engines.Engine.
func (Lifecycle) APIs() []engines.API {
	return []engines.API{{GroupVersionKind: batchv1.SchemeGroupVersion.WithKind(kind), Watch: true}}
}

// SafeToRepeat implements engines.Engine. A Job that is gone may have run.
func (Lifecycle) SafeToRepeat() bool {
	return false
}

// Observe implements engines.Engine.
func (Lifecycle) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	seen, err := look(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if result, isAnswer, err := seen.endSidecars(ctx, run); err != nil || isAnswer {
		return result, err
	}
	if ending, ended := seen.ending(); ended {
		return seen.pods.Settle(ending), nil
	}
	if seen.gone() {
		return seen.pods.Settle(engines.Vanished(kind, run.ObjectName())), seen.pods.DeleteActive(ctx, run)
	}
	if stuck := seen.checkpoint.Obstacle; seen.checkpoint.GivenUp {
		return seen.suspend(ctx, run, engines.Report(engines.Failed, stuck.Reason, "%s", stuck.Message))
	}
	if err := seen.lengthenTTL(ctx, run); err != nil {
		return engines.Result{}, err
	}
	obstacle, err := seen.obstacle(ctx, run.Client)
	if err != nil {
		return engines.Result{}, err
	}
	result := seen.activity(obstacle)
	now := run.Clock.Now()
	saved := seen.checkpoint.after(obstacle, now)
	result.Checkpoint, result.RecheckAfter = saved, saved.untilGivenUp(now)
	if wait := seen.keepLogsAtDeadline(ctx, run); wait > 0 && (result.RecheckAfter == 0 || wait < result.RecheckAfter) {
		result.RecheckAfter = wait
	}
	return result, nil
}

// lengthenTTL raises a TTL that a policy of the cluster has given the Job. A policy that refuses the change has its way.
func (s state) lengthenTTL(ctx context.Context, run engines.Run) error {
	if ptr.Deref(s.job.Spec.TTLSecondsAfterFinished, podrun.MinTTLSeconds) >= podrun.MinTTLSeconds {
		return nil
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"ttlSecondsAfterFinished":%d}}`, podrun.MinTTLSeconds))
	err := run.Client.Patch(ctx, s.job.DeepCopy(), patch, client.FieldOwner(appsv1alpha1.ManagedByOperator))
	if err != nil && !refusal.Final(err) {
		return fmt.Errorf("raising the TTL of Job %s: %w", s.job.Name, err)
	}
	return nil
}

// keepLogsAtDeadline keeps the logs just before the Job's own deadline, at which Kubernetes deletes its Pods.
// Earlier than that, it returns how long to wait.
func (s state) keepLogsAtDeadline(ctx context.Context, run engines.Run) time.Duration {
	started, seconds := s.job.Status.StartTime, s.job.Spec.ActiveDeadlineSeconds
	if started == nil || seconds == nil {
		return 0
	}
	wait := started.Add(time.Duration(*seconds)*time.Second - deadlineLead).Sub(run.Clock.Now())
	if wait <= 0 {
		s.pods.Active().KeepLogs(ctx, run)
	}
	return wait
}

// Stop implements engines.Engine. It suspends the Job, which ends its Pods and keeps the record.
func (Lifecycle) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	seen, err := look(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if result, isAnswer, err := seen.endSidecars(ctx, run); err != nil || isAnswer {
		return result, err
	}
	if ending, ended := seen.ending(); ended {
		return seen.pods.Settle(ending), nil
	}
	stopped := engines.Report(engines.Stopped, reasonJobStopped, "Job %s was stopped%s", run.ObjectName(), seen.checkpoint.explanation())
	if seen.gone() {
		return seen.pods.Settle(stopped), seen.pods.DeleteActive(ctx, run)
	}
	return seen.suspend(ctx, run, stopped)
}

// Cleanup implements engines.Engine. The Operation owns its Job, so there is nothing to do.
func (Lifecycle) Cleanup(context.Context, engines.Run) (engines.Result, error) {
	return engines.Report(engines.Succeeded, "CleanedUp", "The Job is deleted with its Operation"), nil
}

// suspend returns the final result once the Job runs no Pod and will create none.
func (s state) suspend(ctx context.Context, run engines.Run, final engines.Result) (engines.Result, error) {
	if !s.suspended() {
		s.pods.Active().KeepLogs(ctx, run)
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`))
		if err := run.Client.Patch(ctx, s.job.DeepCopy(), patch, client.FieldOwner(appsv1alpha1.ManagedByOperator)); err != nil {
			return engines.Result{}, fmt.Errorf("suspending Job %s: %w", s.job.Name, err)
		}
	}
	// Only the condition shows that the Job controller has seen the suspension.
	if !s.suspended() || s.condition(batchv1.JobSuspended) == nil {
		return engines.Report(engines.Running, podrun.ReasonWaitingForPods, "Waiting for Job %s to stop", s.job.Name), nil
	}
	return s.pods.Settle(final), nil
}

// activity describes a Job that has not ended.
func (s state) activity(obstacle *podrun.Obstacle) engines.Result {
	if s.suspended() {
		return engines.Report(engines.Running, reasonJobSuspended, "Job %s is suspended; set its spec.suspend to false, or cancel the Operation", s.job.Name)
	}
	result := engines.Report(engines.Running, reasonJobPending, "Job %s is starting", s.job.Name)
	result.WakeOn = s.watchObstacles()
	if obstacle != nil {
		result.Reason, result.Message = obstacle.Reason, obstacle.Message
		return result
	}
	for _, pod := range s.pods {
		if pod.Status.Phase == corev1.PodRunning {
			running := engines.Report(engines.Running, reasonJobRunning, "Job %s is running Pod %s", s.job.Name, pod.Name)
			// The Job doesn't change when a Pod's work ends beside a sidecar.
			if s.hasSidecar(pod) {
				running.WakeOn = []engines.Watch{s.watchPods()}
			}
			return running
		}
	}
	if len(s.pods) > 0 && len(s.pods.Active()) == 0 {
		result.Reason, result.Message = reasonJobRunning, fmt.Sprintf("Pod %s of Job %s has ended", s.pods[len(s.pods)-1].Name, s.job.Name)
	}
	return result
}
