package workloads

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Reference is a ServiceAccount, Secret or ConfigMap that a Pod uses.
type Reference struct {
	Kind, Name string
	// IsOptional says that the Pod can start without it.
	IsOptional bool
}

// ReferencesOf lists what a Pod refers to, an object as often as it is named.
func ReferencesOf(pod corev1.PodSpec) []Reference {
	var all []Reference
	need := func(kind, name string, optional *bool) {
		if name != "" {
			all = append(all, Reference{Kind: kind, Name: name, IsOptional: ptr.Deref(optional, false)})
		}
	}
	need("ServiceAccount", pod.ServiceAccountName, nil)
	for _, secret := range pod.ImagePullSecrets {
		need("Secret", secret.Name, new(true))
	}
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
