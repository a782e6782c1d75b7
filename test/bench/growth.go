package main

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// beside adds history to the large fleet, and measures it beside one of a tenth of its size.
func (b *bench) beside(ctx context.Context, large *fleet) error {
	say("Storing %d finished Operations, and filling a cluster with a tenth of everything", large.size*historyPerInstance)
	small, err := newFleet(ctx, large.size/10, fluxPrograms...)
	if err != nil {
		return err
	}
	defer small.close()
	if err := cmp.Or(small.fill(ctx), small.addHistory(ctx), large.addHistory(ctx), large.awaitIdle(ctx)); err != nil {
		return err
	}
	if err := b.noteMemory(large, "WithHistory"); err != nil {
		return err
	}
	delay, err := spread(ctx, large.users[:1], 0, b.sized(300), func(ctx context.Context, _ caller, i int) error { return large.flip(ctx, i) })
	if err != nil {
		return err
	}
	b.report.setLatency("releaseToInstance", delay)

	if err := b.growth(ctx, small, large, reconciles, cluster.APIServer, cluster.Controller); err != nil {
		return err
	}
	// A controller would undo the status writes, and give each new instance a release.
	if err := cmp.Or(small.Processes.Stop(cluster.Controller), large.Processes.Stop(cluster.Controller)); err != nil {
		return err
	}
	return b.growth(ctx, small, large, requests, cluster.APIServer)
}

// work is one kind of request or reconciliation.
type work struct {
	key      string
	perRound int
	do       func(ctx context.Context, f *fleet, user caller, i int) error
}

var reconciles = []work{
	{"InstanceReconcile", 500, func(ctx context.Context, f *fleet, _ caller, i int) error { return f.flip(ctx, i%f.size) }},
	{"OperationRun", 100, func(ctx context.Context, f *fleet, user caller, i int) error {
		key, err := f.start(ctx, user, i%f.size, "run-"+strconv.Itoa(i))
		if err = cmp.Or(err, user.send(ctx, request{method: http.MethodDelete, path: f.operations(i%f.size) + "/" + key.Name})); err != nil {
			return err
		}
		return f.operationStates.await(ctx, key, func(op *opsv1alpha1.Operation) bool { return op == nil })
	}},
}

// What these create they delete again, so that the small fleet stays small.
var requests = []work{
	{"Get", 3000, func(ctx context.Context, f *fleet, user caller, i int) error { return user.send(ctx, f.get(i%f.size)) }},
	{"List", 600, func(ctx context.Context, f *fleet, user caller, i int) error {
		return user.send(ctx, request{method: http.MethodGet, path: f.instances(i)},
			request{method: http.MethodGet, path: f.operations(i) + "?fieldSelector=spec.targetRef.name=" + f.key(i%f.size).Name})
	}},
	{"Status", 800, func(ctx context.Context, f *fleet, user caller, i int) error {
		return user.send(ctx, f.writeStatus(i%f.size, i))
	}},
	{"Apply", 600, func(ctx context.Context, f *fleet, user caller, i int) error {
		return user.send(ctx, f.apply(i%f.size, i+1))
	}},
	{"Create", 300, func(ctx context.Context, f *fleet, user caller, i int) error {
		return user.send(ctx, thenDelete(f.create(f.size+i), f.path(f.size+i))...)
	}},
	{"CreateOperation", 300, func(ctx context.Context, f *fleet, user caller, i int) error {
		name := "stored-" + strconv.Itoa(i)
		return user.send(ctx, thenDelete(f.createOperation(i%f.size, name), f.operations(i%f.size)+"/"+name)...)
	}},
}

func thenDelete(create request, path string) []request {
	return []request{create, {method: http.MethodDelete, path: path}, merging(path, []byte(`{"metadata":{"finalizers":null}}`))}
}

// growth meters only our own programs, since kube-apiserver's share would hide their growth.
func (b *bench) growth(ctx context.Context, small, large *fleet, all []work, metered ...string) error {
	for _, w := range all {
		on := func(f *fleet) *contender {
			return &contender{name: strconv.Itoa(f.size) + " instances", site: f.site, metered: metered,
				do: func(ctx context.Context, user caller, i int) error { return w.do(ctx, f, user, i) }}
		}
		sides := []*contender{on(small), on(large)}
		costs, err := b.contest(ctx, w.key, load{manyClients, 6, w.perRound}, sides...)
		if err = cmp.Or(err, b.profile(ctx, "large "+w.key, sides[1])); err != nil {
			return err
		}
		b.report.set("growth"+w.key, costs[1]/costs[0])
		b.report.set("growthAtTenfold", max(costs[1]/costs[0], b.report.figures["growthAtTenfold"]))
	}
	return nil
}
