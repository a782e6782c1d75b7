package claims

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/utils/ptr"
)

// IsCut reports whether the storage system has taken a snapshot, which may yet have to be uploaded.
func IsCut(snapshot *snapshotv1.VolumeSnapshot) bool {
	status := snapshot.Status
	return status != nil && (status.CreationTime != nil || ptr.Deref(status.ReadyToUse, false))
}
