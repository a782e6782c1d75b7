package main

import (
	"context"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// syncHelmChart keeps the HelmChart that spec.chart describes, and removes one
// that it no longer describes.
func (r *reconciler) syncHelmChart(ctx context.Context, hr *helmv2.HelmRelease) error {
	template := hr.Spec.Chart
	_, key := sourceOf(hr)
	if template == nil || hr.Status.HelmChart != key.String() {
		if err := r.deleteHelmChart(ctx, hr); err != nil || template == nil {
			return err
		}
	}
	if err := r.checkAccess(hr); err != nil {
		return err
	}
	chart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, client.WithFieldOwner(r.client, fieldManager), chart, func() error {
		chart.Labels, chart.Annotations = originLabels(hr), nil
		if m := template.ObjectMeta; m != nil {
			maps.Copy(chart.Labels, m.Labels)
			chart.Annotations = m.Annotations
		}
		spec := template.Spec
		chart.Spec = sourcev1.HelmChartSpec{
			SourceRef:                sourcev1.LocalHelmChartSourceReference{Kind: spec.SourceRef.Kind, Name: spec.SourceRef.Name},
			Chart:                    spec.Chart,
			Version:                  spec.Version,
			ValuesFiles:              spec.ValuesFiles,
			IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles,
			ReconcileStrategy:        spec.ReconcileStrategy,
			Interval:                 template.GetInterval(hr.Spec.Interval),
		}
		return nil
	})
	if err == nil {
		hr.Status.HelmChart = key.String()
	}
	return err
}

func (r *reconciler) deleteHelmChart(ctx context.Context, hr *helmv2.HelmRelease) error {
	if hr.Status.HelmChart == "" {
		return nil
	}
	chart := &sourcev1.HelmChart{}
	chart.Namespace, chart.Name = hr.Status.GetHelmChart()
	if err := client.IgnoreNotFound(r.client.Delete(ctx, chart)); err != nil {
		return err
	}
	hr.Status.HelmChart = ""
	return nil
}
