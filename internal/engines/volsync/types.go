package volsync

import (
	corev1 "k8s.io/api/core/v1"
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
	Repository           string                     `json:"repository"`
	CopyMethod           string                     `json:"copyMethod"`
	MoverSecurityContext *corev1.PodSecurityContext `json:"moverSecurityContext,omitempty"`
	MoverPodLabels       map[string]string          `json:"moverPodLabels,omitempty"`

	// Of a source.
	VolumeSnapshotClassName string  `json:"volumeSnapshotClassName,omitempty"`
	Retain                  *retain `json:"retain,omitempty"`
	Unlock                  string  `json:"unlock,omitempty"`

	// Of a destination.
	DestinationPVC  string `json:"destinationPVC,omitempty"`
	RestoreAsOf     string `json:"restoreAsOf,omitempty"`
	Previous        *int32 `json:"previous,omitempty"`
	CleanupCachePVC bool   `json:"cleanupCachePVC,omitempty"`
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
	LatestMoverStatus moverStatus        `json:"latestMoverStatus"`
	Conditions        []metav1.Condition `json:"conditions,omitempty"`
}

type moverStatus struct {
	Result string `json:"result,omitempty"`
	Logs   string `json:"logs,omitempty"`
}
