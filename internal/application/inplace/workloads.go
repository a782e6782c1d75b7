package inplace

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// workload is one to stop. None is ever deleted.
type workload struct {
	standstill.Workload
	// Was is set by a former restore, which didn't note the setting on the workload itself.
	Was workloads.Setting `json:"was,omitzero"`
}

// eachWorkload reads the noted workloads, and visits those that still exist.
func (r *restore) eachWorkload(ctx context.Context, visit func(*workload, client.Object) error) error {
	for i := range r.Workloads {
		w := &r.Workloads[i]
		object, err := w.Read(ctx, r.run.Client, r.run.Operation.Namespace)
		if object != nil {
			err = visit(w, object)
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", w, err)
		}
	}
	return nil
}

// vacate stops the application. It returns a Result while something must end before its claims can go.
func (r *restore) vacate(ctx context.Context) (*engines.Result, error) {
	awaited := sets.New[string]()
	if err := r.eachWorkload(ctx, func(w *workload, object client.Object) error {
		if !standstill.StateOf(object).IsStopped() {
			awaited.Insert(w.String())
		}
		return r.edit(ctx, object, func() { workloads.Stop(object) })
	}); err != nil {
		return nil, err
	}
	// Even a Pod that has ended keeps its claim from being deleted.
	deleted, err := r.deletePods(ctx, func(pod *corev1.Pod) bool { return claims.Ended(*pod) && r.mounts(pod) || r.isOfFormerEngine(pod) })
	if err != nil {
		return nil, err
	}
	awaited.Insert(deleted...)
	for _, pod := range r.namespace.Pods {
		if !claims.Ended(pod) && r.runs(&pod) || r.mounts(&pod) && pod.Spec.NodeName != "" {
			awaited.Insert("Pod " + pod.Name)
		}
	}
	if awaited.Len() == 0 {
		return nil, nil
	}
	return new(steps.Wait("waiting for %s to end", claims.Join(sets.List(awaited)))), nil
}

// startWorkloads starts those that are stopped, unless they are to stay so, and names
// those that have yet to come up. One that was broken before need only have a Pod.
func (r *restore) startWorkloads(ctx context.Context) (awaited []string, err error) {
	err = r.eachWorkload(ctx, func(w *workload, object client.Object) error {
		if err := r.edit(ctx, object, func() {
			if w.Was.Replicas > 0 && workloads.SettingOf(object).Replicas == 0 {
				w.Was.ApplyTo(object)
			}
			if !r.StaysStopped {
				workloads.Start(object)
			}
		}); err != nil {
			return err
		}
		if !standstill.StateOf(object).IsBack(w.Ready) {
			awaited = append(awaited, r.describe(ctx, w, object))
		}
		return nil
	})
	return awaited, err
}

// findWorkloads names the workloads whose state meets a test.
func (r *restore) findWorkloads(ctx context.Context, test func(standstill.State) bool) (found []string, err error) {
	err = r.eachWorkload(ctx, func(w *workload, object client.Object) error {
		if test(standstill.StateOf(object)) {
			found = append(found, r.describe(ctx, w, object))
		}
		return nil
	})
	return found, err
}

// describe names a workload, with the cause if its Pods are in trouble. The requester may have no right to the release's Secrets.
func (r *restore) describe(ctx context.Context, w *workload, object client.Object) string {
	examiner, observed := workloads.Examiner{Now: r.run.Clock.Now(), Withhold: true}, workloads.Of(object)
	if pod, trouble := examiner.Worst(r.namespace.Pods, observed.Runs); pod != nil && trouble.Certainty > workloads.Vague {
		return fmt.Sprintf("%s (Pod %s %s)", w, pod.Name, trouble.State)
	}
	if refused := examiner.Refusal(ctx, r.run.Client, observed); refused != "" {
		return fmt.Sprintf("%s (its Pods can't be created: %s)", w, refused)
	}
	return w.String()
}
