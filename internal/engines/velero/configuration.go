package velero

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// configuration names a Secret or a ConfigMap.
type configuration struct {
	kind, name string
}

// configurationOf lists what Pods mount, read into their environment or pull images with, each once.
func configurationOf(pods []corev1.PodSpec) []configuration {
	var found configurations
	for _, pod := range pods {
		for _, secret := range pod.ImagePullSecrets {
			found.addSecret(secret.Name)
		}
		for _, volume := range pod.Volumes {
			found.addVolume(volume)
		}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			found.addEnvironment(container)
		}
	}
	return found
}

type configurations []configuration

func (c *configurations) add(kind, name string) {
	if one := (configuration{kind, name}); name != "" && !slices.Contains(*c, one) {
		*c = append(*c, one)
	}
}

func (c *configurations) addSecret(name string) { c.add("Secret", name) }

func (c *configurations) addConfigMap(name string) {
	// Kubernetes keeps this one in every namespace.
	if name != "kube-root-ca.crt" {
		c.add("ConfigMap", name)
	}
}

func (c *configurations) addVolume(volume corev1.Volume) {
	switch {
	case volume.Secret != nil:
		c.addSecret(volume.Secret.SecretName)
	case volume.ConfigMap != nil:
		c.addConfigMap(volume.ConfigMap.Name)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				c.addSecret(source.Secret.Name)
			} else if source.ConfigMap != nil {
				c.addConfigMap(source.ConfigMap.Name)
			}
		}
	}
}

func (c *configurations) addEnvironment(container corev1.Container) {
	for _, source := range container.EnvFrom {
		if source.SecretRef != nil {
			c.addSecret(source.SecretRef.Name)
		} else if source.ConfigMapRef != nil {
			c.addConfigMap(source.ConfigMapRef.Name)
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			c.addSecret(from.SecretKeyRef.Name)
		case from.ConfigMapKeyRef != nil:
			c.addConfigMap(from.ConfigMapKeyRef.Name)
		}
	}
}
