package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// report turns the state of the Flux objects into status. Changed tells that this pass gave them new inputs.
func (p *pass) report(ctx context.Context, changed bool) error {
	chart := p.instance.Spec.Chart
	helmChart, err := p.helmChart(ctx)
	if err != nil {
		return err
	}
	before := p.readyBefore(changed)
	state := flux.Classify(flux.Observation{
		Release: p.release, Source: p.sources[flux.SourceType(p.instance)], Chart: helmChart, Version: chart.Version,
		WasDeployed: before.Status == metav1.ConditionTrue,
		WasFailed:   before.Reason == appsv1alpha1.ReasonHelmReleaseFailed || before.Reason == appsv1alpha1.ReasonRolledBack,
	})
	p.status.HelmReleaseRef = &appsv1alpha1.HelmReleaseReference{Name: p.release.Name, Namespace: p.release.Namespace}
	p.status.LastAppliedChart = &appsv1alpha1.AppliedChart{SourceType: chart.SourceType, URL: chart.URL, Name: chart.Name, Version: chart.Version}
	p.setDeployedVersion(state)
	if err := p.setOutcome(ctx, state, changed); err != nil {
		return err
	}
	if holder := flux.HeldBy(p.release); holder != "" {
		p.setWaiting(fmt.Sprintf("Operation %q has stopped the application.", holder))
	}
	if state.Phase == flux.Fetching || state.Phase == flux.Installing || state.Phase == flux.Upgrading {
		// Objects come and go while Helm works, and each would cost a write.
		return nil
	}
	p.note.waiting = ""
	if p.status.Endpoints, err = p.endpoints(ctx); err != nil {
		return err
	}
	if p.trackInventory && state.Phase != flux.Deployed {
		// Flux also lists the objects that the cluster refused, whose names can hold any value.
		return nil
	}
	return p.keepInventory(ctx)
}

// setOutcome sets the conditions from Flux's state, and from what the release's workloads and Pods add to it.
func (p *pass) setOutcome(ctx context.Context, state flux.State, changed bool) error {
	if state.RollbackOutwaited && p.rollbackTookEffect() {
		state.Phase, state.Message = flux.RolledBack, state.UpgradeMessage
	}
	var pending *workloads.Workload
	if state.Phase == flux.Deployed {
		var err error
		if pending, err = p.pendingWorkload(ctx, changed); err != nil {
			return err
		}
	}
	p.awaitsWorkloads = pending != nil
	if err := p.trackFailedPod(ctx, state, changed); err != nil {
		return err
	}
	if state.Phase != flux.Unreachable {
		state.Message = p.withCulprit(state.Message)
	}
	p.setState(state, p.readyBefore(changed))
	if pending != nil {
		if err := p.awaitWorkload(ctx, *pending); err != nil {
			return err
		}
	}
	return p.replaceStuckPods(ctx, state.UpgradeFailed)
}

// setDeployedVersion keeps a version as it was written, which Flux doesn't.
func (p *pass) setDeployedVersion(state flux.State) {
	switch running := flux.RunningVersion(p.release); {
	case state.Phase == flux.Deployed:
		p.status.DeployedVersion = p.instance.Spec.Chart.Version
	case state.Phase == flux.Installing && p.status.DeployedVersion == "":
		// Ready follows within moments, in the same write.
	case running == "" && slices.ContainsFunc(p.application.revisions, func(r revision) bool { return r.Status == helmstore.Deployed }):
		// After several failures in a row, Flux's history no longer reaches back to the revision that runs.
	case !flux.SameVersion(running, p.status.DeployedVersion):
		p.status.DeployedVersion = running
	}
}

func (p *pass) setState(state flux.State, before metav1.Condition) {
	chart := p.instance.Spec.Chart.Name + " " + p.instance.Spec.Chart.Version
	degraded := appsv1alpha1.ReasonHelmReleaseDegraded
	if state.UpgradeFailed {
		degraded = appsv1alpha1.ReasonUpgradeFailed
	}
	shown := state.Phase
	// A restarted source-controller fetches every chart again. That is no step back for a release that waits for Helm.
	if shown == flux.Fetching && before.Reason == appsv1alpha1.ReasonInstalling {
		shown = flux.Installing
	} else if shown == flux.Fetching && before.Reason == appsv1alpha1.ReasonUpgrading {
		shown = flux.Upgrading
	}
	switch shown {
	case flux.Fetching:
		p.await(state, appsv1alpha1.ReasonReconciling, appsv1alpha1.ReasonChartSourceSyncing, "Fetching chart "+chart+".")
	case flux.Installing:
		p.await(state, appsv1alpha1.ReasonInstalling, appsv1alpha1.ReasonHelmReleaseInstalling, "Installing chart "+chart+".")
	case flux.Upgrading:
		message := "Upgrading the release, to chart " + chart + " and this generation's values."
		if state.UpgradeFailed {
			message = "The upgrade failed and is being rolled back."
			p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, degraded, state.Message)
		}
		p.await(state, appsv1alpha1.ReasonUpgrading, appsv1alpha1.ReasonHelmReleaseUpgrading, message)
	case flux.Paused:
		p.setWaiting(strings.TrimSpace("The release is suspended, and this generation has not been deployed. " + p.volumeRisk))
	case flux.Unreachable:
		p.setFailed(appsv1alpha1.ReasonChartUnreachable, appsv1alpha1.ReasonChartUnreachable, "Chart "+chart+" can't be fetched: "+state.Message)
	case flux.Failed:
		p.setFailed(appsv1alpha1.ReasonHelmReleaseFailed, degraded, state.Message)
	case flux.RolledBack:
		earlier := "version " + p.status.DeployedVersion
		if flux.SameVersion(p.status.DeployedVersion, p.instance.Spec.Chart.Version) {
			earlier = "the earlier values"
		}
		p.setFailed(appsv1alpha1.ReasonRolledBack, degraded, "The upgrade failed and was rolled back to "+earlier+". "+state.Message)
	case flux.Deployed:
		p.setDeployed(state, chart)
	}
}

func (p *pass) setDeployed(state flux.State, chart string) {
	reason := appsv1alpha1.ReasonHelmReleaseReady
	if len(p.warnings) > 0 {
		reason = appsv1alpha1.ReasonHelmReleaseReadyWithWarnings
	}
	p.setReady(reason, "Chart "+chart+" is deployed.")
	switch {
	case state.Drift != "":
		p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, appsv1alpha1.ReasonDrifted, state.Drift)
	case state.SourceFailure != "":
		p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, appsv1alpha1.ReasonChartUnreachable, "The chart can no longer be fetched: "+state.SourceFailure)
	case state.CheckFailure != "":
		p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, appsv1alpha1.ReasonHelmReleaseDegraded, "Flux can no longer check the release: "+state.CheckFailure)
	default:
		p.setHealthy()
	}
}

// readyBefore returns what was last said of the present inputs, which is empty if they are new.
func (p *pass) readyBefore(changed bool) metav1.Condition {
	if ready := p.previousReady(); ready != nil && !changed {
		return *ready
	}
	return metav1.Condition{}
}

// previousReady returns the stored Ready condition, if it is of this generation.
func (p *pass) previousReady() *metav1.Condition {
	condition := meta.FindStatusCondition(p.instance.Status.Conditions, appsv1alpha1.ConditionReady)
	if condition != nil && condition.ObservedGeneration == p.instance.Generation {
		return condition
	}
	return nil
}
