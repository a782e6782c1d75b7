package metrics

import (
	"context"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var withoutInstance = prometheus.NewDesc("vworkspace_release_without_instance",
	"1 for each of our HelmReleases whose ApplicationInstance is missing, unless it was orphaned on purpose.",
	[]string{"namespace", "name", "application_instance"}, nil)

// AddReleases exports, while this process leads, which of the HelmReleases in a cache lack their instance.
func AddReleases(mgr manager.Manager, helmReleases client.Reader) error {
	return mgr.Add(manager.RunnableFunc(func(context.Context) error {
		return ctrlmetrics.Registry.Register(releases{mgr.GetCache(), helmReleases})
	}))
}

type releases struct {
	instances, helmReleases client.Reader
}

func (releases) Describe(out chan<- *prometheus.Desc) {
	out <- withoutInstance
}

func (r releases) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), cacheTimeout)
	defer cancel()
	var instances appsv1alpha1.ApplicationInstanceList
	var list helmv2.HelmReleaseList
	err := errors.Join(r.helmReleases.List(ctx, &list, client.UnsafeDisableDeepCopy),
		r.instances.List(ctx, &instances, client.UnsafeDisableDeepCopy))
	if err != nil {
		if !errors.Is(err, apiwatch.ErrNotServed) {
			// An invalid metric would fail the whole scrape.
			log.FromContext(ctx).Error(err, "The releases without an instance can't be counted")
		}
		return
	}
	claimed := policy.ReleasesOf(instances.Items)
	for i := range list.Items {
		if release := &list.Items[i]; claimed.LacksInstance(release) {
			out <- prometheus.MustNewConstMetric(withoutInstance, prometheus.GaugeValue, 1,
				release.Namespace, release.Name, release.Labels[appsv1alpha1.InstanceLabel])
		}
	}
}
