package workloads

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// noNodeLabel stops a DaemonSet, as a node selector that no node meets.
	noNodeLabel = "apps.vworkspace.io/stopped"
	// formerNoNodeLabel is what a restore that an earlier release began has put in its place.
	formerNoNodeLabel = "ops.vworkspace.io/stopped-for-restore"
)

// Setting is what stopping changes in a workload, a CronJob or a Job. The zero value means stopped.
// It is stored in checkpoints and annotations, so its JSON must stay as it is.
type Setting struct {
	// Replicas is 1 for a DaemonSet, a CronJob or a Job that isn't stopped.
	Replicas int32 `json:"replicas,omitempty"`
	// DeletesClaims is a StatefulSet's whenScaled: Delete, under which stopping it would delete its claims.
	DeletesClaims bool `json:"deletesClaims,omitempty"`
}

// SettingOf returns an object's present setting.
func SettingOf(object client.Object) Setting {
	runs := false
	switch o := object.(type) {
	case *appsv1.Deployment:
		return Setting{Replicas: ptr.Deref(o.Spec.Replicas, 1)}
	case *appsv1.StatefulSet:
		policy := o.Spec.PersistentVolumeClaimRetentionPolicy
		deletesClaims := policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		return Setting{Replicas: ptr.Deref(o.Spec.Replicas, 1), DeletesClaims: deletesClaims}
	case *appsv1.DaemonSet:
		selector := o.Spec.Template.Spec.NodeSelector
		runs = selector[noNodeLabel] == "" && selector[formerNoNodeLabel] == ""
	case *batchv1.CronJob:
		runs = !ptr.Deref(o.Spec.Suspend, false)
	case *batchv1.Job:
		runs = !ptr.Deref(o.Spec.Suspend, false)
	}
	if runs {
		return Setting{Replicas: 1}
	}
	return Setting{}
}

// ApplyTo gives an object this setting.
func (s Setting) ApplyTo(object client.Object) {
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
		delete(pod.NodeSelector, formerNoNodeLabel)
		if s.Replicas == 0 {
			if pod.NodeSelector == nil {
				pod.NodeSelector = map[string]string{}
			}
			pod.NodeSelector[noNodeLabel] = "true"
		}
	case *batchv1.CronJob:
		o.Spec.Suspend = new(s.Replicas == 0)
	case *batchv1.Job:
		o.Spec.Suspend = new(s.Replicas == 0)
	}
}
