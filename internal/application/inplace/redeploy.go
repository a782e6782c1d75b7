package inplace

import (
	"cmp"
	"context"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// redeploy follows one run of Helm on the held release.
type redeploy struct {
	// HasEnded says that Helm is done, and that the release is being suspended again.
	HasEnded bool `json:"ended,omitempty"`
	// Failure says why the version isn't deployed, if it isn't.
	Failure string `json:"failure,omitempty"`
}

// redeploy lets Helm bring the release's objects to the instance's spec, which asks for a version. However that
// ends, the release is suspended again afterwards, and the workloads that it has now are noted.
func (r *restore) redeploy(ctx context.Context, version string) (engines.Result, error) {
	release, err := r.release().Read(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if release == nil || flux.HeldBy(release) != r.run.Operation.Name {
		r.Redeploy = nil
		return fail(reasonDisturbed, "someone deleted or resumed HelmRelease %s during the restore", r.Release), nil
	}
	if r.Redeploy == nil {
		r.Redeploy = &redeploy{}
	}
	if !r.Redeploy.HasEnded {
		return r.awaitHelm(ctx, release, version)
	}
	if err := r.edit(ctx, release, func() { delete(release.Annotations, flux.RedeployAnnotation) }); err != nil {
		return engines.Result{}, err
	}
	if left := r.helmTimeLeft(2); !flux.AtRest(release) && left > 0 {
		waiting := steps.Wait("waiting for Flux to suspend HelmRelease %s again", r.Release)
		waiting.RecheckAfter = left
		return waiting, nil
	}
	if err := r.readNamespace(ctx); err != nil {
		return engines.Result{}, err
	}
	r.noteNewWorkloads()
	failure := r.Redeploy.Failure
	if r.Redeploy = nil; failure != "" {
		return fail(reasonRevertFailed, "Helm could not deploy chart version %s: %s", version, failure), nil
	}
	return steps.Done("Helm has deployed chart version %s", version), nil
}

// helmTimeLeft counts down from a number of the release's timeouts.
func (r *restore) helmTimeLeft(timeouts time.Duration) time.Duration {
	return timeouts*r.ReadyTimeout.Duration - r.Waited(r.run.Clock.Now())
}

func (r *restore) awaitHelm(ctx context.Context, release *helmv2.HelmRelease, version string) (engines.Result, error) {
	waiting := steps.Wait("waiting for Helm to deploy chart version %s", version)
	waiting.RecheckAfter = r.helmTimeLeft(1)
	waiting.WakeOn = []engines.Watch{{
		Kind: corev1.SchemeGroupVersion.WithKind("Secret"), Namespace: release.Namespace, Labels: labels.Set{keptdata.CopyLabel: r.Release},
	}}
	if r.run.Target == nil || waiting.RecheckAfter <= 0 {
		r.Redeploy.HasEnded, r.Redeploy.Failure = true, "Flux didn't finish in time; the instance's conditions may say why"
		return waiting, nil
	}
	// Until then the HelmRelease may have the former spec.
	if !r.isSpecObserved() {
		return waiting, nil
	}
	if isHandedOver, err := layers.HasSecretValuesOf(ctx, r.run.Client, r.run.Target, release); err != nil || !isHandedOver {
		return waiting, err
	}
	if err := r.edit(ctx, release, func() { metav1.SetMetaDataAnnotation(&release.ObjectMeta, flux.RedeployAnnotation, "true") }); err != nil {
		return engines.Result{}, err
	}
	isDeployed, failure := helmOutcome(release.DeepCopy(), version)
	if isDeployed {
		isGuarded, err := r.areSecretsGuarded(ctx)
		if err != nil || !isGuarded {
			return waiting, err
		}
	}
	r.Redeploy.HasEnded, r.Redeploy.Failure = isDeployed || failure != "", failure
	return waiting, nil
}

// helmOutcome reads what Flux has made of the present spec of a release that may redeploy. It says nothing while Flux is at work.
func helmOutcome(release *helmv2.HelmRelease, version string) (isDeployed bool, failure string) {
	// This withholds a message that could quote a Secret.
	flux.Trim(release)
	isCurrent := func(conditionType string, status metav1.ConditionStatus) *metav1.Condition {
		c := meta.FindStatusCondition(release.Status.Conditions, conditionType)
		if c == nil || c.Status != status || c.ObservedGeneration != release.Generation || release.Spec.Suspend {
			return nil
		}
		return c
	}
	if failed := isCurrent(helmv2.ReleasedCondition, metav1.ConditionFalse); failed != nil {
		return false, cmp.Or(failed.Message, failed.Reason)
	}
	if stalled := isCurrent(fluxmeta.StalledCondition, metav1.ConditionTrue); stalled != nil {
		return false, cmp.Or(stalled.Message, stalled.Reason)
	}
	hasFinished := release.Status.ObservedGeneration == release.Generation && isCurrent(fluxmeta.ReadyCondition, metav1.ConditionTrue) != nil
	return hasFinished && flux.SameVersion(flux.RunningVersion(release), version), ""
}

// areSecretsGuarded reports whether the instance controller has put back what Helm has generated anew.
func (r *restore) areSecretsGuarded(ctx context.Context) (bool, error) {
	guard := keptdata.Restored{Namespace: r.run.Operation.Namespace, Release: r.Release}
	deployer, err := r.run.Deployer()
	if err == nil {
		guard.Newest, guard.Inputs, err = bundle.NewestRevision(ctx, r.run.Client, guard.Namespace, r.Release)
	}
	if err != nil {
		return false, err
	}
	return guard.Settle(ctx, deployer)
}

// noteNewWorkloads adds the workloads that Helm has created, which must come up as well.
func (r *restore) noteNewWorkloads() {
	if r.run.Target == nil {
		return
	}
	for _, w := range standstill.Stoppable(r.namespace, r.run.Target) {
		if !slices.ContainsFunc(r.Workloads, func(noted workload) bool { return noted.UID == w.UID }) {
			w.Ready = true
			r.Workloads = append(r.Workloads, workload{Workload: w})
		}
	}
}
