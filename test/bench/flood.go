package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const floodSize = 1000

// flood measures how soon a tenant's Operations start, in quiet and while another tenant's flood is worked off.
func (b *bench) flood(ctx context.Context) error {
	say("Flooding one namespace with Operations")
	f, err := newFleet(ctx, 10*instancesPerNamespace, fluxPrograms...)
	if err != nil {
		return err
	}
	defer f.close()
	if err := f.fill(ctx); err != nil {
		return err
	}
	var count int
	probe := func(ctx context.Context, s *sample) error {
		count++
		start := time.Now()
		// Each goes to another namespace, and none to the flood's.
		_, err := f.start(ctx, f.neighbour, 1+count%(f.namespaces-1), "probe-"+strconv.Itoa(count))
		s.latencies = append(s.latencies, time.Since(start))
		return cmp.Or(err, pause(ctx, settleTime))
	}
	var quiet, flooded sample
	for range 20 {
		if err := probe(ctx, &quiet); err != nil {
			return err
		}
	}
	size, start, done := b.sized(floodSize), time.Now(), make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(done)
		name := func(i int) string { return "flood-" + strconv.Itoa(i) }
		err := f.each(ctx, 0, size, func(ctx context.Context, user caller, i int) error {
			_, err := f.request(ctx, user, 0, name(i))
			return err
		})
		for i := 0; i < size && err == nil; i++ {
			err = f.operationStates.await(ctx, f.operation(0, name(i)).ObjectMeta, started)
		}
		return err
	})
	group.Go(func() error {
		for {
			if err := probe(ctx, &flooded); err != nil {
				return err
			}
			select {
			case <-done:
				return nil
			default:
			}
		}
	})
	if err := group.Wait(); err != nil {
		return err
	}
	b.report.set("floodSeconds", time.Since(start).Seconds())
	b.report.setLatency("startInQuiet", quiet)
	b.report.setLatency("startInFlood", flooded)
	return nil
}
