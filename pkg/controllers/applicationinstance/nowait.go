package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const notAvailableInTime = "The workloads did not become available within spec.release.timeout. " +
	"Helm did not notice, as spec.release.wait is false."

// pendingWorkload returns a workload that keeps a release that Helm didn't wait for from being Ready, or nil.
// Once the instance is Ready it stays so, and a later shortage is a matter of health.
func (p *pass) pendingWorkload(ctx context.Context, changed bool) (*workloads.Workload, error) {
	if flux.Waits(p.instance) || !changed && meta.IsStatusConditionTrue(p.instance.Status.Conditions, appsv1alpha1.ConditionReady) {
		return nil, nil
	}
	all := p.application.workloads
	if !slices.ContainsFunc(all, workloads.Workload.Incomplete) {
		// The caches may not show yet what Helm has just applied.
		var err error
		if all, err = workloads.Read(ctx, p.live, p.instance.Namespace, p.instance.Spec.Release.Name); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(all, workloads.Workload.Incomplete); i >= 0 {
		return &all[i], nil
	}
	return nil, nil
}

// awaitWorkload takes the place of Helm's wait, and of its timeout.
func (p *pass) awaitWorkload(ctx context.Context, workload workloads.Workload) error {
	if p.instance.Spec.Stopped || flux.HeldBy(p.release) != "" {
		p.note.awaited = ""
		p.setWaiting("The application was stopped before its workloads became available.")
		return nil
	}
	now, timeout, newest := p.clock.Now(), flux.Timeout(p.instance), p.application.newest()
	if step := fmt.Sprint(newest.UID, p.instance.Generation); p.note.awaited != step {
		p.note.awaited, p.note.awaitedSince = step, now
	}
	ready := p.previousReady()
	timedOut := ready != nil && strings.HasPrefix(ready.Message, notAvailableInTime)
	if left := timeout - now.Sub(p.note.awaitedSince); left > 0 && !timedOut {
		message := "Helm has applied the chart. Waiting for its workloads to become available."
		if newest.Number > 1 {
			p.setProgress(appsv1alpha1.ReasonUpgrading, appsv1alpha1.ReasonHelmReleaseUpgrading, message)
		} else {
			p.setProgress(appsv1alpha1.ReasonInstalling, appsv1alpha1.ReasonHelmReleaseInstalling, message)
		}
		p.wakeAfter(left)
		return nil
	}
	pods, err := p.pods(ctx)
	if err != nil {
		return err
	}
	message := notAvailableInTime + " " + p.describeShortage(ctx, workload, pods)
	p.setFailed(appsv1alpha1.ReasonHelmReleaseFailed, appsv1alpha1.ReasonHelmReleaseDegraded, message)
	return nil
}
