// Package batchjob runs one batch Job for an Operation and reports on it. An engine
// embeds Lifecycle, and adds only where the Job comes from.
package batchjob

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Keys of status.outputs.
const (
	OutputJobName  = "jobName"
	OutputExitCode = "exitCode"
)

const kind = "Job"

const (
	reasonJobPending       = "JobPending"
	reasonJobRunning       = "JobRunning"
	reasonJobSucceeded     = "JobSucceeded"
	reasonJobFailed        = "JobFailed"
	reasonJobStopped       = "JobStopped"
	reasonJobSuspended     = "JobSuspended"
	reasonJobRefused       = "JobRefused"
	reasonPodRefused       = "PodRefused"
	reasonPodDeleted       = "PodDeleted"
	reasonMountFailed      = "MountFailed"
	reasonDeadlineExceeded = "DeadlineExceeded"
)

// Limits are the parameters that bound a Job.
type Limits struct {
	BackoffLimit          *int32 `json:"backoffLimit"`
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds"`
}

// Warnings returns what a requester should know about the limits.
func (l Limits) Warnings(request engines.Request) []string {
	return podrun.DeadlineWarnings(request, engines.ParametersPath("activeDeadlineSeconds"), l.ActiveDeadlineSeconds)
}

// New returns the Operation's Job. The limits, where set, replace those of the spec.
func New(run engines.Run, spec batchv1.JobSpec, limits Limits) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: podrun.ObjectMeta(run), Spec: *spec.DeepCopy()}
	job.Spec.Template.Labels = labels.Merge(spec.Template.Labels, job.Labels)
	ownContainers := strings.Join(containerNames(spec.Template.Spec), ",")
	metav1.SetMetaDataAnnotation(&job.Spec.Template.ObjectMeta, ownContainersAnnotation, ownContainers)
	// With OnFailure, a failed Job deletes its Pod, and the log with it.
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	// By default a retry starts beside a Pod that is still terminating.
	job.Spec.PodReplacementPolicy = new(batchv1.Failed)
	job.Spec.BackoffLimit = cmp.Or(limits.BackoffLimit, spec.BackoffLimit, new(int32(0)))
	job.Spec.ActiveDeadlineSeconds = cmp.Or(limits.ActiveDeadlineSeconds, spec.ActiveDeadlineSeconds, new(podrun.BackstopSeconds(run)))
	return job
}

// Planned is the answer to Prepare when the Job can be created.
func Planned(run engines.Run) engines.Result {
	result := engines.Report(engines.Running, reasonJobPending, "Job %s is starting", run.ObjectName())
	result.EngineRef = podrun.Reference(run, kind)
	result.LogsRef = podrun.Reference(run, kind)
	result.Outputs = map[string]string{OutputJobName: run.ObjectName()}
	return result
}

// Started reports whether the Operation's Job exists. Start asks first, because a second
// attempt can be refused, by a quota for one, before it is found to be a duplicate.
func Started(ctx context.Context, run engines.Run) (bool, error) {
	job, err := get(ctx, run)
	return job != nil, err
}

// Create creates the Job with the rights of writer.
func Create(ctx context.Context, run engines.Run, writer client.Writer, job *batchv1.Job) (engines.Result, error) {
	err := writer.Create(ctx, job, client.FieldOwner(appsv1alpha1.ManagedByOperator))
	if apierrors.IsAlreadyExists(err) {
		if started, err := Started(ctx, run); err != nil || started {
			return Planned(run), err
		}
		return engines.Report(engines.Failed, reasonJobRefused, "Another Job is already named %s; create a new Operation", job.Name), nil
	}
	if why, refused := podrun.Refusal(err); refused {
		return engines.Report(engines.Failed, reasonJobRefused, "The cluster refused Job %s: %s", job.Name, why), nil
	}
	if err != nil {
		return engines.Result{}, fmt.Errorf("creating Job %s: %w", job.Name, err)
	}
	return Planned(run), nil
}

// get returns the Operation's Job, or nil if there is none.
func get(ctx context.Context, run engines.Run) (*batchv1.Job, error) {
	job := &batchv1.Job{}
	err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: run.ObjectName()}, job)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Job %s: %w", run.ObjectName(), err)
	}
	if err != nil || !run.Owns(job) {
		return nil, nil
	}
	return job, nil
}
