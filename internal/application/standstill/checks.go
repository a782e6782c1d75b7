package standstill

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const reasonCannotRestart = "WorkloadCannotRestart"

// OtherUser names something that would go on using a claim when the instance has been stopped, if anything would. A Job can be waited for.
func OtherUser(namespace *claims.Namespace, instance *appsv1alpha1.ApplicationInstance, claim string) string {
	stoppable := Stoppable(namespace, instance)
	for _, w := range namespace.Workloads {
		isStopped := slices.ContainsFunc(stoppable, func(ours Workload) bool { return ours.UID == w.UID })
		if w.Uses(claim) && !isStopped && w.Kind != workloads.KindCronJob {
			return w.String()
		}
	}
	for _, pod := range namespace.Users(claim) {
		owner := metav1.GetControllerOf(&pod)
		isOfJob := owner != nil && owner.Kind == workloads.KindJob
		if !isOfJob && !slices.ContainsFunc(stoppable, func(ours Workload) bool { return ours.Runs(&pod) }) {
			return "Pod " + pod.Name
		}
	}
	return ""
}

// CheckRestart refuses a running workload that refers to an object which has since been deleted. Its Pods would not start again.
func CheckRestart(
	ctx context.Context, reader client.Reader, namespace *claims.Namespace, instance *appsv1alpha1.ApplicationInstance,
) (*engines.Result, error) {
	checked := sets.New[workloads.Reference]()
	for _, w := range Stoppable(namespace, instance) {
		if !slices.ContainsFunc(namespace.Pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && w.Runs(&pod) }) {
			continue
		}
		index := slices.IndexFunc(namespace.Workloads, func(live claims.Workload) bool { return live.Kind == w.Kind && live.Name == w.Name })
		for _, needed := range workloads.ReferencesOf(namespace.Workloads[index].Pod) {
			if needed.IsOptional || checked.Has(needed) {
				continue
			}
			checked.Insert(needed)
			object := &metav1.PartialObjectMetadata{}
			object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(needed.Kind))
			switch err := reader.Get(ctx, client.ObjectKey{Namespace: instance.Namespace, Name: needed.Name}, object); {
			case apierrors.IsNotFound(err):
				return new(engines.Report(engines.Failed, reasonCannotRestart,
					"%s needs %s %s, which does not exist, so it could not start again once stopped; create that first",
					w, needed.Kind, needed.Name)), nil
			case apierrors.IsForbidden(err):
				// The server, which previews the work, may read no Secret.
			case err != nil:
				return nil, fmt.Errorf("looking for %s %s: %w", needed.Kind, needed.Name, err)
			}
		}
	}
	return nil, nil
}

// AwaitJobs returns a Result while a Job may yet run a Pod on a claim that meets a test. Between two
// tries a Job has no live Pod, and the hook of a failed upgrade would write to the claim all the same.
func AwaitJobs(ctx context.Context, run engines.Run, matters func(claim string) bool) (*engines.Result, error) {
	var names []string
	var jobs batchv1.JobList
	if err := run.Client.List(ctx, &jobs, client.InNamespace(run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Jobs: %w", err)
	}
	for _, job := range jobs.Items {
		idle := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			endsWork := c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed || c.Type == batchv1.JobSuspended
			return endsWork && c.Status == corev1.ConditionTrue
		})
		if !idle && slices.ContainsFunc(claims.Mounted(job.Spec.Template.Spec), matters) {
			names = append(names, job.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	return new(steps.Wait("waiting for %s %s, which %s a claim, to finish or to be deleted",
		engines.Plural(len(names), "Job", "Jobs"), claims.Join(names), engines.Plural(len(names), "uses", "use"))), nil
}
