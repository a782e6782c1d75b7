package main

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// withFlux counts the controller's writes while Flux's own programs install a few charts.
func (b *bench) withFlux(ctx context.Context) error {
	say("Installing charts with Flux")
	f, err := newFleet(ctx, 3*instancesPerNamespace)
	if err != nil {
		return err
	}
	defer f.close()
	if err := f.admin.send(ctx, request{method: http.MethodDelete, path: "/apis/" + ours.ops.String() + "/clusters/bench"}); err != nil {
		return err
	}
	writes, err := f.countWrites(func() error {
		// One at a time, so that the controller is never too busy to see a step.
		_, err := spread(ctx, f.users[:1], 0, f.size, func(ctx context.Context, user caller, i int) error {
			instance := f.instance(i, 0)
			instance.Spec.AppRef.CatalogID = cluster.SampleChart
			instance.Spec.Chart.URL, instance.Spec.Chart.Name, instance.Spec.Chart.Version = f.ChartRegistry(), cluster.SampleChart, cluster.SampleVersion
			if err := user.send(ctx, request{method: http.MethodPost, path: f.instances(i), body: encode(instance)}); err != nil {
				return err
			}
			return f.awaitAll(ctx, i, 1, ready)
		})
		return cmp.Or(err, pause(ctx, 2*time.Second))
	})
	if err != nil {
		return err
	}
	b.noteWrites("writesPerInstanceWithFlux", writes, f.size)
	return nil
}
