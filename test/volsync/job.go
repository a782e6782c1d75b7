package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const day = 24 * time.Hour

func (s *syncer) newJob(ctx context.Context, r *replication, data, cache *corev1.PersistentVolumeClaim) (*batchv1.Job, error) {
	options := r.Spec.Restic
	var namespace corev1.Namespace
	if err := s.client.Get(ctx, client.ObjectKey{Name: r.Namespace}, &namespace); err != nil {
		return nil, err
	}
	isPrivileged := strings.EqualFold(namespace.Annotations["volsync.backube/privileged-movers"], "true")
	pod := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: r.moverName(),
		SecurityContext: options.MoverSecurityContext, Affinity: options.MoverAffinity,
		Containers: []corev1.Container{s.container(r, isPrivileged)},
		Volumes:    []corev1.Volume{claimVolume("data", data), claimVolume("cache", cache)},
	}
	if options.CopyMethod == "Direct" && !slices.Contains(data.Status.AccessModes, corev1.ReadWriteMany) {
		if err := s.joinUser(ctx, &pod, data); err != nil {
			return nil, err
		}
	}
	name := r.moverName()
	if len(name) > validation.DNS1123LabelMaxLength {
		name = fmt.Sprintf("%s%08x", strings.TrimSuffix(name, r.Name), crc32.ChecksumIEEE([]byte(r.Name)))
	}
	job := &batchv1.Job{ObjectMeta: r.child(name, true), Spec: batchv1.JobSpec{
		BackoffLimit: new(int32(8)),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(labels.Set{createdByLabel: "volsync"}, options.MoverPodLabels)},
			Spec:       pod,
		},
	}}
	if r.Spec.Paused {
		job.Spec.Parallelism = new(int32(0))
	}
	return job, nil
}

func claimVolume(name string, claim *corev1.PersistentVolumeClaim) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
	}}
}

// container has no capabilities, even as root. A privileged one has three, and is root whatever its Pod says.
func (s *syncer) container(r *replication, isPrivileged bool) corev1.Container {
	options := r.Spec.Restic
	container := corev1.Container{
		Name: "restic", Image: s.image, Args: r.actions(s.clock.Now()), Resources: options.MoverResources,
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}, {Name: "cache", MountPath: "/cache"}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	for _, key := range []string{"RESTIC_REPOSITORY", "RESTIC_PASSWORD"} {
		container.Env = append(container.Env, corev1.EnvVar{Name: key, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: options.Repository}, Key: key},
		}})
	}
	if isPrivileged {
		container.SecurityContext.RunAsUser = new(int64(0))
		container.SecurityContext.Capabilities.Add = []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER"}
	}
	return container
}

// actions returns the mover's arguments. A source prunes only once it is older than its interval.
func (r *replication) actions(now time.Time) []string {
	options := r.Spec.Restic
	if r.Kind == destinationKind {
		return []string{"--as-of=" + options.RestoreAsOf, fmt.Sprint("--previous=", options.Previous), "restore"}
	}
	var args []string
	for rule, value := range options.Retain {
		args = append(args, "--keep-"+rule+"="+value.String())
	}
	args = append(args, "backup")
	if now.Sub(r.CreationTimestamp.Time) > time.Duration(ptr.Deref(options.PruneIntervalDays, 7))*day {
		args = append(args, "prune")
	}
	return args
}

// joinUser sends a mover to the node on which another Pod has the claim.
func (s *syncer) joinUser(ctx context.Context, mover *corev1.PodSpec, claim *corev1.PersistentVolumeClaim) error {
	var pods corev1.PodList
	if err := s.client.List(ctx, &pods, client.InNamespace(claim.Namespace)); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		hasClaim := slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
		})
		if hasClaim && pod.Status.Phase == corev1.PodRunning && pod.Labels[createdByLabel] != "volsync" {
			mover.NodeSelector, mover.Tolerations = map[string]string{corev1.LabelHostname: pod.Spec.NodeName}, pod.Spec.Tolerations
		}
	}
	return nil
}
