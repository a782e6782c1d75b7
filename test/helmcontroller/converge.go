package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// stepKind groups steps, of which a pass takes at most one of each kind.
type stepKind int

const (
	releasing stepKind = iota
	remediating
	unlocking
	correcting
)

// step is one thing to do to a release. A failure that Helm stored is not an
// error of run: the next look at the release finds it and decides what follows.
type step struct {
	name string
	kind stepKind
	run  func(context.Context) error
}

// converge takes steps until the release matches the spec, stalls, or must be
// retried. It returns when to look again.
func (r *release) converge(ctx context.Context, save saveFunc) (time.Duration, error) {
	hr, taken := r.hr, map[stepKind]bool{}
	for {
		next, err := r.decide(ctx)
		switch {
		case err != nil:
			return 0, err
		case next == nil:
			conditions.Delete(hr, meta.ReconcilingCondition)
			r.summarize()
			return hr.GetRequeueAfter(), nil
		case taken[next.kind]:
			return r.retry(errors.New(conditions.GetMessage(hr, meta.ReadyCondition)))
		}
		taken[next.kind] = true

		ctrl.LoggerFrom(ctx).Info("Running action", "action", next.name)
		doing := fmt.Sprintf("Running '%s' action with timeout of %s", next.name, hr.GetTimeout().Duration)
		conditions.MarkReconciling(hr, meta.ProgressingReason, "%s", doing)
		if next.kind == releasing {
			conditions.MarkUnknown(hr, meta.ReadyCondition, meta.ProgressingReason, "%s", doing)
		}
		if err := save(); err != nil {
			return 0, err
		}
		if err := next.run(ctx); err != nil {
			if hr.GetActiveRetry(false) != nil {
				return r.retry(err)
			}
			return 0, err
		}
		if next.kind == remediating {
			if policy := hr.GetActiveRemediation(); policy.RetriesExhausted(hr) && !policy.IsUninstallAfterUpgrade() {
				return 0, r.giveUp()
			}
			return r.retry(errors.New(conditions.GetMessage(hr, meta.ReadyCondition)))
		}
		if err := save(); err != nil {
			return 0, err
		}
	}
}

// decide compares Helm's storage with the status and the spec. It returns no
// step when there is nothing to do.
func (r *release) decide(ctx context.Context) (*step, error) {
	hr := r.hr
	stored, err := asV1(r.helm.Releases.Last(hr.GetReleaseName()))
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, stateError(hr, fmt.Errorf("failed to retrieve last release from storage: %w", err))
	}
	forced := meta.ShouldHandleForceRequest(hr)
	current := hr.Status.History.Latest()
	upgrade := &step{"upgrade", releasing, r.upgrade}

	switch {
	case stored == nil || stored.Info.Status == common.StatusUninstalled:
		if !forced && hr.GetInstall().GetRemediation().RetriesExhausted(hr) {
			return nil, r.giveUp()
		}
		return &step{"install", releasing, r.install}, nil
	case stored.Info.Status.IsPending():
		return &step{"unlock", unlocking, func(context.Context) error { return r.unlock(stored) }}, nil
	case current == nil || current.Digest != snapshot(stored).Digest:
		// Someone else made this revision, and upgrading it adopts it.
		hr.Status.ClearHistory()
		return upgrade, nil
	case stored.Info.Status == common.StatusFailed:
		policy := hr.GetActiveRemediation()
		if forced || hr.GetActiveRetry(false) != nil || policy == nil || policy.GetFailureCount(hr) == 0 {
			hr.Status.History.TruncateIgnoringPreviousSnapshots()
			return upgrade, nil
		}
		return r.remedy(policy)
	case stored.Info.Status != common.StatusDeployed:
		return nil, stateError(hr, fmt.Errorf("unable to determine state for release with status '%s'", stored.Info.Status))
	case r.outdated(current):
		if !forced && hr.GetUpgrade().GetRemediation().RetriesExhausted(hr) {
			return nil, r.giveUp()
		}
		return upgrade, nil
	}
	return r.maintain(ctx, stored, forced)
}

func stateError(hr *helmv2.HelmRelease, err error) error {
	conditions.MarkFalse(hr, meta.ReadyCondition, "StateError", "Could not determine release state: %s", err)
	return err
}

