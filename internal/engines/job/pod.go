package job

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// nonRootID is the user and group of the command, unless the platform assigns them. Without it, most images would be refused as root.
const nonRootID int64 = 65532

// podSpec builds the Pod from the parameters alone, so nothing else can get into it.
func podSpec(p parameters, users podrun.UserRange) corev1.PodSpec {
	container := corev1.Container{
		Name:      "command",
		Image:     p.Image,
		Command:   literals(p.Command),
		Args:      literals(p.Args),
		EnvFrom:   p.EnvFrom,
		Resources: p.Resources,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	for _, variable := range p.Env {
		variable.Value = literal(variable.Value)
		container.Env = append(container.Env, variable)
	}
	pod := corev1.PodSpec{
		ServiceAccountName: cmp.Or(p.ServiceAccountName, opsv1alpha1.RunnerServiceAccount),
		EnableServiceLinks: new(false),
		SecurityContext:    securityContext(users),
	}
	if pod.ServiceAccountName == opsv1alpha1.RunnerServiceAccount {
		pod.AutomountServiceAccountToken = new(false)
	}
	// The kubelet hangs on a Pod that has one claim as two volumes.
	volumeOfClaim := map[string]string{}
	for i, mount := range p.Mounts {
		name, known := volumeOfClaim[mount.PVC]
		if !known || mount.PVC == "" {
			name = fmt.Sprintf("mount-%d", i)
			volumeOfClaim[mount.PVC] = name
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: mount.source()})
		}
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mount.Path, ReadOnly: mount.ReadOnly || mount.PVC == ""})
	}
	pod.Containers = []corev1.Container{container}
	return pod
}

func securityContext(users podrun.UserRange) *corev1.PodSecurityContext {
	security := &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		RunAsUser:      new(nonRootID),
		RunAsGroup:     new(nonRootID),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if users.IsAssigned() {
		// This is the identity that OpenShift gives the application's Pods, and that images made for it expect.
		security.RunAsUser, security.RunAsGroup = new(users.First), nil
		// It also adds an fsGroup, with which the kubelet would otherwise change the mode of every file.
		security.FSGroupChangePolicy = new(corev1.FSGroupChangeOnRootMismatch)
	}
	return security
}

func (m mount) source() corev1.VolumeSource {
	switch {
	case m.Secret != "":
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: m.Secret}}
	case m.ConfigMap != "":
		return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: m.ConfigMap}}}
	default:
		return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: m.PVC}}
	}
}

// literal escapes text against the kubelet, which turns $$ into $ and $(NAME) into a
// variable's value. That value could come from a Secret which a template fixed.
func literal(text string) string {
	var escaped strings.Builder
	for i := range len(text) {
		escaped.WriteByte(text[i])
		if strings.HasPrefix(text[i:], "$$") || strings.HasPrefix(text[i:], "$(") {
			escaped.WriteByte('$')
		}
	}
	return escaped.String()
}

func literals(texts []string) []string {
	var escaped []string
	for _, text := range texts {
		escaped = append(escaped, literal(text))
	}
	return escaped
}
