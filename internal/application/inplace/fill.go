package inplace

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (m *machine) begin(ctx context.Context) (engines.Result, error) {
	return m.follow(ctx, m.restore.Start)
}

func (m *machine) fill(ctx context.Context) (engines.Result, error) {
	return m.follow(ctx, m.restore.Observe)
}

// follow calls the engine's restore, as long as the application stays away from the claims.
func (m *machine) follow(ctx context.Context, do method) (engines.Result, error) {
	started, err := m.findWorkloads(ctx, func(s workloadState) bool { return s.Replicas > 0 })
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
		return withEngineDetails(m.enter(stepClear), result), nil
	case result.Outcome != engines.Running:
		return withEngineDetails(m.fail(result.Reason, "%s", result.Message), result), nil
	}
	m.Step = stepFill
	waiting := withEngineDetails(m.report(engines.Running, result.Reason, "%s", result.Message), result)
	waiting.WakeOn, waiting.RecheckAfter = append(m.watchApplication(), result.WakeOn...), result.RecheckAfter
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
	contents, err := m.restore.Contents(m.inner())
	if err != nil {
		return engines.Result{}, err
	}
	if undo := m.recheckVersion(contents.Origin); undo != nil {
		return *undo, nil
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
	// The engine's last count is from before any Pod had asked for its claim.
	progress := opsv1alpha1.Progress{Total: int64(len(m.Claims))}
	for _, c := range m.Claims {
		live := m.namespace.Claim(c.Name)
		if err := m.inherit(ctx, live, c.Old); err != nil {
			return engines.Result{}, err
		}
		if live.Status.Phase == corev1.ClaimBound {
			progress.Completed++
		} else {
			m.Caveats = append(m.Caveats, fmt.Sprintf("claim %s gets its data when a Pod first uses it, so keep the backup until then", c.Name))
		}
	}
	result := m.enter(stepResume)
	result.Progress = &progress
	return result, nil
}

func (m *machine) resume(ctx context.Context) (engines.Result, error) {
	if err := m.resumeRelease(ctx); err != nil {
		return engines.Result{}, err
	}
	awaited, err := m.findWorkloads(ctx, func(s workloadState) bool { return !s.ready() })
	if err != nil {
		return engines.Result{}, err
	}
	reason, parts := reasonRestored, []string{"restored " + m.claimNames()}
	if target := m.run.Target; target != nil {
		// Told to stop, the Restore doesn't wait for the instance's status to catch up, and goes by the workloads alone.
		isCutShort := m.ReadyTimeout.Duration == 0
		isSettled, remark := settled(target)
		if !isSettled && !isCutShort {
			awaited = append(awaited, "instance "+target.Name)
		}
		if remark != "" {
			parts = append(parts, remark)
		}
	}
	if len(awaited) > 0 {
		if m.mayWaitForReadiness() {
			return m.wait("the data is restored; waiting for %s to be ready", claims.Join(awaited)), nil
		}
		reason, parts = reasonNotReady, append(parts, "not ready yet: "+claims.Join(awaited))
	}
	if len(m.Retained) > 0 {
		parts = append(parts, "the replaced data is on "+claims.Join(m.Retained))
	}
	return m.report(engines.Succeeded, reason, "%s", strings.Join(append(parts, m.Caveats...), "; ")), nil
}

// settled reports whether an instance has come to rest after the restore. The remark is for one that rests without being simply Ready.
func settled(instance *appsv1alpha1.ApplicationInstance) (isSettled bool, remark string) {
	ready := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	isResumed := !policy.IsHeld(instance)
	switch {
	case instance.Spec.Stopped:
		return isResumed, "the application stays stopped, as spec.stopped asks"
	case isResumed && ready != nil && ready.Reason == appsv1alpha1.ReasonRolledBack:
		return true, "the instance's last change is still rolled back"
	}
	return isResumed && (instance.Spec.Suspend || meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionReady)), ""
}
