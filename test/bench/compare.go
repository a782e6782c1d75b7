package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const (
	comparedNamespaces = 100
	comparedInstances  = 5000
	watchers           = 50
)

// servers are all metered for both designs, so that nothing that a request causes is missed.
var servers = []string{cluster.Etcd, cluster.KubeAPIServer, cluster.APIServer, webhook}

// comparison is a cluster that serves both designs, with the same objects in each.
type comparison struct {
	*bench
	*site
	instances int
}

func (b *bench) compare(ctx context.Context) error {
	say("Starting a cluster with both designs")
	s, err := newSite(ctx, append(cluster.Flux(), cluster.Controller)...)
	if err != nil {
		return err
	}
	defer s.close()
	c := comparison{b, s, b.sized(comparedInstances)}
	for _, step := range []func(context.Context) error{c.prepare, c.fill, c.lists, c.requests, c.fanOut} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c comparison) prepare(ctx context.Context) error {
	if err := c.startBaseline(ctx); err != nil {
		return err
	}
	if err := c.addNamespaces(ctx, comparedNamespaces, crds, ours); err != nil {
		return err
	}
	for _, d := range []design{crds, ours} {
		p := population{d, comparedNamespaces}
		err := process.Await(ctx, d.name, func(ctx context.Context) error { return c.users[0].send(ctx, p.apply(0, 0)) })
		if err = cmp.Or(err, c.checkRules(ctx, p)); err != nil {
			return err
		}
	}
	return nil
}

// fill stores the instances, and compares what that adds to the heaps.
func (c comparison) fill(ctx context.Context) error {
	var growth []float64
	for _, d := range []design{crds, ours} {
		p := population{d, comparedNamespaces}
		before, err := c.liveHeap(ctx, servers...)
		if err != nil {
			return err
		}
		err = c.each(ctx, 0, c.instances, func(ctx context.Context, user caller, i int) error {
			return user.send(ctx, p.apply(i, 0), p.writeStatus(i, 0))
		})
		if err != nil {
			return err
		}
		after, err := c.liveHeap(ctx, servers...)
		if err != nil {
			return err
		}
		growth = append(growth, (after-before)/float64(c.instances))
	}
	c.report.set("heapKiBPerInstanceBaseline", growth[0]/1024)
	c.report.set("heapKiBPerInstance", growth[1]/1024)
	c.report.set("heap", growth[0]/growth[1])
	if c.profiles == "" {
		return nil
	}
	return c.saveProfile(ctx, cluster.APIServer, "heap", c.profiles+"/heap.pprof")
}

func (c comparison) contender(d design, build func(population, int) request) *contender {
	p := population{d, comparedNamespaces}
	return &contender{name: d.name, site: c.site, metered: servers, do: sending(func(i int) request { return build(p, i) })}
}

func (c comparison) lists(ctx context.Context) error {
	for _, compressed := range []struct {
		gzip   bool
		suffix string
		loads  []load
	}{
		// Kubernetes' clients ask for gzip unless they are told not to.
		{true, "", []load{{1, 4, 1}, {manyClients, 2, manyClients}}},
		{false, "Uncompressed", []load{{1, 4, 1}}},
	} {
		listing := func(d design, accept string) *contender {
			return c.contender(d, func(p population, _ int) request {
				return request{method: http.MethodGet, path: p.allInstances(), accept: accept, gzip: compressed.gzip}
			})
		}
		all := []*contender{listing(crds, runtime.ContentTypeJSON), listing(ours, runtime.ContentTypeJSON), listing(ours, runtime.ContentTypeProtobuf)}
		all[2].name += ", protobuf"
		var costs []float64
		for _, l := range compressed.loads {
			var err error
			if costs, err = c.contest(ctx, "list"+compressed.suffix, l, all...); err != nil {
				return err
			}
		}
		c.report.set("listJSON"+compressed.suffix, costs[0]/costs[1])
		c.report.set("listProtobuf"+compressed.suffix, costs[0]/costs[2])
		if compressed.gzip {
			if err := cmp.Or(c.profile(ctx, "listJSON", all[1]), c.profile(ctx, "listProtobuf", all[2])); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c comparison) requests(ctx context.Context) error {
	for _, kind := range []struct {
		key      string
		perRound int
		build    func(p population, i int) request
	}{
		{"get", 2500, func(p population, i int) request { return p.get(i % c.instances) }},
		{"status", 600, func(p population, i int) request { return p.writeStatus(i%c.instances, i+1) }},
		{"apply", 600, func(p population, i int) request { return p.apply(i%c.instances, i+1) }},
		{"createOperation", 400, func(p population, i int) request { return p.createOperation(i%c.instances, "run-"+strconv.Itoa(i)) }},
		{"create", 600, func(p population, i int) request { return p.create(c.instances + i) }},
	} {
		both := []*contender{c.contender(crds, kind.build), c.contender(ours, kind.build)}
		if _, err := c.contest(ctx, kind.key, load{1, 2, kind.perRound / 3}, both...); err != nil {
			return err
		}
		costs, err := c.contest(ctx, kind.key, load{manyClients, 6, kind.perRound}, both...)
		if err = cmp.Or(err, c.profile(ctx, kind.key, both[1])); err != nil {
			return err
		}
		c.report.set(kind.key, costs[0]/costs[1])
	}
	return nil
}

// fanOut measures a status write together with its delivery to every watcher.
func (c comparison) fanOut(ctx context.Context) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var both []*contender
	for _, d := range []design{crds, ours} {
		side := c.contender(d, func(p population, i int) request { return p.writeStatus(i%c.instances, -i-1) })
		streams, err := c.watch(watching, population{d, comparedNamespaces})
		if err != nil {
			return err
		}
		side.around = func(_ context.Context, count int, round func() error) error {
			var group errgroup.Group
			for _, stream := range streams {
				group.Go(func() error { return skipLines(stream, count) })
			}
			if err := round(); err != nil {
				return err
			}
			return group.Wait()
		}
		both = append(both, side)
	}
	costs, err := c.contest(ctx, "status, 50 watchers", load{manyClients, 4, 200}, both...)
	if err == nil {
		c.report.set("fanOut", costs[0]/costs[1])
	}
	return err
}

// watch opens the watches. They end with the context.
func (c comparison) watch(ctx context.Context, p population) ([]*bufio.Scanner, error) {
	body, err := c.users[0].fetch(ctx, request{method: http.MethodGet, path: p.allInstances() + "?limit=1"})
	var list metav1.List
	if err = cmp.Or(err, json.Unmarshal(body, &list)); err != nil {
		return nil, err
	}
	streams := make([]*bufio.Scanner, watchers)
	for i := range streams {
		stream, err := c.users[i%manyClients].open(ctx, request{method: http.MethodGet, path: p.allInstances() + "?watch=true&resourceVersion=" + list.ResourceVersion})
		if err != nil {
			return nil, err
		}
		streams[i] = bufio.NewScanner(stream)
	}
	return streams, nil
}

func skipLines(stream *bufio.Scanner, count int) error {
	for i := range count {
		if !stream.Scan() {
			return fmt.Errorf("a watch ended after %d of %d events: %w", i, count, stream.Err())
		}
	}
	return nil
}
