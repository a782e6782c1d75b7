package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// contender is one side of a contest.
type contender struct {
	name string
	site *site
	// metered names the processes whose CPU time counts.
	metered []string
	do      task
	// around, if set, wraps each round, and what it does is metered with it.
	around func(ctx context.Context, count int, round func() error) error
	// next numbers the tasks, so that no two are alike.
	next int
}

// load is the shape of a contest.
type load struct {
	clients, rounds, perRound int
}

// contest gives the contenders the same load in turns, and returns the cost of a task for each.
// The order is reversed every round, and a short round before the first isn't counted.
func (b *bench) contest(ctx context.Context, name string, l load, contenders ...*contender) ([]float64, error) {
	count := max(l.clients, b.sized(l.perRound))
	for _, c := range contenders {
		if _, err := c.round(ctx, l.clients, max(1, count/4)); err != nil {
			return nil, fmt.Errorf("%s, %s: %w", name, c.name, err)
		}
	}
	samples := map[*contender]*sample{}
	order := slices.Clone(contenders)
	for range l.rounds {
		for _, c := range order {
			s, err := c.round(ctx, l.clients, count)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", name, c.name, err)
			}
			samples[c] = cmp.Or(samples[c], &sample{})
			samples[c].add(s)
		}
		slices.Reverse(order)
	}
	var costs []float64
	for _, c := range contenders {
		b.report.rows = append(b.report.rows, row{name, c.name, l.clients, *samples[c]})
		costs = append(costs, samples[c].cost())
	}
	say("%s with %d in flight: %.2f ms", name, l.clients, costs)
	return costs, nil
}

func (c *contender) round(ctx context.Context, clients, count int) (result sample, err error) {
	before, err := c.site.cpu(c.metered...)
	ownBefore, ownErr := c.site.cpu(cluster.APIServer)
	if err = cmp.Or(err, ownErr); err != nil {
		return result, err
	}
	run := func() (err error) {
		result, err = spread(ctx, c.site.users[:clients], c.next, count, c.do)
		c.next += count
		return err
	}
	if c.around != nil {
		err = c.around(ctx, count, run)
	} else {
		err = run()
	}
	if err = cmp.Or(err, pause(ctx, settleTime)); err != nil {
		return result, err
	}
	after, err := c.site.cpu(c.metered...)
	ownAfter, ownErr := c.site.cpu(cluster.APIServer)
	result.cpu, result.own = after-before, ownAfter-ownBefore
	return result, cmp.Or(err, ownErr)
}

// profile keeps a contender busy while our server is profiled, if profiles were asked for.
func (b *bench) profile(ctx context.Context, name string, c *contender) error {
	if b.profiles == "" {
		return nil
	}
	done := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(done)
		return c.site.saveProfile(ctx, cluster.APIServer, "profile?seconds=5", filepath.Join(b.profiles, strings.ReplaceAll(name, " ", "-")+".pprof"))
	})
	group.Go(func() error {
		for ; ; c.next += 4 * manyClients {
			select {
			case <-done:
				return nil
			default:
			}
			if _, err := spread(ctx, c.site.users, c.next, 4*manyClients, c.do); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}
