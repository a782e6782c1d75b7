package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const fullBacklog = 300

// backlog creates more instances at once than Flux's own programs can install in a minute, and then restarts those programs.
func (b *bench) backlog(ctx context.Context) error {
	size := b.sized(fullBacklog/instancesPerNamespace) * instancesPerNamespace
	say("Installing %d charts at once with Flux", size)
	f, err := newFluxFleet(ctx, size)
	if err != nil {
		return err
	}
	defer f.close()
	var flaps atomic.Int64
	_, err = f.instanceStates.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		old, _ := before.(*appsv1alpha1.ApplicationInstance)
		instance, _ := after.(*appsv1alpha1.ApplicationInstance)
		if isStepBack(old, instance) && flaps.Add(1) <= 3 {
			say("%s went from %q to %q", instance.Name, readiness(old).Message, readiness(instance).Message)
		}
	}})
	if err != nil {
		return err
	}
	start := time.Now()
	spent, err := f.count(func() error {
		if err := f.each(ctx, 0, size, sending(f.createSample)); err != nil {
			return err
		}
		if err := f.awaitAll(ctx, 0, size, healthy); err != nil {
			return err
		}
		b.report.set("backlogSeconds", time.Since(start).Seconds())
		return f.awaitIdle(ctx)
	})
	if err != nil {
		return err
	}
	b.noteTraffic("InBacklog", spent, size)
	b.report.set("flaps", float64(flaps.Load()))

	if spent, err = f.count(func() error { return f.restartFlux(ctx) }); err != nil {
		return err
	}
	b.report.set("writesOnFluxRestart", float64(spent.writes))
	b.report.set("flaps", float64(flaps.Load()))
	return nil
}

func healthy(instance *appsv1alpha1.ApplicationInstance) bool {
	return ready(instance) && instance.Status.Health == appsv1alpha1.HealthHealthy
}

// readiness returns the Ready condition, which the server gives to every instance.
func readiness(instance *appsv1alpha1.ApplicationInstance) *metav1.Condition {
	return meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
}

// isStepBack judges a change during an install, which should be at work from Reconciling through Installing to Ready.
func isStepBack(old, instance *appsv1alpha1.ApplicationInstance) bool {
	from, to := readiness(old), readiness(instance)
	givesUp := !ready(instance) && meta.IsStatusConditionFalse(instance.Status.Conditions, appsv1alpha1.ConditionReconciling)
	leavesReady := from.Status == metav1.ConditionTrue && to.Status != metav1.ConditionTrue
	return givesUp || leavesReady || from.Reason != appsv1alpha1.ReasonReconciling && to.Reason == appsv1alpha1.ReasonReconciling
}

// restartFlux restarts Flux's programs and our controller, and returns once Flux has been through every release again.
func (f *fleet) restartFlux(ctx context.Context) error {
	for _, name := range append(fluxPrograms, cluster.Controller) {
		service, err := f.Processes.Service(name)
		if err = cmp.Or(err, f.Processes.Stop(name)); err != nil {
			return err
		}
		if name == cluster.SourceController {
			// As Flux installs it, its Pod keeps the charts in an emptyDir.
			storage := f.Path("data", cluster.SourceController)
			if err := cmp.Or(os.RemoveAll(storage), os.Mkdir(storage, 0o700)); err != nil {
				return err
			}
		}
		if err := f.Processes.Start(ctx, service); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for done := 0.0; done < float64(f.size); {
		var err error
		// A release that is in order is looked at again after its interval.
		done, err = f.reconciles(ctx, cluster.HelmController, "helmrelease", "requeue_after")
		if err = cmp.Or(err, pause(ctx, time.Second)); err != nil {
			return fmt.Errorf("waiting for the restarted helm-controller: %w", err)
		}
	}
	return process.Await(ctx, "Flux to come to rest", func(ctx context.Context) error {
		var releases helmv2.HelmReleaseList
		path := "/apis/" + helmv2.GroupVersion.String() + "/helmreleases"
		if err := f.admin.decode(ctx, request{method: http.MethodGet, path: path}, &releases); err != nil {
			return err
		}
		for i := range releases.Items {
			if conditions := releases.Items[i].Status.Conditions; meta.IsStatusConditionTrue(conditions, appsv1alpha1.ConditionReconciling) {
				return errors.Join(pause(ctx, time.Second), fmt.Errorf("it is at work on %s", releases.Items[i].Name))
			}
		}
		return f.awaitIdle(ctx)
	})
}
