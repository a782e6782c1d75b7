package snapshot

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	reasonNotCSI        = "VolumeNotCSI"
	reasonClassNotFound = "SnapshotClassNotFound"

	defaultClassAnnotation = "snapshot.storage.kubernetes.io/is-default-class"
)

// checkSource refuses a claim of which the snapshot controller would try for ever to take a snapshot.
// Its Result is a failure, or empty.
func checkSource(ctx context.Context, reader client.Reader, claim *corev1.PersistentVolumeClaim, className string) (engines.Result, error) {
	volume, err := claims.Volume(ctx, reader, claim)
	if err != nil {
		return engines.Result{}, err
	}
	// That includes an in-tree volume whose work has passed to a CSI driver.
	if volume == nil || volume.Spec.CSI == nil {
		return engines.Report(engines.Failed, reasonNotCSI, "claim %s is not on a CSI volume, so it can't be snapshotted; "+
			"use engine velero with defaultVolumesToFsBackup, or volsync with copyMethod Direct", claim.Name), nil
	}
	var classes snapshotv1.VolumeSnapshotClassList
	if err := reader.List(ctx, &classes); err != nil {
		return engines.Result{}, fmt.Errorf("listing VolumeSnapshotClasses: %w", err)
	}
	driver := volume.Spec.CSI.Driver
	var ofDriver []string
	defaults := 0
	for _, class := range classes.Items {
		if class.Driver != driver {
			continue
		}
		ofDriver = append(ofDriver, class.Name)
		if class.Annotations[defaultClassAnnotation] == "true" {
			defaults++
		}
	}
	var problem string
	switch {
	case len(ofDriver) == 0:
		problem = "which has no VolumeSnapshotClass; ask an administrator for one, or use engine velero with defaultVolumesToFsBackup"
	case className != "" && !slices.Contains(ofDriver, className):
		problem = fmt.Sprintf("which has no VolumeSnapshotClass %s; set volumeSnapshotClassName to one of %s", className, claims.Join(ofDriver))
	case className == "" && defaults != 1:
		problem = "which has no single default VolumeSnapshotClass; set volumeSnapshotClassName to one of " + claims.Join(ofDriver)
	default:
		return engines.Result{}, nil
	}
	return engines.Report(engines.Failed, reasonClassNotFound, "claim %s is on driver %s, %s", claim.Name, driver, problem), nil
}
