package main

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// withFlux counts the controller's writes and Events while Flux's own programs install a few charts.
func (b *bench) withFlux(ctx context.Context) error {
	say("Installing charts with Flux")
	f, err := newFluxFleet(ctx, 3*instancesPerNamespace)
	if err != nil {
		return err
	}
	defer f.close()
	spent, err := f.count(func() error {
		// One at a time, so that the controller is never too busy to see a step.
		_, err := spread(ctx, f.users[:1], 0, f.size, func(ctx context.Context, user caller, i int) error {
			if err := user.send(ctx, f.createSample(i)); err != nil {
				return err
			}
			return f.awaitAll(ctx, i, 1, healthy)
		})
		return cmp.Or(err, pause(ctx, 2*time.Second))
	})
	if err != nil {
		return err
	}
	b.noteTraffic("WithFlux", spent, f.size)
	return nil
}

// newFluxFleet returns a fleet whose policy admits the sample chart, and has each instance carry the condition Protected.
func newFluxFleet(ctx context.Context, size int) (*fleet, error) {
	f, err := newFleet(ctx, size)
	if err != nil {
		return nil, err
	}
	policy := []byte(`{"spec":{"chartSources":null,"namespacePolicies":[{"name":"all","recoveryPointObjective":"26h"}]}}`)
	if err := f.admin.send(ctx, merging("/apis/"+ours.ops.String()+"/clusters/bench", policy)); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// createSample creates instance i, of a chart that Flux can install.
func (f *fleet) createSample(i int) request {
	instance := f.instance(i, 0)
	instance.Spec.AppRef.CatalogID = cluster.SampleChart
	chart := instance.Spec.Chart
	chart.URL, chart.Name, chart.Version = f.ChartRegistry(), cluster.SampleChart, cluster.SampleVersion
	return request{method: http.MethodPost, path: f.instances(i), body: encode(instance)}
}