func (r *release) outdated(current *helmv2.Snapshot) bool {
	status := r.hr.Status
	return current.ChartName != r.chart.Name() || current.ChartVersion != status.LastAttemptedRevision ||
		current.ConfigDigest != status.LastAttemptedConfigDigest ||
		status.ObservedCommonMetadataDigest != commonMetadataDigest(r.hr) || status.ObservedPostRenderersDigest != postRenderersDigest(r.hr)
}

// maintain decides for a release whose chart and values are the wanted ones.
func (r *release) maintain(ctx context.Context, stored *releasev1.Release, forced bool) (*step, error) {
	hr := r.hr
	if hr.GetDriftDetection().MustDetectChanges() {
		correction, err := r.detectDrift(ctx, stored)
		if err != nil || conditions.IsTrue(hr, helmv2.DriftedCondition) {
			return correction, err
		}
	}
	hr.Status.History.Truncate(true)
	if forced {
		return &step{"upgrade", releasing, r.upgrade}, nil
	}
	// The spec has come back to what is deployed, so an earlier failure no longer applies.
	switch reason := conditions.GetReason(hr, helmv2.ReleasedCondition); {
	case conditions.IsTrue(hr, helmv2.RemediatedCondition), reason == helmv2.UpgradeFailedReason:
		conditions.Delete(hr, helmv2.RemediatedCondition)
		r.markReleased(helmv2.ReleaseActionUpgrade, helmv2.UpgradeSucceededReason)
	case reason == helmv2.InstallFailedReason:
		r.markReleased(helmv2.ReleaseActionInstall, helmv2.InstallSucceededReason)
	}
	return nil, nil
}

// remedy decides for a release whose last attempt failed.
func (r *release) remedy(policy helmv2.Remediation) (*step, error) {
	hr := r.hr
	if policy.RetriesExhausted(hr) && !policy.MustRemediateLastFailure() {
		return nil, r.giveUp()
	}
	hr.Status.History.Truncate(true)
	if policy.GetStrategy() == helmv2.UninstallRemediationStrategy {
		return &step{"uninstall", remediating, func(context.Context) error { return r.uninstallFailed() }}, nil
	}
	target := hr.Status.History.Previous(true)
	if target == nil {
		err := errors.New("missing target release for rollback: cannot remediate failed release")
		conditions.MarkStalled(hr, "MissingRollbackTarget", "Failed to perform remediation: %s", err)
		return nil, reconcile.TerminalError(err)
	}
	return &step{"rollback", remediating, func(context.Context) error { return r.rollback(target) }}, nil
}

// retry ends a pass that must be repeated: after the spec's retry interval if it
// has one, else with back-off.
func (r *release) retry(cause error) (time.Duration, error) {
	if policy := r.hr.GetActiveRetry(false); policy != nil {
		conditions.MarkReconciling(r.hr, meta.ProgressingWithRetryReason, "retrying after %s", policy.GetRetryInterval())
		return policy.GetRetryInterval(), nil
	}
	conditions.MarkReconciling(r.hr, meta.ProgressingWithRetryReason, "%s", cause)
	return 0, cause
}

func (r *release) giveUp() error {
	conditions.MarkStalled(r.hr, "RetriesExceeded", "Failed to %s after %d attempt(s)",
		r.hr.Status.LastAttemptedReleaseAction, r.hr.GetActiveRemediation().GetFailureCount(r.hr))
	return reconcile.TerminalError(errors.New("out of retries"))
}

// summarize derives Ready from the last action. A remediation that worked still
// leaves the wanted release undeployed.
func (r *release) summarize() {
	hr := r.hr
	hr.Status.ObservedCommonMetadataDigest, hr.Status.ObservedPostRenderersDigest = commonMetadataDigest(hr), postRenderersDigest(hr)
	released, remediated := conditions.Get(hr, helmv2.ReleasedCondition), conditions.Get(hr, helmv2.RemediatedCondition)
	switch {
	case released == nil:
	case remediated != nil && remediated.ObservedGeneration >= released.ObservedGeneration:
		conditions.MarkFalse(hr, meta.ReadyCondition, remediated.Reason, "%s", remediated.Message)
	default:
		released.Type = meta.ReadyCondition
		conditions.Set(hr, released)
	}
}
