package inplace

import (
	"cmp"
	"context"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// chartPatience is how long a chart may stay out of reach before the restore gives up.
const chartPatience = 30 * time.Second

// awaitChart waits until Flux has fetched a version of the instance's chart.
func (r *restore) awaitChart(ctx context.Context, version string) (engines.Result, error) {
	source, err := r.chartSource(ctx, version)
	if err != nil {
		return engines.Result{}, err
	}
	flux.Trim(source)
	isFetched, failure := flux.Fetched(source)
	waited := r.Waited(r.run.Clock.Now())
	switch {
	case isFetched:
		return steps.Done("chart version %s has been fetched", version), r.deleteChartProbe(ctx)
	case failure != "" && waited >= chartPatience, r.readyTimeLeft() <= 0:
		return fail(appsv1alpha1.ReasonChartUnreachable, "chart version %s can't be fetched: %s", version, cmp.Or(failure, "Flux doesn't answer")), nil
	}
	waiting := steps.Wait("waiting for Flux to fetch chart version %s", version)
	waiting.WakeOn = []engines.Watch{{Kind: source.GetObjectKind().GroupVersionKind(), Namespace: source.GetNamespace(), NamePrefix: source.GetName()}}
	waiting.RecheckAfter = chartPatience / 3
	return waiting, nil
}

// chartSource returns the object that fetches the chart. For a classic repository Flux makes one only while the
// release isn't suspended, so the restore makes one of its own.
func (r *restore) chartSource(ctx context.Context, version string) (client.Object, error) {
	release, err := r.release().Read(ctx)
	if err != nil {
		return nil, err
	}
	if release == nil || release.Spec.Chart == nil {
		source := &sourcev1.OCIRepository{}
		if err := r.run.Client.Get(ctx, client.ObjectKey{Namespace: r.run.Operation.Namespace, Name: r.Release + flux.SourceSuffix}, source); err != nil {
			return nil, fmt.Errorf("reading the chart's source: %w", err)
		}
		source.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind))
		return source, nil
	}
	probe, template := r.chartProbe(), release.Spec.Chart
	err = r.run.Client.Get(ctx, client.ObjectKeyFromObject(probe), probe)
	if apierrors.IsNotFound(err) {
		// It must be in the repository's shard.
		probe.Labels = ptr.Deref(template.ObjectMeta, helmv2.HelmChartTemplateObjectMeta{}).Labels
		probe.Spec = sourcev1.HelmChartSpec{
			Chart: template.Spec.Chart, Version: version, Interval: release.Spec.Interval,
			SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: template.Spec.SourceRef.Kind, Name: template.Spec.SourceRef.Name},
		}
		err = r.run.Client.Create(ctx, probe, fieldOwner)
	}
	if err != nil {
		return nil, fmt.Errorf("having Flux fetch the chart: %w", err)
	}
	probe.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind))
	return probe, nil
}

func (r *restore) chartProbe() *sourcev1.HelmChart {
	return &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: r.run.Operation.Namespace, Name: r.run.ObjectName("chart")}}
}

func (r *restore) deleteChartProbe(ctx context.Context) error {
	if err := r.run.Client.Delete(ctx, r.chartProbe()); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("deleting the restore's HelmChart: %w", err)
	}
	return nil
}
