package inplace

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// hold has the release suspended, and then notes the application as Flux has left it.
func (m *machine) hold(ctx context.Context) (engines.Result, error) {
	if m.Release != "" {
		release, err := m.release(ctx)
		if err != nil {
			return engines.Result{}, err
		}
		if release == nil || !flux.Owns(m.run.Target, release) {
			return m.fail(reasonNoRelease, "instance %s has no HelmRelease of its own to suspend; its conditions say why", m.run.Target.Name), nil
		}
		if err := m.edit(ctx, release, func() {
			metav1.SetMetaDataAnnotation(&release.ObjectMeta, flux.HeldByAnnotation, m.run.Operation.Name)
		}); err != nil {
			return engines.Result{}, err
		}
		// The instance's condition keeps an earlier Ready from being believed at the end.
		if !flux.AtRest(release) || !policy.IsHeld(m.run.Target) {
			return m.wait("waiting for Flux to suspend HelmRelease %s", m.Release), nil
		}
		if m.namespace, err = claims.Read(ctx, m.run.Client, m.run.Operation.Namespace); err != nil {
			return engines.Result{}, err
		}
	}
	return m.note(ctx)
}

// note stores everything that the way back needs, or nothing.
func (m *machine) note(ctx context.Context) (engines.Result, error) {
	noted := *m
	prepared, err := noted.survey(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if prepared.Outcome != engines.Running {
		return m.fail(prepared.Reason, "%s", prepared.Message), nil
	}
	if jobs, err := noted.unfinishedJobs(ctx); err != nil || len(jobs) > 0 {
		return m.awaitJobs(jobs), err
	}
	if err := noted.eachWorkload(ctx, func(w *workload, object client.Object) error {
		s := workloadStateOf(object)
		w.Was, w.Ready = s.Setting, s.ready()
		return nil
	}); err != nil {
		return engines.Result{}, err
	}
	for _, c := range noted.Claims {
		if c.Old != nil {
			noted.Retained = append(noted.Retained, c.Old.Volume)
		}
	}
	return withEngineDetails(noted.enter(stepRetain), prepared), nil
}

// retain comes before the stop, which would finish off a claim that is being deleted.
func (m *machine) retain(ctx context.Context) (engines.Result, error) {
	if result, err := m.retainOldVolumes(ctx); result != nil || err != nil {
		return ptr.Deref(result, engines.Result{}), err
	}
	return m.enter(stepStop), nil
}

// retainOldVolumes retains the old volumes. It returns a Result if the claims are no longer as noted.
func (m *machine) retainOldVolumes(ctx context.Context) (*engines.Result, error) {
	for _, c := range m.Claims {
		if live := m.namespace.Claim(c.Name); live != nil && (c.Old == nil || live.UID != c.Old.UID) {
			return new(m.fail(reasonDisturbed, "something else created claim %s during the restore", c.Name)), nil
		}
		if c.Old == nil {
			continue
		}
		volume, err := m.oldVolume(ctx, c)
		if err != nil {
			return nil, err
		}
		if volume == nil || volume.DeletionTimestamp != nil {
			return new(m.fail(reasonDisturbed, "volume %s of claim %s is being deleted, so it can't be retained", c.Old.Volume, c.Name)), nil
		}
		if err := m.retainVolume(ctx, volume); err != nil {
			return nil, err
		}
		// The answer to the write shows what a webhook has made of it.
		if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			return new(m.fail(reasonDisturbed, "the cluster does not let volume %s be retained", volume.Name)), nil
		}
	}
	return nil, nil
}

func (m *machine) stop(ctx context.Context) (engines.Result, error) {
	awaited, err := m.vacate(ctx)
	if err != nil || len(awaited) > 0 {
		return m.wait("waiting for %s to end", claims.Join(awaited)), err
	}
	// A CronJob may have made one before it was suspended.
	if jobs, err := m.unfinishedJobs(ctx); err != nil || len(jobs) > 0 {
		return m.awaitJobs(jobs), err
	}
	return m.enter(stepDelete), nil
}

func (m *machine) awaitJobs(names []string) engines.Result {
	return m.wait("waiting for %s %s, which %s a claim, to finish or to be deleted",
		engines.Plural(len(names), "Job", "Jobs"), claims.Join(names), engines.Plural(len(names), "uses", "use"))
}

// vacate stops the application, and names what must end before its claims can go.
func (m *machine) vacate(ctx context.Context) ([]string, error) {
	awaited, err := m.stopWorkloads(ctx)
	if err != nil {
		return nil, err
	}
	// Even a Pod that has ended keeps its claim from being deleted.
	deleted, err := m.deletePods(ctx, func(pod *corev1.Pod) bool {
		return claims.Ended(*pod) && m.mounts(pod) || m.restore.Made(m.run, pod)
	})
	awaited = append(awaited, deleted...)
	for _, pod := range m.namespace.Pods {
		if m.mounts(&pod) && pod.Spec.NodeName != "" {
			awaited = append(awaited, "Pod "+pod.Name)
		}
	}
	slices.Sort(awaited)
	return slices.Compact(awaited), err
}

func (m *machine) deleteClaims(ctx context.Context) (engines.Result, error) {
	if result, err := m.retainOldVolumes(ctx); result != nil || err != nil {
		return ptr.Deref(result, engines.Result{}), err
	}
	// A deletion can't be taken back, and a Pod that has come since would hold it up.
	if awaited, err := m.vacate(ctx); err != nil || len(awaited) > 0 {
		return m.wait("waiting for %s to end", claims.Join(awaited)), err
	}
	var left []string
	for _, c := range m.Claims {
		live := m.namespace.Claim(c.Name)
		if live == nil {
			continue
		}
		left = append(left, c.Name)
		if live.DeletionTimestamp == nil {
			if err := engines.Delete(ctx, m.run.Client, live); err != nil {
				return engines.Result{}, err
			}
		}
	}
	if len(left) > 0 {
		return m.wait("waiting for %s to be deleted", claims.Join(left)), nil
	}
	m.Begun = true
	return m.enter(stepBegin), nil
}
