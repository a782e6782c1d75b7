package inplace

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

// runs reports whether a Pod is of a noted workload.
func (r *restore) runs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(r.Workloads, func(w workload) bool { return w.Runs(pod) })
}

// awaitJobs returns a Result while a Job may yet run a Pod on a claim that is being replaced.
func (r *restore) awaitJobs(ctx context.Context) (*engines.Result, error) {
	return standstill.AwaitJobs(ctx, r.run, r.replaces)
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
