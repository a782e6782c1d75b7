// Package workloads reads how a release's Deployments, StatefulSets and DaemonSets are doing,
// says why one lacks Pods, and stops and starts them.
package workloads

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

// The kinds that run an application's Pods.
const (
	KindDeployment  = "Deployment"
	KindStatefulSet = "StatefulSet"
	KindDaemonSet   = "DaemonSet"
	KindCronJob     = "CronJob"
	KindJob         = "Job"
)

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	Kind, Namespace, Name string
	UID                   types.UID
	Wanted, Available     int32
	// RollingOut tells that its controller is replacing Pods, or has yet to see its spec.
	RollingOut bool
	// Stopped tells that Stop has taken its replicas away.
	Stopped bool

	selector *metav1.LabelSelector
	// refusal is a Deployment's word on why it can't create Pods. The other kinds say that in Events.
	refusal string
}

// String returns the kind and the name.
func (w Workload) String() string {
	return w.Kind + " " + w.Name
}

// LacksReplicas reports whether fewer Pods are available than are wanted.
func (w Workload) LacksReplicas() bool {
	return w.Available < w.Wanted
}

// Incomplete reports whether the workload has yet to run all of its replicas on its present spec.
func (w Workload) Incomplete() bool {
	return w.LacksReplicas() || w.RollingOut || w.Stopped
}

// Runs reports whether a Pod is the workload's. Its selector could match another release's Pods too.
func (w Workload) Runs(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner != nil && w.Kind == KindDeployment {
		return owner.Kind == "ReplicaSet" && owner.Name == w.Name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	}
	return owner != nil && owner.UID == w.UID
}

// Of describes a Deployment, StatefulSet or DaemonSet, which may have passed through Trim.
func Of(object client.Object) Workload {
	w := Workload{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), Stopped: WasStopped(object)}
	var observed int64
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.Kind, w.selector, observed = KindDeployment, o.Spec.Selector, o.Status.ObservedGeneration
		w.Wanted, w.Available = ptr.Deref(o.Spec.Replicas, 1), o.Status.AvailableReplicas
		w.RollingOut = !o.Spec.Paused && o.Status.UpdatedReplicas < max(w.Wanted, o.Status.Replicas)
		for _, condition := range o.Status.Conditions {
			if condition.Type == appsv1.DeploymentProgressing && condition.Status == corev1.ConditionFalse {
				w.RollingOut = false
			}
			if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
				w.refusal = condition.Message
			}
		}
	case *appsv1.StatefulSet:
		w.Kind, w.selector, observed = KindStatefulSet, o.Spec.Selector, o.Status.ObservedGeneration
		w.Wanted, w.Available = ptr.Deref(o.Spec.Replicas, 1), o.Status.AvailableReplicas
		rolls := o.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
		w.RollingOut = rolls && o.Status.UpdatedReplicas < w.Wanted-partition(o)
	case *appsv1.DaemonSet:
		w.Kind, w.selector, observed = KindDaemonSet, o.Spec.Selector, o.Status.ObservedGeneration
		w.Wanted, w.Available = o.Status.DesiredNumberScheduled, o.Status.NumberAvailable
		rolls := o.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
		w.RollingOut = rolls && o.Status.UpdatedNumberScheduled < w.Wanted
	}
	w.RollingOut = w.RollingOut || observed < object.GetGeneration()
	return w
}

// partition returns how many of a StatefulSet's first Pods a roll-out leaves as they are.
func partition(set *appsv1.StatefulSet) int32 {
	if set.Spec.UpdateStrategy.RollingUpdate == nil {
		return 0
	}
	return ptr.Deref(set.Spec.UpdateStrategy.RollingUpdate.Partition, 0)
}

// Read returns the workloads that a release has in its own namespace, in order of kind and name.
func Read(ctx context.Context, reader client.Reader, namespace, release string) ([]Workload, error) {
	ofRelease := client.MatchingLabels{flux.OriginNameLabel: release, flux.OriginNamespaceLabel: namespace}
	var found []Workload
	for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}} {
		if err := reader.List(ctx, list, client.InNamespace(namespace), ofRelease); err != nil {
			return nil, fmt.Errorf("listing workloads: %w", err)
		}
		for _, object := range Items(list) {
			found = append(found, Of(object))
		}
	}
	Sort(found)
	return found, nil
}

// Sort orders workloads by kind and name.
func Sort(workloads []Workload) {
	slices.SortFunc(workloads, func(a, b Workload) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
}

// Items returns the objects of a typed list.
func Items(list client.ObjectList) []client.Object {
	var objects []client.Object
	// It fails only for what is no list.
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		if object, ok := item.(client.Object); ok {
			objects = append(objects, object)
		}
		return nil
	})
	return objects
}
