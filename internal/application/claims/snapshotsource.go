package claims

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// ReasonNotCSI says that a claim can be neither snapshotted nor cloned.
const ReasonNotCSI = "VolumeNotCSI"

const (
	reasonClassNotFound = "SnapshotClassNotFound"

	defaultClassAnnotation = "snapshot.storage.kubernetes.io/is-default-class"
)

// CheckSnapshotSource refuses a claim of which the snapshot controller would try for ever to take a snapshot.
// Its Result is a failure, or empty. The remedy says how to back up without a snapshot.
func CheckSnapshotSource(
	ctx context.Context, reader client.Reader, claim *corev1.PersistentVolumeClaim, className, remedy string,
) (engines.Result, error) {
	volume, err := Volume(ctx, reader, claim)
	if err != nil {
		return engines.Result{}, err
	}
	// That includes an in-tree volume whose work has passed to a CSI driver.
	if volume == nil || volume.Spec.CSI == nil {
		return engines.Report(engines.Failed, ReasonNotCSI, "claim %s is not on a CSI volume, so it can't be snapshotted; %s", claim.Name, remedy), nil
	}
	var classes snapshotv1.VolumeSnapshotClassList
	if err := reader.List(ctx, &classes); err != nil && !meta.IsNoMatchError(err) {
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
		problem = "which has no VolumeSnapshotClass; ask an administrator for one, or " + remedy
	case className != "" && !slices.Contains(ofDriver, className):
		problem = fmt.Sprintf("which has no VolumeSnapshotClass %s; set volumeSnapshotClassName to one of %s", className, Join(ofDriver))
	case className == "" && defaults != 1:
		problem = "which has no single default VolumeSnapshotClass; set volumeSnapshotClassName to one of " + Join(ofDriver)
	default:
		return engines.Result{}, nil
	}
	return engines.Report(engines.Failed, reasonClassNotFound, "claim %s is on driver %s, %s", claim.Name, driver, problem), nil
}
