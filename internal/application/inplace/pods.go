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
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

// runs reports whether a Pod is of a noted workload. A selector could match another release's Pods.
func (m *machine) runs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(m.Workloads, func(w workload) bool {
		return workloads.Workload{Kind: w.Kind, Name: w.Name, UID: w.UID}.Runs(pod)
	})
}

func ofJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "Job"
}

// unfinishedJobs names the Jobs that may yet run a Pod on a claim that is being replaced. Between
// two tries a Job has no live Pod: the hook of a failed upgrade would damage the restored data too.
func (m *machine) unfinishedJobs(ctx context.Context) (names []string, err error) {
	var jobs batchv1.JobList
	if err := m.run.Client.List(ctx, &jobs, client.InNamespace(m.run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Jobs: %w", err)
	}
	for _, job := range jobs.Items {
		idle := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed || c.Type == batchv1.JobSuspended)
		})
		if !idle && slices.ContainsFunc(claims.Mounted(job.Spec.Template.Spec), m.replaces) {
			names = append(names, job.Name)
		}
	}
	return names, nil
}

// mounts reports whether a Pod names a claim that is being replaced.
func (m *machine) mounts(pod *corev1.Pod) bool {
	return slices.ContainsFunc(claims.Mounted(pod.Spec), m.replaces)
}

// deletePods deletes the Pods that meet a test, and names them.
func (m *machine) deletePods(ctx context.Context, test func(*corev1.Pod) bool) (names []string, err error) {
	for _, pod := range m.namespace.Pods {
		if !test(&pod) {
			continue
		}
		names = append(names, "Pod "+pod.Name)
		if pod.DeletionTimestamp != nil {
			continue
		}
		if err := m.keepLog(ctx, pod); err != nil {
			return nil, err
		}
		if err := m.run.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("deleting Pod %s: %w", pod.Name, err)
		}
	}
	return names, nil
}

// keepLog keeps a Pod's log for the Operation that ran it, and any other Pod's for this Restore.
func (m *machine) keepLog(ctx context.Context, pod corev1.Pod) error {
	owner, err := podrun.OperationOf(ctx, m.run.Client, &pod)
	if err != nil {
		return err
	}
	run := m.run
	run.Operation = cmp.Or(owner, run.Operation)
	podrun.Pods{pod}.KeepLogs(ctx, run)
	return nil
}
