// Package tree lays out the objects behind an instance, from the server's report or by reading
// them as the user. What the user may not read becomes a note, never an error.
package tree

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxPods is how many of a workload's troubled Pods are shown.
const maxPods = 3

const waitingForFlux = "Waiting for Flux"

// Reader reads as the user.
type Reader struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
}

// Read returns the chart's source, with the release and its workloads under it.
func (r Reader) Read(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) []view.Node {
	if instance.Spec.Chart == nil || instance.Spec.Release == nil {
		return nil
	}
	name := instance.Spec.Release.Name
	sources := schema.GroupVersion{Group: "source.toolkit.fluxcd.io", Version: "v1"}
	kind, resource := sourceKind(instance)
	source := view.Node{Name: kind + "/" + name + "-source", State: r.flux(ctx, instance, sources.WithResource(resource), name+"-source")}
	releases := schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}
	source.Children = []view.Node{{Name: "HelmRelease/" + name, State: r.flux(ctx, instance, releases, name), Children: r.workloads(ctx, instance.Namespace, name)}}
	return []view.Node{source}
}

func sourceKind(instance *appsv1alpha1.ApplicationInstance) (kind, resource string) {
	if flux.SourceType(instance) == appsv1alpha1.ChartSourceHelm {
		return "HelmRepository", "helmrepositories"
	}
	return "OCIRepository", "ocirepositories"
}

// Why says in a few words why something couldn't be read.
func Why(err error, what string) string {
	if apierrors.IsForbidden(err) {
		return "you may not read " + what
	}
	return err.Error()
}

func unknown(err error, what string) view.State {
	return view.State{Style: terminal.Faint, Word: "Unknown", Message: Why(err, what)}
}

// flux leaves out Flux's messages, which can quote secret values. The instance has them without.
func (r Reader) flux(ctx context.Context, instance *appsv1alpha1.ApplicationInstance, resource schema.GroupVersionResource, name string) view.State {
	object, err := r.Dynamic.Resource(resource).Namespace(instance.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return view.State{Style: terminal.Faint, Word: "Not created"}
	} else if err != nil {
		return unknown(err, resource.Resource)
	}
	var read struct {
		Spec struct {
			Suspend bool `json:"suspend"`
		} `json:"spec"`
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &read); err != nil {
		return unknown(err, resource.Resource)
	}
	if object.GetLabels()[appsv1alpha1.InstanceLabel] != instance.Name {
		return view.State{Style: terminal.Bad, Word: "Not this instance's"}
	}
	return fluxState(read.Spec.Suspend, read.Status.Conditions)
}

func fluxState(suspended bool, conditions []metav1.Condition) view.State {
	switch ready := meta.FindStatusCondition(conditions, "Ready"); {
	case suspended:
		return view.State{Style: terminal.Warn, Word: "Suspended"}
	case ready == nil:
		return view.State{Style: terminal.Busy, Word: waitingForFlux}
	case ready.Status == metav1.ConditionTrue:
		return view.State{Style: terminal.Good, Word: "Ready"}
	case ready.Status == metav1.ConditionFalse:
		return view.State{Style: terminal.Bad, Word: "Not ready", Reason: ready.Reason}
	default:
		return view.State{Style: terminal.Busy, Word: "Progressing"}
	}
}

func (r Reader) workloads(ctx context.Context, namespace, release string) []view.Node {
	options := metav1.ListOptions{LabelSelector: labels.Set{"helm.toolkit.fluxcd.io/name": release, "helm.toolkit.fluxcd.io/namespace": namespace}.String()}
	var nodes []view.Node
	add := func(name string, ready, wanted int32, selector *metav1.LabelSelector) {
		node := view.Node{Name: name, State: view.State{Style: terminal.Good, Word: fmt.Sprintf("%d/%d ready", ready, wanted)}}
		if node.Children = r.troubledPods(ctx, namespace, selector); ready < wanted || len(node.Children) > 0 {
			node.State.Style = terminal.Warn
		}
		nodes = append(nodes, node)
	}
	var unread []string
	var firstErr error
	failed := func(resource string, err error) bool {
		if err != nil {
			unread, firstErr = append(unread, resource), cmp.Or(firstErr, err)
		}
		return err != nil
	}

	apps := r.Kube.AppsV1()
	if list, err := apps.Deployments(namespace).List(ctx, options); !failed("deployments", err) {
		for _, item := range list.Items {
			add("Deployment/"+item.Name, item.Status.ReadyReplicas, ptr.Deref(item.Spec.Replicas, 1), item.Spec.Selector)
			nodes[len(nodes)-1].State.Message = replicaFailure(&item)
		}
	}
	if list, err := apps.StatefulSets(namespace).List(ctx, options); !failed("statefulsets", err) {
		for _, item := range list.Items {
			add("StatefulSet/"+item.Name, item.Status.ReadyReplicas, ptr.Deref(item.Spec.Replicas, 1), item.Spec.Selector)
		}
	}
	if list, err := apps.DaemonSets(namespace).List(ctx, options); !failed("daemonsets", err) {
		for _, item := range list.Items {
			add("DaemonSet/"+item.Name, item.Status.NumberReady, item.Status.DesiredNumberScheduled, item.Spec.Selector)
		}
	}
	if firstErr != nil {
		nodes = append(nodes, view.Node{Name: "Workloads", State: unknown(firstErr, strings.Join(unread, ", "))})
	}
	return nodes
}

// replicaFailure says why Pods can't be created, such as a quota.
func replicaFailure(deployment *appsv1.Deployment) string {
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return condition.Message
		}
	}
	return ""
}

func (r Reader) troubledPods(ctx context.Context, namespace string, selector *metav1.LabelSelector) []view.Node {
	list, err := r.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	if err != nil {
		return nil // The workload's own count stands without them.
	}
	var nodes []view.Node
	for i := 0; i < len(list.Items) && len(nodes) < maxPods; i++ {
		if state, troubled := podTrouble(&list.Items[i]); troubled {
			nodes = append(nodes, view.Node{Name: "Pod/" + list.Items[i].Name, State: state})
		}
	}
	return nodes
}

func podTrouble(pod *corev1.Pod) (view.State, bool) {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return view.State{}, false
	}
	for _, container := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			return view.State{Style: terminal.Bad, Word: waiting.Reason, Message: waiting.Message}, true
		}
	}
	state := view.State{Style: terminal.Busy, Word: string(pod.Status.Phase)}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return view.State{}, false
		}
		if condition.Status == corev1.ConditionFalse && state.Message == "" {
			state.Message = condition.Message
		}
	}
	return state, true
}
