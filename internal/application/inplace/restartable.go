package inplace

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// reference is an object without which a Pod doesn't start.
type reference struct {
	kind, name string
}

// checkRestart refuses a running workload that refers to an object which has since been deleted.
// Its Pods would start neither on the restored data nor, afterwards, on the old.
func (r *restore) checkRestart(ctx context.Context) (*engines.Result, error) {
	checked := sets.New[reference]()
	for _, w := range r.namespace.Application(r.run.Target).Workloads {
		ours := workloads.Workload{Kind: w.Kind, Name: w.Name, UID: w.UID}
		isRunning := slices.ContainsFunc(r.namespace.Pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && ours.Runs(&pod) })
		if !isRunning || !r.isStoppable(w) {
			continue
		}
		for _, needed := range referencesOf(w.Pod) {
			if checked.Has(needed) {
				continue
			}
			checked.Insert(needed)
			object := &metav1.PartialObjectMetadata{}
			object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(needed.kind))
			switch err := r.run.Client.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: needed.name}, object); {
			case apierrors.IsNotFound(err):
				return refuse(reasonCannotRestart, "%s needs %s %s, which does not exist, so it could not start again once stopped; create that first",
					w, needed.kind, needed.name), nil
			case apierrors.IsForbidden(err):
				// The server, which previews a restore, may read no Secret.
			case err != nil:
				return nil, fmt.Errorf("looking for %s %s: %w", needed.kind, needed.name, err)
			}
		}
	}
	return nil, nil
}

func referencesOf(pod corev1.PodSpec) []reference {
	var all []reference
	need := func(kind, name string, optional *bool) {
		if name != "" && !ptr.Deref(optional, false) {
			all = append(all, reference{kind, name})
		}
	}
	need("ServiceAccount", pod.ServiceAccountName, nil)
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	for _, volume := range pod.Volumes {
		// The kubelet passes over a volume that no container mounts.
		isMounted := slices.ContainsFunc(containers, func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
		})
		switch {
		case !isMounted:
		case volume.Secret != nil:
			need("Secret", volume.Secret.SecretName, volume.Secret.Optional)
		case volume.ConfigMap != nil:
			need("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Optional)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				secret, configMap := ptr.Deref(source.Secret, corev1.SecretProjection{}), ptr.Deref(source.ConfigMap, corev1.ConfigMapProjection{})
				need("Secret", secret.Name, secret.Optional)
				need("ConfigMap", configMap.Name, configMap.Optional)
			}
		}
	}
	for _, container := range containers {
		for _, source := range container.EnvFrom {
			secret, configMap := ptr.Deref(source.SecretRef, corev1.SecretEnvSource{}), ptr.Deref(source.ConfigMapRef, corev1.ConfigMapEnvSource{})
			need("Secret", secret.Name, secret.Optional)
			need("ConfigMap", configMap.Name, configMap.Optional)
		}
		for _, variable := range container.Env {
			source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			secret, configMap := ptr.Deref(source.SecretKeyRef, corev1.SecretKeySelector{}), ptr.Deref(source.ConfigMapKeyRef, corev1.ConfigMapKeySelector{})
			need("Secret", secret.Name, secret.Optional)
			need("ConfigMap", configMap.Name, configMap.Optional)
		}
	}
	return all
}
