package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	Retain                  retain                              `json:"retain"`
	DestinationPVC          string                              `json:"destinationPVC"`
	Capacity                *resource.Quantity                  `json:"capacity"`
	AccessModes             []corev1.PersistentVolumeAccessMode `json:"accessModes"`
	RestoreAsOf             *metav1.Time                        `json:"restoreAsOf"`
	Previous                int                                 `json:"previous"`
	EnableFileDeletion      bool                                `json:"enableFileDeletion"`
	CleanupTempPVC          bool                                `json:"cleanupTempPVC"`
}

type retain struct {
	Hourly  int    `json:"hourly"`
	Daily   int    `json:"daily"`
	Weekly  int    `json:"weekly"`
	Monthly int    `json:"monthly"`
	Yearly  int    `json:"yearly"`
	Within  string `json:"within"`
	Last    string `json:"last"`
}

type status struct {
	Conditions        []metav1.Condition                `json:"conditions,omitempty"`
	LastManualSync    string                            `json:"lastManualSync,omitempty"`
	LastSyncStartTime *metav1.Time                      `json:"lastSyncStartTime,omitempty"`
	LastSyncTime      *metav1.Time                      `json:"lastSyncTime,omitempty"`
	LastSyncDuration  *metav1.Duration                  `json:"lastSyncDuration,omitempty"`
	LatestMoverStatus *moverStatus                      `json:"latestMoverStatus,omitempty"`
	LatestImage       *corev1.TypedLocalObjectReference `json:"latestImage,omitempty"`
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

// child is the metadata of an object that is garbage-collected with r.
func (r *replication) child(suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            "volsync-" + r.Name + "-" + suffix,
		Namespace:       r.Namespace,
		Labels:          map[string]string{"app.kubernetes.io/created-by": "volsync"},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r, r.GroupVersionKind())},
	}
}
