package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/runtime/conditions"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (r *release) install(ctx context.Context) error {
	hr, spec := r.hr, r.hr.GetInstall()
	a := action.NewInstall(r.helm)
	a.ReleaseName, a.Namespace = hr.GetReleaseName(), hr.GetReleaseNamespace()
	a.Timeout = spec.GetTimeout(hr.GetTimeout()).Duration
	a.WaitStrategy, a.WaitForJobs = waitStrategy(spec), !spec.DisableWaitForJobs
	a.DisableHooks, a.TakeOwnership = spec.DisableHooks, !spec.DisableTakeOwnership
	a.DisableOpenAPIValidation, a.SkipSchemaValidation = spec.DisableOpenAPIValidation, spec.DisableSchemaValidation
	a.Replace, a.SkipCRDs = spec.Replace, true
	a.CreateNamespace = spec.CreateNamespace && hr.Spec.TargetNamespace != ""
	a.ServerSideApply, a.ForceConflicts = true, true
	a.PostRenderer, a.PostRenderStrategy = labeller{hr}, action.PostRenderStrategy(hr.Spec.PostRenderStrategy)

	hr.Status.ClearHistory()
	return r.attempt(helmv2.ReleaseActionInstall, helmv2.InstallSucceededReason, helmv2.InstallFailedReason, func() error {
		if err := r.applyCRDs(spec.CRDs); err != nil {
			return err
		}
		_, err := a.RunWithContext(ctx, r.chart, r.values)
		return err
	})
}

func (r *release) upgrade(ctx context.Context) error {
	hr, spec := r.hr, r.hr.GetUpgrade()
	a := action.NewUpgrade(r.helm)
	a.Namespace, a.MaxHistory = hr.GetReleaseNamespace(), hr.GetMaxHistory()
	a.Timeout = spec.GetTimeout(hr.GetTimeout()).Duration
	a.WaitStrategy, a.WaitForJobs = waitStrategy(spec), !spec.DisableWaitForJobs
	a.DisableHooks, a.TakeOwnership = spec.DisableHooks, !spec.DisableTakeOwnership
	a.DisableOpenAPIValidation, a.SkipSchemaValidation = spec.DisableOpenAPIValidation, spec.DisableSchemaValidation
	a.ReuseValues, a.ResetValues, a.CleanupOnFail = spec.PreserveValues, !spec.PreserveValues, spec.CleanupOnFail
	a.ServerSideApply, a.ForceConflicts = "true", true
	a.PostRenderer, a.PostRenderStrategy = labeller{hr}, action.PostRenderStrategy(hr.Spec.PostRenderStrategy)

	return r.attempt(helmv2.ReleaseActionUpgrade, helmv2.UpgradeSucceededReason, helmv2.UpgradeFailedReason, func() error {
		if err := r.applyCRDs(spec.CRDs); err != nil {
			return err
		}
		_, err := a.RunWithContext(ctx, hr.GetReleaseName(), r.chart, r.values)
		return err
	})
}

// attempt runs an install or upgrade and reports its outcome.
func (r *release) attempt(verb helmv2.ReleaseAction, succeeded, failed string, run func() error) error {
	hr := r.hr
	defer r.summarize()
	conditions.Delete(hr, helmv2.RemediatedCondition)
	hr.Status.LastAttemptedReleaseAction = verb
	start := time.Now()
	err := run()
	hr.Status.LastAttemptedReleaseActionDuration = &metav1.Duration{Duration: time.Since(start)}
	stored := r.record(verb)

	if err == nil {
		r.markReleased(verb, succeeded)
		if hr.GetActiveRetry(false) != nil {
			hr.Status.ClearFailures()
		}
		return nil
	}
	r.markFailed(helmv2.ReleasedCondition, failed, err, "Helm %s failed for release %s/%s with chart %s@%s",
		verb, hr.GetReleaseNamespace(), hr.GetReleaseName(), r.chart.Name(), r.chart.Metadata.Version)
	if !stored {
		// Nothing changed, as with a template error, so no retry is used up and it never stalls.
		return err
	}
	hr.GetActiveRemediation().IncrementFailureCount(hr)
	return nil
}

