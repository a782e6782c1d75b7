package inplace

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
)

const (
	kindDeployment  = "Deployment"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
	kindCronJob     = "CronJob"

	// noNodeLabel stops a DaemonSet, as a node selector that no node meets.
	noNodeLabel = "ops.vworkspace.io/stopped-for-restore"
)

// workload is one to stop, and how it was. None is ever deleted.
type workload struct {
	Kind string    `json:"kind"`
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	Was  setting   `json:"was"`
	// Ready says that it worked on the old data, and so must on the new.
	Ready bool `json:"ready,omitempty"`
}

func (w workload) String() string {
	return w.Kind + " " + w.Name
}

// setting is what a restore changes in a workload. The zero value means stopped.
type setting struct {
	// Replicas is 1 for a DaemonSet, and for a CronJob that isn't suspended.
	Replicas int32 `json:"replicas,omitempty"`
	// DeletesClaims is a StatefulSet's whenScaled: Delete, under which stopping it would delete its claims.
	DeletesClaims bool `json:"deletesClaims,omitempty"`
}

// workloadState is a workload as it is now.
type workloadState struct {
	setting
	// observed says that its controller has acted on this setting.
	observed              bool
	wanted, pods, readies int32
}

func (s workloadState) ready() bool {
	return s.observed && s.readies >= s.wanted
}

func workloadStateOf(object client.Object) workloadState {
	var s workloadState
	var observed int64
	switch o := object.(type) {
	case *appsv1.Deployment:
		s.Replicas = ptr.Deref(o.Spec.Replicas, 1)
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, s.Replicas, o.Status.Replicas, o.Status.ReadyReplicas
	case *appsv1.StatefulSet:
		policy := o.Spec.PersistentVolumeClaimRetentionPolicy
		s.Replicas, s.DeletesClaims = ptr.Deref(o.Spec.Replicas, 1), policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, s.Replicas, o.Status.Replicas, o.Status.ReadyReplicas
	case *appsv1.DaemonSet:
		if o.Spec.Template.Spec.NodeSelector[noNodeLabel] == "" {
			s.Replicas = 1
		}
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, o.Status.DesiredNumberScheduled, o.Status.CurrentNumberScheduled, o.Status.NumberReady
	case *batchv1.CronJob:
		if !ptr.Deref(o.Spec.Suspend, false) {
			s.Replicas = 1
		}
		observed = o.Generation
	}
	s.observed = observed >= object.GetGeneration()
	return s
}

func (s setting) applyTo(object client.Object) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		o.Spec.Replicas = &s.Replicas
	case *appsv1.StatefulSet:
		o.Spec.Replicas = &s.Replicas
		if policy := o.Spec.PersistentVolumeClaimRetentionPolicy; policy != nil {
			policy.WhenScaled = appsv1.RetainPersistentVolumeClaimRetentionPolicyType
			if s.DeletesClaims {
				policy.WhenScaled = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
			}
		}
	case *appsv1.DaemonSet:
		pod := &o.Spec.Template.Spec
		delete(pod.NodeSelector, noNodeLabel)
		if s.Replicas == 0 {
			if pod.NodeSelector == nil {
				pod.NodeSelector = map[string]string{}
			}
			pod.NodeSelector[noNodeLabel] = "true"
		}
	case *batchv1.CronJob:
		o.Spec.Suspend = new(s.Replicas == 0)
	}
}

// eachWorkload reads the noted workloads, and visits those that still exist.
func (m *machine) eachWorkload(ctx context.Context, visit func(*workload, client.Object) error) error {
	for i := range m.Workloads {
		w := &m.Workloads[i]
		object := map[string]client.Object{
			kindDeployment: &appsv1.Deployment{}, kindStatefulSet: &appsv1.StatefulSet{}, kindDaemonSet: &appsv1.DaemonSet{}, kindCronJob: &batchv1.CronJob{},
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
		if s := workloadStateOf(object); s.setting != (setting{}) || !s.observed || s.pods > 0 {
			awaited = append(awaited, w.String())
		}
		return m.edit(ctx, object, func() { setting{}.applyTo(object) })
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
			if err := m.edit(ctx, object, func() { w.Was.applyTo(object) }); err != nil {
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
