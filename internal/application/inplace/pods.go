package inplace

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// runs reports whether a Pod is of a noted workload. A selector could match another release's Pods.
func (r *restore) runs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(r.Workloads, func(w workload) bool {
		return workloads.Workload{Kind: w.Kind, Name: w.Name, UID: w.UID}.Runs(pod)
	})
}

func ofJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "Job"
}

// awaitJobs returns a Result while a Job may yet run a Pod on a claim that is being replaced. Between
// two tries a Job has no live Pod: the hook of a failed upgrade would damage the restored data too.
func (r *restore) awaitJobs(ctx context.Context) (*engines.Result, error) {
	var names []string
	var jobs batchv1.JobList
	if err := r.run.Client.List(ctx, &jobs, client.InNamespace(r.run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Jobs: %w", err)
	}
	for _, job := range jobs.Items {
		idle := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			endsWork := c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed || c.Type == batchv1.JobSuspended
			return endsWork && c.Status == corev1.ConditionTrue
		})
		if !idle && slices.ContainsFunc(claims.Mounted(job.Spec.Template.Spec), r.replaces) {
			names = append(names, job.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	return new(steps.Wait("waiting for %s %s, which %s a claim, to finish or to be deleted",
		engines.Plural(len(names), "Job", "Jobs"), claims.Join(names), engines.Plural(len(names), "uses", "use"))), nil
}

// mounts reports whether a Pod names a claim that is being replaced.
func (r *restore) mounts(pod *corev1.Pod) bool {
	return slices.ContainsFunc(claims.Mounted(pod.Spec), r.replaces)
}

// deletePods deletes the Pods that meet a test, and names them.
func (r *restore) deletePods(ctx context.Context, test func(*corev1.Pod) bool) (names []string, err error) {
	for _, pod := range r.namespace.Pods {
		if !test(&pod) {
			continue
		}
		names = append(names, "Pod "+pod.Name)
		if pod.DeletionTimestamp != nil {
			continue
		}
		if err := r.keepLog(ctx, pod); err != nil {
			return nil, err
		}
		if err := r.run.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("deleting Pod %s: %w", pod.Name, err)
		}
	}
	return names, nil
}

// keepLog keeps a Pod's log for the Operation that ran it, and any other Pod's for this Restore.
func (r *restore) keepLog(ctx context.Context, pod corev1.Pod) error {
	owner, err := podrun.OperationOf(ctx, r.run.Client, &pod)
	if err != nil {
		return err
	}
	run := r.run
	run.Operation = cmp.Or(owner, run.Operation)
	podrun.Pods{pod}.KeepLogs(ctx, run)
	return nil
}
