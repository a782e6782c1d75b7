package volsync

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	groupVersion    = schema.GroupVersion{Group: "volsync.backube", Version: "v1alpha1"}
	sourceKind      = groupVersion.WithKind("ReplicationSource")
	destinationKind = groupVersion.WithKind("ReplicationDestination")
)

const (
	copySnapshot = "Snapshot"
	copyDirect   = "Direct"
)

// replication is the fields that we use of a ReplicationSource or a ReplicationDestination.
type replication struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              replicationSpec   `json:"spec"`
	Status            replicationStatus `json:"status"`
}

type replicationSpec struct {
	SourcePVC string  `json:"sourcePVC,omitempty"`
	Trigger   trigger `json:"trigger"`
	Restic    restic  `json:"restic"`
}

type trigger struct {
	Manual string `json:"manual"`
}

type restic struct {
	Repository string   `json:"repository"`
	CustomCA   customCA `json:"customCA,omitzero"`
	CopyMethod string   `json:"copyMethod"`

	CacheStorageClassName string                              `json:"cacheStorageClassName,omitempty"`
	CacheAccessModes      []corev1.PersistentVolumeAccessMode `json:"cacheAccessModes,omitempty"`
	CacheCapacity         *resource.Quantity                  `json:"cacheCapacity,omitempty"`

	MoverSecurityContext *corev1.PodSecurityContext   `json:"moverSecurityContext,omitempty"`
	MoverResources       *corev1.ResourceRequirements `json:"moverResources,omitempty"`
	MoverAffinity        *corev1.Affinity             `json:"moverAffinity,omitempty"`
	MoverPodLabels       map[string]string            `json:"moverPodLabels,omitempty"`

	// Of a source.
	VolumeSnapshotClassName string  `json:"volumeSnapshotClassName,omitempty"`
	Retain                  *retain `json:"retain,omitempty"`
	Unlock                  string  `json:"unlock,omitempty"`
	PruneIntervalDays       *int32  `json:"pruneIntervalDays,omitempty"`

	// Of a destination.
	DestinationPVC  string      `json:"destinationPVC,omitempty"`
	RestoreAsOf     metav1.Time `json:"restoreAsOf,omitzero"`
	Previous        int32       `json:"previous,omitempty"`
	CleanupCachePVC bool        `json:"cleanupCachePVC,omitempty"`
}

type customCA struct {
	SecretName    string `json:"secretName,omitempty"`
	ConfigMapName string `json:"configMapName,omitempty"`
	Key           string `json:"key,omitempty"`
}

type retain struct {
	Hourly  int32  `json:"hourly,omitempty"`
	Daily   int32  `json:"daily,omitempty"`
	Weekly  int32  `json:"weekly,omitempty"`
	Monthly int32  `json:"monthly,omitempty"`
	Yearly  int32  `json:"yearly,omitempty"`
	Within  string `json:"within,omitempty"`
	Last    string `json:"last,omitempty"`
}

type replicationStatus struct {
	LastManualSync    string             `json:"lastManualSync,omitempty"`
	LastSyncTime      metav1.Time        `json:"lastSyncTime,omitzero"`
	LatestMoverStatus moverStatus        `json:"latestMoverStatus"`
	Conditions        []metav1.Condition `json:"conditions,omitempty"`
}

type moverStatus struct {
	Result string `json:"result,omitempty"`
	Logs   string `json:"logs,omitempty"`
}
