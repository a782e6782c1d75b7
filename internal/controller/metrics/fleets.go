package metrics

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var (
	fleetPhase = prometheus.NewDesc("vworkspace_fleet_operation_phase",
		"1 for the phase and the stage that a FleetOperation is in.", []string{"name", "type", "phase", "stage"}, nil)
	fleetInstances = prometheus.NewDesc("vworkspace_fleet_operation_instances",
		"How many instances of a FleetOperation's current or last run are in each state.", []string{"name", "type", "state"}, nil)
)

// fleets reads the FleetOperations at each scrape, so that a series ends with its object.
type fleets struct {
	cache client.Reader
}

func (fleets) Describe(out chan<- *prometheus.Desc) {
	out <- fleetPhase
	out <- fleetInstances
}

func (f fleets) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), cacheTimeout)
	defer cancel()
	var list opsv1alpha1.FleetOperationList
	if err := f.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		// An invalid metric would fail the whole scrape, as while the server is still of a release without this kind.
		log.FromContext(ctx).Error(err, "The FleetOperations can't be counted")
		return
	}
	for i := range list.Items {
		name, kind, status := list.Items[i].Name, string(list.Items[i].Spec.Operation.Type), &list.Items[i].Status
		phase := cmp.Or(status.Phase, opsv1alpha1.FleetPending)
		out <- prometheus.MustNewConstMetric(fleetPhase, prometheus.GaugeValue, 1, name, kind, string(phase), status.Stage)
		for state, count := range map[string]int32{
			"waiting": status.Counts.Waiting, "running": status.Counts.Running, "succeeded": status.Counts.Succeeded,
			"failed": status.Counts.Failed, "skipped": status.Counts.Skipped,
		} {
			out <- prometheus.MustNewConstMetric(fleetInstances, prometheus.GaugeValue, float64(count), name, kind, state)
		}
	}
}
