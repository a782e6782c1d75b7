package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const (
	fullFleet = 10000
	batches   = 10
	// restTime outlasts the longest timer that the controller sets for an instance.
	restTime = 70 * time.Second
)

var fluxPrograms = []string{cluster.SourceController, cluster.HelmController}

// noteTraffic makes writesPerInstance and eventsPerInstance the worst of the stages that measure them.
func (b *bench) noteTraffic(suffix string, spent traffic, instances int) {
	for key, count := range map[string]int{"writesPerInstance": spent.writes, "eventsPerInstance": spent.events} {
		each := float64(count) / float64(instances)
		b.report.set(key+suffix, each)
		b.report.set(key, max(each, b.report.figures[key]))
	}
}

func (b *bench) atScale(ctx context.Context) error {
	size := b.sized(fullFleet/100) * 100
	say("Preparing %d namespaces", size/instancesPerNamespace)
	large, err := newFleet(ctx, size, fluxPrograms...)
	if err != nil {
		return err
	}
	defer large.close()
	if b.profiles != "" {
		if err := large.openControllerProfiles(ctx); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context, *fleet) error{b.converge, b.rest, b.restart, b.beside} {
		if err := step(ctx, large); err != nil {
			return err
		}
	}
	return nil
}

// converge fills the fleet in batches, in turns with a plain client that has a cluster of its own.
func (b *bench) converge(ctx context.Context, f *fleet) error {
	other, err := newFleet(ctx, f.size, append(fluxPrograms, cluster.Controller)...)
	if err != nil {
		return err
	}
	defer other.close()
	var plain *plainClient
	var byController, byClient time.Duration
	spent, err := f.count(func() error {
		for first, count := 0, f.size/batches; first < f.size; first += count {
			took, err := f.materialize(ctx, first, count)
			if err == nil && plain == nil {
				plain, err = newPlainClient(ctx, f, other)
			}
			if err != nil {
				return err
			}
			if err := errors.Join(f.install(ctx, first, count), f.awaitIdle(ctx)); err != nil {
				return err
			}
			plainTook, err := plain.materialize(ctx, first, count)
			if err != nil {
				return err
			}
			byController, byClient = byController+took, byClient+plainTook
			say("%d instances are Ready", first+count)
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.noteTraffic("AtScale", spent, f.size)
	b.report.set("convergeSeconds", byController.Seconds())
	b.report.set("convergeVsPlainClient", byController.Seconds()/byClient.Seconds())
	return b.noteMemory(f, "")
}

// noteMemory keeps the highest reading under each key.
func (b *bench) noteMemory(f *fleet, suffix string) error {
	for key, name := range map[string]string{"serverMiB" + suffix: cluster.APIServer, "controllerMiB" + suffix: cluster.Controller} {
		size, err := f.residentMiB(name)
		if err != nil {
			return err
		}
		b.report.set(key, max(size, b.report.figures[key]))
	}
	return nil
}

func (b *bench) rest(ctx context.Context, f *fleet) error {
	spent, err := f.count(func() error { return pause(ctx, time.Duration(b.size*float64(restTime))) })
	if err != nil {
		return err
	}
	b.report.set("writesAtRest", float64(spent.writes))
	if b.profiles != "" {
		err = cmp.Or(f.saveProfile(ctx, cluster.APIServer, "heap?gc=1", b.profiles+"/heap-at-scale.pprof"),
			f.saveProfile(ctx, cluster.Controller, "heap?gc=1", b.profiles+"/controller-heap-at-scale.pprof"))
	}
	return cmp.Or(err, b.noteMemory(f, ""))
}

func (b *bench) restart(ctx context.Context, f *fleet) error {
	var took time.Duration
	spent, err := f.count(func() (err error) {
		took, err = f.restartController(ctx)
		return cmp.Or(err, pause(ctx, 5*time.Second))
	})
	if err != nil {
		return err
	}
	b.report.set("restartSeconds", took.Seconds())
	b.report.set("writesOnRestart", float64(spent.writes))
	return b.noteMemory(f, "")
}

// reconciles returns how many passes of one of a program's controllers have ended with a result.
func (f *fleet) reconciles(ctx context.Context, program, controller, result string) (float64, error) {
	metrics := caller{"http://" + f.Addr(cluster.MetricsPort(program)), http.DefaultClient}
	text, err := metrics.fetch(ctx, request{method: http.MethodGet, path: "/metrics", accept: "text/plain"})
	series := fmt.Sprintf(`(?m)^controller_runtime_reconcile_total{controller=%q,result=%q} (\S+)$`, controller, result)
	if match := regexp.MustCompile(series).FindSubmatch(text); match != nil {
		return strconv.ParseFloat(string(match[1]), 64)
	}
	return 0, err
}

// restartController returns how long the new process takes to look at every instance.
func (f *fleet) restartController(ctx context.Context) (time.Duration, error) {
	service, err := f.Processes.Service(cluster.Controller)
	if err = cmp.Or(err, f.Processes.Stop(cluster.Controller)); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := f.Processes.Start(ctx, service); err != nil {
		return 0, err
	}
	err = process.Await(ctx, "the restarted controller", func(ctx context.Context) error {
		done, err := f.reconciles(ctx, cluster.Controller, "applicationinstance", "success")
		if done < float64(f.size) {
			return errors.Join(err, fmt.Errorf("it has looked at %g instances", done))
		}
		return err
	})
	return time.Since(start), err
}

// awaitIdle lets the controller finish sending its Events, which would otherwise slow what is measured next.
func (f *fleet) awaitIdle(ctx context.Context) error {
	last := time.Duration(-1)
	return process.Await(ctx, "an idle controller", func(ctx context.Context) error {
		if err := pause(ctx, time.Second); err != nil {
			return err
		}
		now, err := f.cpu(cluster.Controller)
		if now != last {
			last, err = now, cmp.Or(err, errors.New("it is busy"))
		}
		return err
	})
}
