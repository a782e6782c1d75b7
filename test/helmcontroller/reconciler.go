package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/patch"
	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// errSourcePending ends a pass without backing off and without observing the generation.
var errSourcePending = errors.New("waiting for the source")

type reconciler struct {
	options
	client client.Client
	config *rest.Config
}

// saveFunc writes a HelmRelease back: conditions first, then the rest, as Flux does.
type saveFunc func(...patch.Option) error

// Reconcile runs one pass over a HelmRelease. The generation counts as observed
// only when the pass leaves nothing to retry.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hr := &helmv2.HelmRelease{}
	if err := r.client.Get(ctx, req.NamespacedName, hr); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	patcher := patch.NewSerialPatcher(hr, r.client)
	save := func(opts ...patch.Option) error {
		owned := patch.WithOwnedConditions{Conditions: []string{
			meta.ReadyCondition, meta.ReconcilingCondition, meta.StalledCondition,
			helmv2.ReleasedCondition, helmv2.RemediatedCondition, helmv2.DriftedCondition,
		}}
		return patcher.Patch(ctx, hr, append(opts, owned, patch.WithFieldOwner(fieldManager))...)
	}

	var next time.Duration
	var err error
	switch {
	case !hr.DeletionTimestamp.IsZero():
		err = r.finalize(ctx, hr)
	case controllerutil.AddFinalizer(hr, helmv2.HelmReleaseFinalizer):
		return ctrl.Result{RequeueAfter: time.Millisecond}, save()
	case !hr.Spec.Suspend:
		next, err = r.sync(ctx, hr, save)
	}

	if token, ok := meta.ReconcileAnnotationValue(hr.Annotations); ok {
		hr.Status.SetLastHandledReconcileRequest(token)
	}
	var opts []patch.Option
	if err == nil || errors.Is(err, reconcile.TerminalError(nil)) {
		opts = append(opts, patch.WithStatusObservedGeneration{})
	}
	if saveErr := utilerrors.FilterOut(save(opts...), apierrors.IsNotFound); saveErr != nil {
		return ctrl.Result{}, saveErr
	}
	if errors.Is(err, errSourcePending) {
		return ctrl.Result{RequeueAfter: r.requeueDependency}, nil
	}
	return ctrl.Result{RequeueAfter: next}, err
}

// sync gathers the chart and values, releases them, and says when to look again.
func (r *reconciler) sync(ctx context.Context, hr *helmv2.HelmRelease, save saveFunc) (time.Duration, error) {
	if field := unsupportedField(hr); field != "" {
		return 0, refuse(hr, "NotImplemented", fmt.Errorf("the helm-controller stand-in does not implement %s; put the real one on PATH", field))
	}
	if err := r.syncHelmChart(ctx, hr); err != nil {
		return 0, err
	}
	conditions.MarkReconciling(hr, meta.ProgressingReason, "Fulfilling prerequisites")
	if err := save(); err != nil {
		return 0, err
	}

	src, err := r.readySource(ctx, hr)
	if err != nil {
		return 0, err
	}
	values, err := chartutil.ChartValuesFromReferences(ctx, ctrl.LoggerFrom(ctx), r.client, hr.Namespace, hr.GetValues(), hr.Spec.ValuesFrom...)
	if err != nil {
		return 0, notReady(hr, "ValuesError", err)
	}
	chart, err := download(ctx, src.GetArtifact())
	if err != nil {
		return 0, notReady(hr, helmv2.ArtifactFailedReason, fmt.Errorf("could not load chart: %w", err))
	}
	ociDigest, err := stampVersion(chart.Metadata, src)
	if err != nil {
		return 0, notReady(hr, "ChartMutateError", err)
	}
	if conditions.HasAnyReason(hr, meta.ReadyCondition, accessDenied, sourceNotReady, helmv2.ArtifactFailedReason, "ValuesError") {
		conditions.MarkUnknown(hr, meta.ReadyCondition, meta.ProgressingReason, "reconciliation in progress")
	}

	if moved(hr, chart.Name()) {
		if err := r.uninstall(ctx, hr); err != nil {
			return 0, err
		}
		hr.Status.ClearFailures()
	}
	status := &hr.Status
	configDigest := chartutil.DigestValues(digest.SHA256, values).String()
	if helmv2.ShouldHandleResetRequest(hr) || status.LastAttemptedGeneration != hr.Generation ||
		status.LastAttemptedRevision != chart.Metadata.Version || status.LastAttemptedConfigDigest != configDigest {
		status.ClearFailures()
	}
	status.StorageNamespace = hr.GetStorageNamespace()
	status.LastAttemptedGeneration = hr.Generation
	status.LastAttemptedRevision = chart.Metadata.Version
	status.LastAttemptedRevisionDigest = ociDigest
	status.LastAttemptedConfigDigest = configDigest

	rel, err := newRelease(ctx, r.config, hr)
	if err != nil {
		return 0, notReady(hr, "RESTClientError", err)
	}
	rel.chart, rel.values = chart, values
	return rel.converge(ctx, save)
}

