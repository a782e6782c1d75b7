package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	sourceKind      = "ReplicationSource"
	destinationKind = "ReplicationDestination"
	createdByLabel  = "app.kubernetes.io/created-by"
	// cleanUpLabel holds the UID of the replication after whose sync an object is deleted.
	cleanUpLabel = "volsync.backube/cleanup"
)

// replication holds the fields that the stand-in reads, of a source or a destination.
type replication struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              spec   `json:"spec"`
	Status            status `json:"status"`
}

type spec struct {
	SourcePVC string  `json:"sourcePVC"`
	Trigger   trigger `json:"trigger"`
	Paused    bool    `json:"paused"`
	Restic    *restic `json:"restic"`
}

type trigger struct {
	Manual   string `json:"manual"`
	Schedule string `json:"schedule"`
}

type restic struct {
	Repository              string                              `json:"repository"`
	CopyMethod              string                              `json:"copyMethod"`
	VolumeSnapshotClassName *string                             `json:"volumeSnapshotClassName"`
	StorageClassName        *string                             `json:"storageClassName"`
	Retain                  map[string]intstr.IntOrString       `json:"retain"`
	PruneIntervalDays       *int                                `json:"pruneIntervalDays"`
	DestinationPVC          string                              `json:"destinationPVC"`
	Capacity                *resource.Quantity                  `json:"capacity"`
	AccessModes             []corev1.PersistentVolumeAccessMode `json:"accessModes"`
	RestoreAsOf             string                              `json:"restoreAsOf"`
	Previous                int                                 `json:"previous"`
	CustomCA                customCA                            `json:"customCA"`

	CacheCapacity         *resource.Quantity                  `json:"cacheCapacity"`
	CacheStorageClassName *string                             `json:"cacheStorageClassName"`
	CacheAccessModes      []corev1.PersistentVolumeAccessMode `json:"cacheAccessModes"`
	CleanupCachePVC       bool                                `json:"cleanupCachePVC"`

	MoverSecurityContext *corev1.PodSecurityContext  `json:"moverSecurityContext"`
	MoverResources       corev1.ResourceRequirements `json:"moverResources"`
	MoverAffinity        *corev1.Affinity            `json:"moverAffinity"`
	MoverPodLabels       map[string]string           `json:"moverPodLabels"`
}

type customCA struct {
	SecretName    string `json:"secretName"`
	ConfigMapName string `json:"configMapName"`
	Key           string `json:"key"`
}

type status struct {
	Conditions        []metav1.Condition `json:"conditions,omitempty"`
	LastManualSync    string             `json:"lastManualSync,omitempty"`
	LastSyncStartTime *metav1.Time       `json:"lastSyncStartTime,omitempty"`
	LastSyncTime      *metav1.Time       `json:"lastSyncTime,omitempty"`
	LastSyncDuration  *metav1.Duration   `json:"lastSyncDuration,omitempty"`
	LatestMoverStatus *moverStatus       `json:"latestMoverStatus,omitempty"`
}

type moverStatus struct {
	Result string `json:"result,omitempty"`
	Logs   string `json:"logs,omitempty"`
}

func newObject(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion("volsync.backube/v1alpha1")
	object.SetKind(kind)
	return object
}

// moverName is the name of r's ServiceAccount, and begins those of its Job and its cache.
func (r *replication) moverName() string {
	if r.Kind == sourceKind {
		return "volsync-src-" + r.Name
	}
	return "volsync-dst-" + r.Name
}

// child is the metadata of an object that is garbage-collected with r, or deleted after each sync if it is temporary.
func (r *replication) child(name string, isTemporary bool) metav1.ObjectMeta {
	child := metav1.ObjectMeta{
		Name: name, Namespace: r.Namespace, Labels: map[string]string{createdByLabel: "volsync"},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r, r.GroupVersionKind())},
	}
	if isTemporary {
		child.Labels[cleanUpLabel] = string(r.UID)
	}
	return child
}
