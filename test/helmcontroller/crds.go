package main

import (
	"bytes"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/kube"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
)

// applyCRDs applies the crds folders of the chart and its enabled subcharts. Flux does so in an upgrade too, unlike Helm.
func (r *release) applyCRDs(policy helmv2.CRDsPolicy) error {
	if policy == helmv2.Skip || len(r.chart.CRDObjects()) == 0 {
		return nil
	}
	if err := r.createCRDs(); err != nil {
		return fmt.Errorf("failed to apply CustomResourceDefinitions: %w", err)
	}
	return nil
}

func (r *release) createCRDs() error {
	if err := chartutil.ProcessDependencies(r.chart, r.values); err != nil {
		return err
	}
	var all kube.ResourceList
	for _, crd := range r.chart.CRDObjects() {
		resources, err := r.helm.KubeClient.Build(bytes.NewReader(crd.File.Data), false)
		if err != nil {
			return err
		}
		all = append(all, resources...)
	}
	for i, definition := range all {
		if _, err := r.helm.KubeClient.Create(all[i:i+1], kube.ClientCreateOptionServerSideApply(true, true)); err != nil {
			return fmt.Errorf("failed to create CustomResourceDefinition %s: %w", definition.Name, err)
		}
	}
	established, err := r.helm.KubeClient.GetWaiter(kube.StatusWatcherStrategy)
	if err != nil {
		return err
	}
	defer apimeta.MaybeResetRESTMapper(r.client.RESTMapper())
	return established.Wait(all, time.Minute)
}
