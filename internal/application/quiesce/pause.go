package quiesce

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	fieldOwner = client.FieldOwner("vworkspace-backup")
	retryDelay = 2 * time.Second
)

// stopOrder lets an application finish its work while its database, most often a StatefulSet, still answers.
var stopOrder = [][]string{{workloads.KindDeployment, workloads.KindDaemonSet}, {workloads.KindStatefulSet}}

// pause brings the application to rest. No error may outlast the time that the pause is allowed.
func (b *backup) pause(ctx context.Context) (engines.Result, error) {
	result := steps.Done("nothing is paused")
	var err error
	switch b.Consistency {
	case opsv1alpha1.ConsistencyHooks:
		result, err = b.runHooks(ctx)
	case opsv1alpha1.ConsistencyStopped:
		result, err = b.stopApplication(ctx)
		result.WakeOn = b.release().Watches()
	case opsv1alpha1.ConsistencyCrash:
	}
	if refusal.Final(err) {
		return fail(claims.ReasonObjectRefused, "the cluster refused a step: %v", err), nil
	}
	if err != nil {
		result = b.retry(err)
	}
	switch left := b.timeLeft(); {
	case result.Outcome == engines.Failed:
	case left <= 0:
		result = fail(reasonTimedOut, "the application was not paused within %s (%s); raise quiesce.timeoutSeconds",
			b.parameters.timeout(), result.Message)
	case result.Outcome == engines.Running:
		result = after(left, result)
	default:
		b.MayHaveStarted = true
	}
	return result, nil
}

func (b *backup) timeLeft() time.Duration {
	return b.parameters.timeout() - b.run.Clock.Since(b.PausedAt)
}

func (b *backup) retry(err error) engines.Result {
	return after(retryDelay, steps.Wait("trying again after an error: %v", err))
}

func (b *backup) runHooks(ctx context.Context) (engines.Result, error) {
	result, err := b.Before.Advance(ctx, b.run)
	if err != nil {
		return result, err
	}
	// Each Pod is noted before its first hook runs.
	if len(b.Restarts) < len(b.Before.Visited) {
		restarts, err := b.readRestarts(ctx)
		if err != nil {
			return engines.Result{}, err
		}
		maps.Copy(restarts, b.Restarts)
		b.Restarts = restarts
	}
	return result, nil
}

// readRestarts counts the restarts in those of the Pods that hooks have visited which still run.
func (b *backup) readRestarts(ctx context.Context) (map[types.UID]int32, error) {
	var pods corev1.PodList
	if err := b.run.Client.List(ctx, &pods, client.InNamespace(b.run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	restarts := map[types.UID]int32{}
	for _, pod := range pods.Items {
		if slices.Contains(b.Before.Visited, pod.UID) && pod.DeletionTimestamp == nil {
			restarts[pod.UID] = 0
			for _, container := range pod.Status.ContainerStatuses {
				restarts[pod.UID] += container.RestartCount
			}
		}
	}
	return restarts, nil
}

func (b *backup) release() standstill.Release {
	return standstill.Release{Run: b.run, Name: b.Release, Owner: fieldOwner}
}

// stopApplication suspends the CronJobs first, so that the rest stays up while their last Jobs are waited for.
func (b *backup) stopApplication(ctx context.Context) (engines.Result, error) {
	if waiting, err := b.release().Hold(ctx); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	if _, err := b.stopWorkloads(ctx, workloads.KindCronJob); err != nil {
		return engines.Result{}, err
	}
	if waiting, err := standstill.AwaitJobs(ctx, b.run, b.hasClaim); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	for _, kinds := range stopOrder {
		if awaited, err := b.stopWorkloads(ctx, kinds...); len(awaited) > 0 || err != nil {
			return steps.Wait("waiting for %s to end", claims.Join(awaited)), err
		}
	}
	if users, err := b.findPods(ctx, b.usesClaim); len(users) > 0 || err != nil {
		return steps.Wait("waiting for %s to end", claims.Join(users)), err
	}
	return steps.Done("the application is stopped"), nil
}

// stopWorkloads stops those of some kinds, and names what has yet to end.
func (b *backup) stopWorkloads(ctx context.Context, kinds ...string) (awaited []string, err error) {
	err = b.eachWorkload(ctx, func(w *standstill.Workload, object client.Object) error {
		if !slices.Contains(kinds, w.Kind) {
			return nil
		}
		if !standstill.StateOf(object).IsStopped() {
			awaited = append(awaited, w.String())
		}
		return edit.Object(ctx, b.run.Client, object, func() { workloads.Stop(object) }, fieldOwner)
	})
	if len(awaited) > 0 || err != nil {
		return awaited, err
	}
	return b.findPods(ctx, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(b.Workloads, func(w standstill.Workload) bool { return slices.Contains(kinds, w.Kind) && w.Runs(pod) })
	})
}

// eachWorkload reads the noted workloads, and visits those that still exist.
func (b *backup) eachWorkload(ctx context.Context, visit func(*standstill.Workload, client.Object) error) error {
	for i := range b.Workloads {
		w := &b.Workloads[i]
		object, err := w.Read(ctx, b.run.Client, b.run.Operation.Namespace)
		if object != nil {
			err = visit(w, object)
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", w, err)
		}
	}
	return nil
}

// findPods names the Pods that meet a test and have not ended.
func (b *backup) findPods(ctx context.Context, test func(*corev1.Pod) bool) (names []string, err error) {
	var pods corev1.PodList
	if err := b.run.Client.List(ctx, &pods, client.InNamespace(b.run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	for _, pod := range pods.Items {
		if !claims.Ended(pod) && test(&pod) {
			names = append(names, "Pod "+pod.Name)
		}
	}
	return names, nil
}

func (b *backup) hasClaim(name string) bool {
	return slices.Contains(b.Claims, name)
}

// usesClaim leaves out the engine's own Pod, which makes a direct copy.
func (b *backup) usesClaim(pod *corev1.Pod) bool {
	return !b.run.Owns(pod) && slices.ContainsFunc(claims.Mounted(pod.Spec), b.hasClaim)
}
