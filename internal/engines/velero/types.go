package velero

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const group = "velero.io"

var (
	v1       = schema.GroupVersion{Group: group, Version: "v1"}
	v2alpha1 = schema.GroupVersion{Group: group, Version: "v2alpha1"}

	backupKind           = v1.WithKind("Backup")
	restoreKind          = v1.WithKind("Restore")
	deleteRequestKind    = v1.WithKind("DeleteBackupRequest")
	locationKind         = v1.WithKind("BackupStorageLocation")
	podVolumeBackupKind  = v1.WithKind("PodVolumeBackup")
	podVolumeRestoreKind = v1.WithKind("PodVolumeRestore")
	dataUploadKind       = v2alpha1.WithKind("DataUpload")
	dataDownloadKind     = v2alpha1.WithKind("DataDownload")
)

// Velero's labels and annotations.
const (
	backupNameLabel            = "velero.io/backup-name"
	restoreNameLabel           = "velero.io/restore-name"
	claimUIDLabel              = "velero.io/pvc-uid"
	claimNameAnnotation        = "velero.io/pvc-name"
	podVolumeTimeoutAnnotation = "velero.io/pod-volume-timeout"
	snapshotClassPrefix        = "velero.io/csi-volumesnapshot-class_"
	optInAnnotation            = "backup.velero.io/backup-volumes"
	optOutAnnotation           = "backup.velero.io/backup-volumes-excludes"
)

// Our annotations on a Backup, beside claims.RecordAnnotation.
const (
	// namespaceUIDAnnotation tells the namespace from a later one of the same name.
	namespaceUIDAnnotation = "ops.vworkspace.io/namespace-uid"
	// capturedAnnotation lists the claims whose data the backup holds. It is written after
	// the upload, so a Backup that Velero has synced from the bucket lacks it.
	capturedAnnotation = "ops.vworkspace.io/captured-claims"
)

type backupObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              backupSpec `json:"spec"`
	Status            status     `json:"status"`
}

type backupSpec struct {
	IncludedNamespaces       []string         `json:"includedNamespaces"`
	IncludedResources        []string         `json:"includedResources,omitempty"`
	ExcludedResources        []string         `json:"excludedResources,omitempty"`
	StorageLocation          string           `json:"storageLocation,omitempty"`
	SnapshotVolumes          *bool            `json:"snapshotVolumes,omitempty"`
	SnapshotMoveData         *bool            `json:"snapshotMoveData,omitempty"`
	DefaultVolumesToFsBackup *bool            `json:"defaultVolumesToFsBackup,omitempty"`
	TTL                      *metav1.Duration `json:"ttl,omitempty"`
	ItemOperationTimeout     *metav1.Duration `json:"itemOperationTimeout,omitempty"`
	CSISnapshotTimeout       *metav1.Duration `json:"csiSnapshotTimeout,omitempty"`

	OrLabelSelectors []metav1.LabelSelector            `json:"orLabelSelectors,omitempty"`
	ResourcePolicy   *corev1.TypedLocalObjectReference `json:"resourcePolicy,omitempty"`
}

type restoreObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              restoreSpec `json:"spec"`
	Status            status      `json:"status"`
}

type restoreSpec struct {
	BackupName              string                            `json:"backupName"`
	IncludedNamespaces      []string                          `json:"includedNamespaces"`
	NamespaceMapping        map[string]string                 `json:"namespaceMapping,omitempty"`
	IncludedResources       []string                          `json:"includedResources,omitempty"`
	ExcludedResources       []string                          `json:"excludedResources,omitempty"`
	OrLabelSelectors        []metav1.LabelSelector            `json:"orLabelSelectors,omitempty"`
	IncludeClusterResources *bool                             `json:"includeClusterResources,omitempty"`
	RestorePVs              *bool                             `json:"restorePVs,omitempty"`
	ExistingResourcePolicy  string                            `json:"existingResourcePolicy,omitempty"`
	UploaderConfig          *uploaderConfig                   `json:"uploaderConfig,omitempty"`
	ResourceModifier        *corev1.TypedLocalObjectReference `json:"resourceModifier,omitempty"`
	ItemOperationTimeout    *metav1.Duration                  `json:"itemOperationTimeout,omitempty"`
}

type uploaderConfig struct {
	WriteSparseFiles bool `json:"writeSparseFiles,omitempty"`
}

// status is that of a Backup or a Restore.
type status struct {
	Phase            string       `json:"phase,omitempty"`
	QueuePosition    int64        `json:"queuePosition,omitempty"`
	ValidationErrors []string     `json:"validationErrors,omitempty"`
	FailureReason    string       `json:"failureReason,omitempty"`
	Errors           int64        `json:"errors,omitempty"`
	Warnings         int64        `json:"warnings,omitempty"`
	StartTimestamp   *metav1.Time `json:"startTimestamp,omitempty"`
	Progress         struct {
		TotalItems    int64 `json:"totalItems,omitempty"`
		ItemsBackedUp int64 `json:"itemsBackedUp,omitempty"`
		ItemsRestored int64 `json:"itemsRestored,omitempty"`
	} `json:"progress"`
	CSIVolumeSnapshotsCompleted int `json:"csiVolumeSnapshotsCompleted,omitempty"`
	// VolumeSnapshotsCompleted counts those of a cloud provider's plugin.
	VolumeSnapshotsCompleted int `json:"volumeSnapshotsCompleted,omitempty"`
}

type deleteRequest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		BackupName string `json:"backupName"`
	} `json:"spec"`
	Status struct {
		Phase  string   `json:"phase,omitempty"`
		Errors []string `json:"errors,omitempty"`
	} `json:"status"`
}

type storageLocation struct {
	Spec struct {
		Default bool `json:"default,omitempty"`
	} `json:"spec"`
}

// transfer is the copy of one volume: a PodVolumeBackup, PodVolumeRestore, DataUpload or DataDownload.
type transfer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Cancel bool `json:"cancel,omitempty"`
		// Node, Pod and Volume are those of a file-system copy.
		Node   string                 `json:"node,omitempty"`
		Pod    corev1.ObjectReference `json:"pod"`
		Volume string                 `json:"volume,omitempty"`
		// SourceNamespace and SourcePVC are those of a DataUpload.
		SourceNamespace string `json:"sourceNamespace,omitempty"`
		SourcePVC       string `json:"sourcePVC,omitempty"`
		// TargetVolume is that of a DataDownload.
		TargetVolume struct {
			Namespace string `json:"namespace,omitempty"`
			PVC       string `json:"pvc,omitempty"`
		} `json:"targetVolume"`
	} `json:"spec"`
	Status struct {
		Phase   string `json:"phase,omitempty"`
		Message string `json:"message,omitempty"`
		// SnapshotID is empty for a volume that had no files.
		SnapshotID          string       `json:"snapshotID,omitempty"`
		CompletionTimestamp *metav1.Time `json:"completionTimestamp,omitempty"`
		Progress            struct {
			TotalBytes int64 `json:"totalBytes,omitempty"`
		} `json:"progress"`
	} `json:"status"`
}