func (r *release) rollback(target *helmv2.Snapshot) error {
	hr, spec := r.hr, r.hr.GetRollback()
	defer r.summarize()
	a := action.NewRollback(r.helm)
	a.Version, a.MaxHistory = target.Version, hr.GetMaxHistory()
	a.Timeout = spec.GetTimeout(hr.GetTimeout()).Duration
	a.WaitStrategy, a.WaitForJobs = waitStrategy(spec), !spec.DisableWaitForJobs
	a.DisableHooks, a.CleanupOnFail = spec.DisableHooks, spec.CleanupOnFail
	a.ServerSideApply, a.ForceConflicts = "true", true

	err := a.Run(target.Name)
	stored := r.record(helmv2.ReleaseActionRollback)
	if err == nil {
		conditions.MarkTrue(hr, helmv2.RemediatedCondition, helmv2.RollbackSucceededReason, "Helm rollback to previous %s succeeded", describe(target))
		return nil
	}
	r.markFailed(helmv2.RemediatedCondition, helmv2.RollbackFailedReason, err, "Helm rollback to previous %s failed", describe(target))
	if !stored {
		return err
	}
	return nil
}

// uninstall removes the release for good.
func (r *release) uninstall() error {
	defer r.summarize()
	what := describe(r.hr.Status.History.Latest())
	err := r.runUninstall()
	r.record(helmv2.ReleaseActionUninstall)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		r.markFailed(helmv2.ReleasedCondition, helmv2.UninstallFailedReason, err, "Helm uninstall failed for %s", what)
		return err
	}
	r.hr.Status.Inventory = nil
	conditions.MarkFalse(r.hr, helmv2.ReleasedCondition, helmv2.UninstallSucceededReason, "Helm uninstall succeeded for %s", what)
	return nil
}

// uninstallFailed clears away a failed release. Ready keeps the failure's reason.
func (r *release) uninstallFailed() error {
	what := describe(r.hr.Status.History.Latest())
	err := r.runUninstall()
	stored := r.record(helmv2.ReleaseActionUninstallRemediation)
	if err == nil {
		conditions.MarkTrue(r.hr, helmv2.RemediatedCondition, helmv2.UninstallSucceededReason, "Helm uninstall remediation for %s succeeded", what)
		return nil
	}
	r.markFailed(helmv2.RemediatedCondition, helmv2.UninstallFailedReason, err, "Helm uninstall remediation for %s failed", what)
	if !stored {
		return err
	}
	return nil
}

func (r *release) runUninstall() error {
	spec := r.hr.GetUninstall()
	a := action.NewUninstall(r.helm)
	a.Timeout = spec.GetTimeout(r.hr.GetTimeout()).Duration
	a.WaitStrategy, a.DeletionPropagation = waitStrategy(spec), spec.GetDeletionPropagation()
	a.DisableHooks, a.KeepHistory = spec.DisableHooks, spec.KeepHistory
	_, err := a.Run(r.hr.Status.History.Latest().Name)
	return err
}

// unlock fails a revision that a crash left pending, which Helm would refuse to touch.
func (r *release) unlock(stored *releasev1.Release) error {
	defer r.summarize()
	was := stored.Info.Status
	stored.SetStatus(common.StatusFailed, fmt.Sprintf("Release unlocked from stale '%s' state", was))
	if err := r.helm.Releases.Update(stored); err != nil {
		return err
	}
	// The revision stays out of the history, so the next step adopts it.
	r.journal.drain()
	conditions.MarkFalse(r.hr, helmv2.ReleasedCondition, "PendingRelease", "Unlocked Helm %s in %s state", describe(snapshot(stored)), was)
	return nil
}

func (r *release) markReleased(verb helmv2.ReleaseAction, reason string) {
	conditions.MarkTrue(r.hr, helmv2.ReleasedCondition, reason, "Helm %s succeeded for %s", verb, describe(r.hr.Status.History.Latest()))
}

func (r *release) markFailed(condition, reason string, cause error, format string, args ...any) {
	r.hr.Status.Failures++
	conditions.MarkFalse(r.hr, condition, reason, "%s: %s", fmt.Sprintf(format, args...), strings.TrimSpace(cause.Error()))
}

func describe(s *helmv2.Snapshot) string {
	return fmt.Sprintf("release %s with chart %s", s.FullReleaseName(), s.VersionedChartName())
}
