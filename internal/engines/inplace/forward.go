package inplace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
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
		// Flux acknowledges the suspension only after the Helm action that it is in. The
		// instance's condition keeps an earlier Ready from being believed at the end.
		if !release.Spec.Suspend || release.Status.ObservedGeneration != release.Generation || !held(m.run.Target) {
			return m.wait("waiting for Flux to suspend HelmRelease %s", m.Release), nil
		}
		if m.namespace, err = claims.Read(ctx, m.run.Client, m.run.Operation.Namespace); err != nil {
			return engines.Result{}, err
		}
	}
	return m.note(ctx)
}

func held(instance *appsv1alpha1.ApplicationInstance) bool {
	suspended := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionSuspended)
	return suspended != nil && suspended.Reason == appsv1alpha1.ReasonOperationInProgress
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
	for _, pod := range m.namespace.Pods {
		if ofJob(&pod) && !claims.Ended(pod) && noted.mounts(&pod) {
			return m.wait("waiting for Pod %s of a Job, which uses a claim, to end", pod.Name), nil
		}
	}
	if err := noted.eachWorkload(ctx, func(w *workload, object client.Object) error {
		s := standingOf(object)
		w.Was, w.Ready = s.setting, s.ready()
		return nil
	}); err != nil {
		return engines.Result{}, err
	}
	for _, c := range noted.Claims {
		if c.Old != nil {
			noted.Retained = append(noted.Retained, c.Old.Volume)
		}
	}
	return with(noted.enter(stepRetain), prepared), nil
}

// retain comes before the stop, which would finish off a claim that is being deleted.
func (m *machine) retain(ctx context.Context) (engines.Result, error) {
	if result, err := m.keepAll(ctx); result != nil || err != nil {
		return ptr.Deref(result, engines.Result{}), err
	}
	return m.enter(stepStop), nil
}

// keepAll retains the old volumes. It returns a Result if the claims are no longer as noted.
func (m *machine) keepAll(ctx context.Context) (*engines.Result, error) {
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
		if err := m.keep(ctx, volume); err != nil {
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
	return m.enter(stepDelete), nil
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
	if result, err := m.keepAll(ctx); result != nil || err != nil {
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
			if err := claims.Delete(ctx, m.run.Client, live); err != nil {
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

func (m *machine) begin(ctx context.Context) (engines.Result, error) {
	return m.follow(ctx, m.restore.Start)
}

func (m *machine) fill(ctx context.Context) (engines.Result, error) {
	return m.follow(ctx, m.restore.Observe)
}

// follow calls the engine's restore, as long as the application stays away from the claims.
func (m *machine) follow(ctx context.Context, do method) (engines.Result, error) {
	started, err := m.findWorkloads(ctx, func(s standing) bool { return s.Replicas > 0 })
	if err != nil {
		return engines.Result{}, err
	}
	if len(started) > 0 {
		m.Exposed = true
		return m.fail(reasonDisturbed, "something started %s before the data was back", claims.Join(started)), nil
	}
	result, err := m.delegate(ctx, do)
	switch {
	case meta.IsNoMatchError(err):
		return m.fail(reasonEngineAPIIsGone, "the engine was removed from the cluster: %v", err), nil
	case err != nil:
		return engines.Result{}, err
	case result.Outcome == engines.Succeeded:
		return with(m.enter(stepClear), result), nil
	case result.Outcome != engines.Running:
		return with(m.fail(result.Reason, "%s", result.Message), result), nil
	}
	m.Step = stepFill
	waiting := with(m.report(engines.Running, result.Reason, "%s", result.Message), result)
	waiting.RecheckAfter = result.RecheckAfter
	return waiting, nil
}

// clear deletes the Pods through which the engine filled the claims.
func (m *machine) clear(ctx context.Context) (engines.Result, error) {
	helpers, err := m.deletePods(ctx, func(pod *corev1.Pod) bool { return m.restore.Made(m.run, pod) })
	if err != nil || len(helpers) > 0 {
		return m.wait("waiting for %s to end", claims.Join(helpers)), err
	}
	if _, problem, err := m.checkNew(ctx); problem != "" || err != nil {
		return m.failUnless(err, problem)
	}
	m.Exposed = true
	return m.enter(stepStart), nil
}

func (m *machine) failUnless(err error, problem string) (engines.Result, error) {
	if err != nil {
		return engines.Result{}, err
	}
	return m.fail(claims.ReasonVolumesMissed, "%s", problem), nil
}

// checkNew names the new claims that a Pod is waiting for, or says why one will never hold the backup's data.
func (m *machine) checkNew(ctx context.Context) (awaited []string, problem string, err error) {
	for _, c := range m.Claims {
		live := m.namespace.Claim(c.Name)
		if live == nil || live.DeletionTimestamp != nil || !m.restore.Made(m.run, live) {
			return nil, fmt.Sprintf("claim %s was deleted after it had been restored", c.Name), nil
		}
		// Only a claim that is filled from a snapshot can still be waiting, or be bound to the wrong volume.
		if live.Spec.DataSource == nil {
			continue
		}
		switch stage, err := claims.FillingOf(ctx, m.run.Client, live); {
		case err != nil:
			return nil, "", err
		case stage == claims.Unfilled:
			return nil, fmt.Sprintf("claim %s is lost, or was bound to a free volume that existed before it", c.Name), nil
		case stage == claims.Provisioning || stage == claims.AwaitingConsumer && len(m.namespace.Users(c.Name)) > 0:
			awaited = append(awaited, "claim "+c.Name)
		}
	}
	return awaited, "", nil
}

// start is the last step that can be undone: it ends once the application works on the new data.
func (m *machine) start(ctx context.Context) (engines.Result, error) {
	awaited, err := m.startWorkloads(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	// The Pods that the workloads have just reported may be newer than our list.
	if m.namespace, err = claims.Read(ctx, m.run.Client, m.run.Operation.Namespace); err != nil {
		return engines.Result{}, err
	}
	unfilled, problem, err := m.checkNew(ctx)
	if problem != "" || err != nil {
		return m.failUnless(err, problem)
	}
	if awaited = append(awaited, unfilled...); len(awaited) > 0 {
		return m.wait("the data is restored; waiting for %s to be ready", claims.Join(awaited)), nil
	}
	return m.enter(stepResume), nil
}

func (m *machine) resume(ctx context.Context) (engines.Result, error) {
	if err := m.letGo(ctx); err != nil {
		return engines.Result{}, err
	}
	awaited, err := m.findWorkloads(ctx, func(s standing) bool { return !s.ready() })
	if err != nil {
		return engines.Result{}, err
	}
	if target := m.run.Target; target != nil && (held(target) || !target.Spec.Suspend && !meta.IsStatusConditionTrue(target.Status.Conditions, appsv1alpha1.ConditionReady)) {
		awaited = append(awaited, "instance "+target.Name)
	}
	reason, parts := reasonRestored, []string{"restored " + m.claimNames()}
	if len(awaited) > 0 {
		if m.patient() {
			return m.wait("the data is restored; waiting for %s to be ready", claims.Join(awaited)), nil
		}
		reason, parts = reasonNotReady, append(parts, "not ready yet: "+claims.Join(awaited))
	}
	if len(m.Retained) > 0 {
		parts = append(parts, "the replaced data is on "+claims.Join(m.Retained))
	}
	return m.report(engines.Succeeded, reason, "%s", strings.Join(append(parts, m.Caveats...), "; ")), nil
}
