package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

const listRounds = 5

// lists times the plugin's lists of the instances that need attention, when every instance is on each.
func (b *bench) lists(ctx context.Context) error {
	size := b.sized(fullFleet/100) * 100
	say("Storing %d instances that are unhealthy, unprotected and outdated", size)
	// The controller would put each status right.
	s, err := newSite(ctx, append(fluxPrograms, cluster.Controller)...)
	if err != nil {
		return err
	}
	defer s.close()
	all := population{ours, size / instancesPerNamespace}
	if err := s.addNamespaces(ctx, all.namespaces, ours); err != nil {
		return err
	}
	err = s.each(ctx, 0, size, func(ctx context.Context, user caller, i int) error {
		return user.send(ctx, all.create(i), patchingStatus(all.path(i), all.troubled(i)))
	})
	if err != nil {
		return err
	}
	for _, filter := range []string{"Unhealthy", "Unprotected", "Outdated"} {
		var times sample
		for range listRounds {
			start := time.Now()
			out, _, err := s.KubectlCommand("vworkspace", "list", "-A", "--"+strings.ToLower(filter)).Output(ctx)
			if err != nil {
				return err
			}
			times.latencies = append(times.latencies, time.Since(start))
			if rows := strings.Count(out, "\n") - 1; rows != size {
				return fmt.Errorf("the list of %s instances has %d rows, not %d", strings.ToLower(filter), rows, size)
			}
		}
		b.report.set("list"+filter+"Seconds", times.percentile(50).Seconds())
		b.report.set("slowestListSeconds", max(times.percentile(100).Seconds(), b.report.figures["slowestListSeconds"]))
	}
	return nil
}

// troubled returns the status of an instance that is on all three lists.
func (p population) troubled(i int) appsv1alpha1.ApplicationInstanceStatus {
	status := p.status(i, 0)
	status.Health, status.AvailableVersion = appsv1alpha1.HealthDown, "6.7.0"
	status.LastRestorePoint = &appsv1alpha1.LastRestorePoint{Name: "nightly-" + p.key(i).Name, TakenAt: epoch}
	status.Conditions = append(status.Conditions, metav1.Condition{
		Type: appsv1alpha1.ConditionProtected, Status: metav1.ConditionFalse, Reason: "RestorePointTooOld", ObservedGeneration: 1,
		Message: "The newest restorable point is older than the recovery point objective of 26h.", LastTransitionTime: epoch,
	})
	return status
}