// moved reports whether the spec now names another release than the one installed.
func moved(hr *helmv2.HelmRelease, chartName string) bool {
	current := hr.Status.History.Latest()
	if current == nil || hr.Status.StorageNamespace == "" {
		return false
	}
	return current.Name != hr.GetReleaseName() || current.Namespace != hr.GetReleaseNamespace() ||
		hr.Status.StorageNamespace != hr.GetStorageNamespace() ||
		current.ChartName != chartName && hr.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
}

func (r *reconciler) finalize(ctx context.Context, hr *helmv2.HelmRelease) error {
	if !hr.Spec.Suspend {
		var err error
		if name := hr.Spec.ServiceAccountName; name != "" {
			err = r.client.Get(ctx, client.ObjectKey{Namespace: hr.Namespace, Name: name}, &corev1.ServiceAccount{})
		}
		// Without its ServiceAccount a release is left running.
		if !apierrors.IsNotFound(err) {
			if err == nil {
				err = r.uninstall(ctx, hr)
			}
			if err != nil {
				return err
			}
		}
		if err := r.deleteHelmChart(ctx, hr); err != nil {
			return err
		}
	}
	controllerutil.RemoveFinalizer(hr, helmv2.HelmReleaseFinalizer)
	return nil
}

// uninstall removes the release that the status records, if any, and forgets it.
func (r *reconciler) uninstall(ctx context.Context, hr *helmv2.HelmRelease) error {
	if hr.Status.StorageNamespace != "" && hr.Status.History.Len() > 0 {
		rel, err := newRelease(ctx, r.config, hr)
		if err != nil {
			return notReady(hr, helmv2.UninstallFailedReason, err)
		}
		if err := rel.uninstall(); err != nil {
			return err
		}
	}
	hr.Status.ClearHistory()
	hr.Status.StorageNamespace = ""
	return nil
}

// unsupportedField names a field whose effect would otherwise be silently missing.
func unsupportedField(hr *helmv2.HelmRelease) string {
	switch spec := hr.Spec; {
	case spec.KubeConfig != nil:
		return "spec.kubeConfig"
	case len(spec.DependsOn) > 0:
		return "spec.dependsOn"
	case hasOtherRenderers(hr):
		return "spec.postRenderers other than JSON patches with a target"
	case len(spec.HealthCheckExprs) > 0:
		return "spec.healthCheckExprs"
	case hr.GetTest().Enable:
		return "spec.test"
	case hr.GetInstall().CRDs == helmv2.CreateReplace || hr.GetUpgrade().CRDs == helmv2.CreateReplace:
		return "crds: CreateReplace"
	case spec.ChartRef != nil && spec.ChartRef.Kind == "ExternalArtifact":
		return "ExternalArtifact sources"
	}
	return ""
}

// notReady shows err on the Ready condition and returns it.
func notReady(hr *helmv2.HelmRelease, reason string, err error) error {
	conditions.MarkFalse(hr, meta.ReadyCondition, reason, "%s", err)
	return err
}

// refuse is notReady for a fault that no retry can mend.
func refuse(hr *helmv2.HelmRelease, reason string, err error) error {
	conditions.MarkStalled(hr, reason, "%s", err)
	return reconcile.TerminalError(notReady(hr, reason, err))
}
