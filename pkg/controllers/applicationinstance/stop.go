package applicationinstance

import (
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// start undoes stop once spec.stopped is false. It comes before the release
// is resumed, or Flux would take the stopped workloads for drift.
func (p *pass) start(ctx context.Context) error {
	wasStopped := p.instance.Status.Health == appsv1alpha1.HealthStopped || slices.ContainsFunc(p.application.stoppable, workloads.WasStopped)
	if !wasStopped || p.instance.Spec.Stopped || !p.mayChangeApplication() {
		return nil
	}
	// A restore stops workloads in the same way, and the cache may show that before it shows the restore's hold.
	var release helmv2.HelmRelease
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(p.release), &release); err != nil || flux.HeldBy(&release) != "" {
		return client.IgnoreNotFound(err)
	}
	jobs, err := p.jobs(ctx)
	if err != nil {
		return err
	}
	// Jobs aren't watched, so they come first: if this is cut short, the workloads still show that there is work left.
	for _, object := range slices.Concat(jobs, p.application.stoppable) {
		p.starting = p.starting || workloads.WasStopped(object) && kindOf(object) != workloads.KindJob
		if err := p.change(ctx, object, workloads.Start); err != nil {
			return fmt.Errorf("starting %s: %w", kindOf(object), err)
		}
	}
	return nil
}

// stop keeps the application stopped while spec.stopped is true. It comes after the release has been suspended.
func (p *pass) stop(ctx context.Context) error {
	if !p.instance.Spec.Stopped || !p.mayChangeApplication() || p.volumeRisk != "" {
		return nil
	}
	if waits, err := p.awaitBackup(ctx); waits || err != nil {
		return err
	}
	// Helm would take a workload without replicas for one that has become ready.
	helmAtWork := !flux.AtRest(p.release) && meta.IsStatusConditionTrue(p.release.Status.Conditions, fluxmeta.ReconcilingCondition)
	p.stopping = true
	if !p.release.Spec.Suspend || helmAtWork {
		return nil
	}
	jobs, err := p.jobs(ctx)
	if err != nil {
		return err
	}
	var stopped []workloads.Workload
	for _, object := range slices.Concat(p.application.stoppable, jobs) {
		if owner := metav1.GetControllerOf(object); owner != nil && kindOf(object) != workloads.KindJob {
			p.warnNotStopped(kindOf(object)+" "+object.GetName(), owner.Kind+" "+owner.Name+" controls it; stop it by its operator's means")
			continue
		}
		if err := p.change(ctx, object, workloads.Stop); err != nil {
			return fmt.Errorf("stopping %s: %w", kindOf(object), err)
		}
		stopped = append(stopped, workloads.Workload{Kind: kindOf(object), Name: object.GetName(), UID: object.GetUID()})
	}
	pods, err := p.pods(ctx)
	if err != nil {
		return err
	}
	p.stopping = false
	for _, pod := range pods {
		switch bare := p.application.data.Objects.Find(schema.GroupKind{Kind: podKind}, pod.Name); {
		case claims.Ended(pod):
		case bare != nil && !bare.Hook:
			p.warnNotStopped("Pod "+pod.Name, "no workload would start it again; delete it to stop it")
		case slices.ContainsFunc(stopped, func(w workloads.Workload) bool { return w.Runs(&pod) }):
			p.stopping = true
		}
	}
	p.stopped = !p.stopping
	return nil
}

// awaitBackup reports whether a stop that has not begun must wait for a running Backup, which may be reading from the Pods.
func (p *pass) awaitBackup(ctx context.Context) (bool, error) {
	if p.instance.Status.Health == appsv1alpha1.HealthStopped || slices.ContainsFunc(p.application.stoppable, workloads.WasStopped) {
		return false, nil
	}
	backup, err := p.running(ctx, opsv1alpha1.TypeBackup)
	if backup != nil {
		p.warnNotStopped("the application", "Backup "+backup.Name+" is running; it is stopped when that has ended")
	}
	return backup != nil, err
}

func (p *pass) warnNotStopped(what, why string) {
	p.warnings = append(p.warnings, policy.Finding{
		Reason: appsv1alpha1.ReasonNotStopped, Field: "spec.stopped", Message: what + " is left running, because " + why,
	})
}

// jobs returns the unfinished Jobs of the release and of its CronJobs, read live.
func (p *pass) jobs(ctx context.Context) ([]client.Object, error) {
	var list batchv1.JobList
	if err := p.live.List(ctx, &list, client.InNamespace(p.instance.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Jobs: %w", err)
	}
	var jobs []client.Object
	for i := range list.Items {
		job := &list.Items[i]
		ofRelease := slices.Contains(origin(job), p.instance.Spec.Release.Name) && job.Labels[opsv1alpha1.OperationLabel] == ""
		ofCronJob := slices.ContainsFunc(p.application.stoppable, func(owner client.Object) bool { return metav1.IsControlledBy(job, owner) })
		finished := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
		})
		if (ofRelease || ofCronJob) && !finished {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}
