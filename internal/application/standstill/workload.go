package standstill

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Workload is one to stop. It is part of checkpoints, so its JSON must stay as it is.
type Workload struct {
	Kind string    `json:"kind"`
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	// Ready says that it worked before the stop, and so is waited for after it.
	Ready bool `json:"ready,omitempty"`
}

// String returns the kind and the name.
func (w Workload) String() string {
	return w.Kind + " " + w.Name
}

// Runs reports whether a Pod is the workload's. A selector could match another release's Pods.
func (w Workload) Runs(pod *corev1.Pod) bool {
	return workloads.Workload{Kind: w.Kind, Name: w.Name, UID: w.UID}.Runs(pod)
}

// Read returns nil for a workload that is gone, or has been replaced.
func (w Workload) Read(ctx context.Context, reader client.Reader, namespace string) (client.Object, error) {
	object := map[string]client.Object{
		workloads.KindDeployment: &appsv1.Deployment{}, workloads.KindStatefulSet: &appsv1.StatefulSet{},
		workloads.KindDaemonSet: &appsv1.DaemonSet{}, workloads.KindCronJob: &batchv1.CronJob{},
	}[w.Kind]
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: w.Name}, object); err != nil || object.GetUID() != w.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// State is a workload as it is now.
type State struct {
	workloads.Setting
	// isObserved says that its controller has acted on this setting.
	isObserved            bool
	wanted, pods, readies int32
}

// StateOf describes what Workload.Read returns.
func StateOf(object client.Object) State {
	s := State{Setting: workloads.SettingOf(object)}
	var observed int64
	switch o := object.(type) {
	case *appsv1.Deployment:
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, s.Replicas, o.Status.Replicas, o.Status.ReadyReplicas
	case *appsv1.StatefulSet:
		observed, s.wanted, s.pods, s.readies = o.Status.ObservedGeneration, s.Replicas, o.Status.Replicas, o.Status.ReadyReplicas
	case *appsv1.DaemonSet:
		observed, s.wanted = o.Status.ObservedGeneration, o.Status.DesiredNumberScheduled
		s.pods, s.readies = o.Status.CurrentNumberScheduled, o.Status.NumberReady
	case *batchv1.CronJob:
		observed = o.Generation
	}
	s.isObserved = observed >= object.GetGeneration()
	return s
}

// IsReady reports whether all the Pods that it asks for are ready.
func (s State) IsReady() bool {
	return s.isObserved && s.readies >= s.wanted
}

// IsStopped reports whether it asks for no Pod, and counts none. One that is ending isn't counted.
func (s State) IsStopped() bool {
	return s.Replicas == 0 && s.isObserved && s.pods == 0
}

// LacksPods reports whether it has fewer Pods than it asks for, ready or not.
func (s State) LacksPods() bool {
	return s.pods < s.wanted
}

// IsBack reports whether a workload that was started again has come up. One that was broken before need only have a Pod.
func (s State) IsBack(wasReady bool) bool {
	return s.isObserved && (s.wanted == 0 || s.pods > 0) && (!wasReady || s.IsReady())
}

// IsAnothers reports whether an object is marked as another instance's, whatever else it says.
func IsAnothers(object *metav1.ObjectMeta, instance *appsv1alpha1.ApplicationInstance) bool {
	release, name := object.Labels[claims.ReleaseNameLabel], object.Labels[appsv1alpha1.InstanceLabel]
	if own := instance.Spec.Release; release != "" && own != nil {
		return release != own.Name || object.Labels[claims.ReleaseNamespaceLabel] != instance.Namespace
	}
	return name != "" && name != instance.Name
}

// Stoppable returns the workloads of an instance that can be stopped. It leaves out a bare
// Pod, which nothing would start again, and an operator's workload, which something would.
func Stoppable(namespace *claims.Namespace, instance *appsv1alpha1.ApplicationInstance) []Workload {
	var stoppable []Workload
	for _, w := range namespace.Application(instance).Workloads {
		if w.Kind != "Pod" && metav1.GetControllerOf(&w.ObjectMeta) == nil && !IsAnothers(&w.ObjectMeta, instance) {
			stoppable = append(stoppable, Workload{Kind: w.Kind, Name: w.Name, UID: w.UID})
		}
	}
	return stoppable
}
