// Package hooks runs the commands that a CatalogEntry prescribes around a backup or a restore.
package hooks

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// Find returns the hooks that bind an instance. Most instances have none.
func Find(ctx context.Context, reader client.Reader, instance *appsv1alpha1.ApplicationInstance) (appsv1alpha1.CatalogHooks, error) {
	var list appsv1alpha1.CatalogEntryList
	if err := reader.List(ctx, &list); err != nil {
		return appsv1alpha1.CatalogHooks{}, fmt.Errorf("listing CatalogEntries: %w", err)
	}
	var catalog policy.Instances
	for i := range list.Items {
		catalog.Entries = append(catalog.Entries, &list.Items[i])
	}
	if entry := catalog.HookEntry(instance); entry != nil {
		return *entry.Spec.Hooks, nil
	}
	return appsv1alpha1.CatalogHooks{}, nil
}

// Pods is the Pods that the workloads of a release own, in order of name.
type Pods []corev1.Pod

// ReadPods goes by owner references, since any Pod can carry a release's labels.
func ReadPods(ctx context.Context, reader client.Reader, instance *appsv1alpha1.ApplicationInstance) (Pods, error) {
	namespace, err := claims.Read(ctx, reader, instance.Namespace)
	if err != nil {
		return nil, err
	}
	return PodsIn(ctx, reader, namespace, instance)
}

// PodsIn is ReadPods for a namespace that has been read.
func PodsIn(
	ctx context.Context, reader client.Reader, namespace *claims.Namespace, instance *appsv1alpha1.ApplicationInstance,
) (Pods, error) {
	var replicaSets appsv1.ReplicaSetList
	if err := reader.List(ctx, &replicaSets, client.InNamespace(instance.Namespace)); err != nil {
		return nil, fmt.Errorf("listing ReplicaSets: %w", err)
	}
	owners := sets.New[types.UID]()
	isOwned := func(object metav1.Object) bool {
		owner := metav1.GetControllerOfNoCopy(object)
		return owner != nil && owners.Has(owner.UID)
	}
	for _, workload := range namespace.Installed(instance) {
		owners.Insert(workload.UID)
	}
	for _, set := range replicaSets.Items {
		if isOwned(&set) {
			owners.Insert(set.UID)
		}
	}
	pods := slices.Clone(namespace.Pods)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !isOwned(&pod) || pod.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods, nil
}

// Lacks returns the first of some hooks for which no Pod is ready, or nil.
func (p Pods) Lacks(hooks []appsv1alpha1.Hook) *appsv1alpha1.Hook {
	for _, hook := range hooks {
		if p.first(hook, workloads.IsReady) == nil {
			return &hook
		}
	}
	return nil
}

// first returns a Pod that meets a test, that the hook selects, and in which its container runs.
func (p Pods) first(hook appsv1alpha1.Hook, test func(*corev1.Pod) bool) *corev1.Pod {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(hook.PodSelector, &metav1.LabelSelector{}))
	if err != nil {
		return nil
	}
	for _, pod := range p {
		containers := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
		isRunning := slices.ContainsFunc(containers, func(container corev1.ContainerStatus) bool {
			return container.Name == containerOf(hook, &pod) && container.State.Running != nil
		})
		if isRunning && selector.Matches(labels.Set(pod.Labels)) && test(&pod) {
			return &pod
		}
	}
	return nil
}

func containerOf(hook appsv1alpha1.Hook, pod *corev1.Pod) string {
	return cmp.Or(hook.Container, pod.Annotations[defaultContainerAnnotation], pod.Spec.Containers[0].Name)
}

// DescribeLack says which Pod a hook lacks, in a phrase that follows its name.
func DescribeLack(hook appsv1alpha1.Hook) string {
	lack := "finds no ready Pod of the release"
	if hook.PodSelector != nil {
		lack += " that matches " + metav1.FormatLabelSelector(hook.PodSelector)
	}
	if hook.Container != "" {
		lack += " with a container " + hook.Container
	}
	return lack
}
