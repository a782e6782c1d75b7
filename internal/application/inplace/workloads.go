package inplace

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
)

// workload is one to stop, and how it was. None is ever deleted.
type workload struct {
	Kind string            `json:"kind"`
	Name string            `json:"name"`
	UID  types.UID         `json:"uid"`
	Was  workloads.Setting `json:"was"`
	// Ready says that it worked on the old data, and so must on the new.
	Ready bool `json:"ready,omitempty"`
}

func (w workload) String() string {
	return w.Kind + " " + w.Name
}

// workloadState is a workload as it is now.
type workloadState struct {
	workloads.Setting
	// observed says that its controller has acted on this setting.
	observed              bool
	wanted, pods, readies int32
}

func (s workloadState) ready() bool {
	return s.observed && s.readies >= s.wanted
}

func workloadStateOf(object client.Object) workloadState {
	s := workloadState{Setting: workloads.SettingOf(object)}
	var observed int64
	switch o := object.(type) {
	case *appsv1.Deployment:
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, s.Replicas, o.Status.Replicas, o.Status.ReadyReplicas
	case *appsv1.StatefulSet:
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, s.Replicas, o.Status.Replicas, o.Status.ReadyReplicas
	case *appsv1.DaemonSet:
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, o.Status.DesiredNumberScheduled, o.Status.CurrentNumberScheduled, o.Status.NumberReady
	case *batchv1.CronJob:
		observed = o.Generation
	}
	s.observed = observed >= object.GetGeneration()
	return s
}

// eachWorkload reads the noted workloads, and visits those that still exist.
func (m *machine) eachWorkload(ctx context.Context, visit func(*workload, client.Object) error) error {
	for i := range m.Workloads {
		w := &m.Workloads[i]
		object := map[string]client.Object{
			workloads.KindDeployment: &appsv1.Deployment{}, workloads.KindStatefulSet: &appsv1.StatefulSet{},
			workloads.KindDaemonSet: &appsv1.DaemonSet{}, workloads.KindCronJob: &batchv1.CronJob{},
		}[w.Kind]
		err := m.run.Client.Get(ctx, client.ObjectKey{Namespace: m.run.Operation.Namespace, Name: w.Name}, object)
		if err == nil && object.GetUID() == w.UID {
			err = visit(w, object)
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", w, err)
		}
	}
	return nil
}

// stopWorkloads stops the application, and names what has yet to end.
func (m *machine) stopWorkloads(ctx context.Context) (awaited []string, err error) {
	err = m.eachWorkload(ctx, func(w *workload, object client.Object) error {
		if s := workloadStateOf(object); s.Setting != (workloads.Setting{}) || !s.observed || s.pods > 0 {
			awaited = append(awaited, w.String())
		}
		return m.edit(ctx, object, func() { workloads.Setting{}.ApplyTo(object) })
	})
	for _, pod := range m.namespace.Pods {
		if !claims.Ended(pod) && m.runs(&pod) {
			awaited = append(awaited, "Pod "+pod.Name)
		}
	}
	return awaited, err
}

// startWorkloads starts those that are stopped, and names those that have yet to come up.
// One that was broken before need only have a Pod.
func (m *machine) startWorkloads(ctx context.Context) (awaited []string, err error) {
	err = m.eachWorkload(ctx, func(w *workload, object client.Object) error {
		// Once it runs, an autoscaler may have a say again.
		if workloadStateOf(object).Replicas == 0 {
			if err := m.edit(ctx, object, func() { w.Was.ApplyTo(object) }); err != nil {
				return err
			}
		}
		if s := workloadStateOf(object); !s.observed || s.wanted > 0 && s.pods == 0 || w.Ready && !s.ready() {
			awaited = append(awaited, w.String())
		}
		return nil
	})
	return awaited, err
}

// findWorkloads names the workloads whose workloadState meets a test.
func (m *machine) findWorkloads(ctx context.Context, test func(workloadState) bool) (found []string, err error) {
	err = m.eachWorkload(ctx, func(w *workload, object client.Object) error {
		if test(workloadStateOf(object)) {
			found = append(found, w.String())
		}
		return nil
	})
	return found, err
}
