package snapshot

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// The facts that admission pins: the Backup Operation's UID, or that of each snapshot that is named or is a RestorePoint's.
const (
	factOperation      = "operationUID"
	factSnapshotPrefix = "snapshotUID."
)

// Admit asks for rights only for another namespace's RestorePoint: any other snapshot is one of this namespace.
func (restore) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	var p restoreParameters
	if err := request.Parameters(&p); err != nil {
		return engines.Admission{}, err
	}
	if p.RestorePoint != "" {
		return admitPoint(ctx, request, p)
	}
	if p.FromOperation != "" {
		source, errs, err := claims.SourceOperation(ctx, request, "fromOperation", p.FromOperation)
		if source == nil {
			return engines.Admission{Errors: errs}, err
		}
		return engines.Admission{Facts: map[string]string{factOperation: string(source.UID)}}, nil
	}
	admission := engines.Admission{Facts: map[string]string{}}
	for _, name := range p.snapshots() {
		var snapshot snapshotv1.VolumeSnapshot
		switch err := request.Reader.Get(ctx, client.ObjectKey{Namespace: request.Operation.Namespace, Name: name}, &snapshot); {
		case meta.IsNoMatchError(err):
			return engines.Admission{}, nil
		case apierrors.IsNotFound(err):
			admission.Warnings = append(admission.Warnings, fmt.Sprintf("VolumeSnapshot %s does not exist; the Restore fails unless it is ready by the start", name))
		case err != nil:
			return engines.Admission{}, fmt.Errorf("reading VolumeSnapshot %s: %w", name, err)
		default:
			admission.Facts[factSnapshotPrefix+name] = string(snapshot.UID)
		}
	}
	return admission, nil
}

// admitPoint pins the snapshots that a RestorePoint stands for. They are in its own namespace, since none outlives that.
func admitPoint(ctx context.Context, request engines.Request, p restoreParameters) (engines.Admission, error) {
	point, admission, err := claims.AdmitPoint(ctx, request, p.RestorePoint)
	if point == nil {
		return admission, err
	}
	if point.Namespace != request.Operation.Namespace && !p.InPlace {
		return claims.RefusePoint(admission, point.Name, "is in another namespace, whose snapshots only inPlace can read"), nil
	}
	snapshots, err := takenBy(ctx, request.Reader, point.Namespace, point.Status.Source.OperationUID)
	if err != nil && !meta.IsNoMatchError(err) {
		return admission, err
	}
	if len(snapshots) == 0 {
		return claims.RefusePoint(admission, point.Name, "its VolumeSnapshots have been deleted; choose another"), nil
	}
	for _, snapshot := range snapshots {
		admission.Facts[factSnapshotPrefix+snapshot.Name] = string(snapshot.UID)
	}
	return admission, nil
}

// snapshotsNamespace returns where a Restore's snapshots are.
func snapshotsNamespace(run engines.Run) string {
	if point := claims.PointOf(run); point != nil {
		return point.Namespace
	}
	return run.Operation.Namespace
}

// sources returns the snapshots that were admitted, or a failure if one is gone or is another by now.
func sources(ctx context.Context, run engines.Run, p restoreParameters) ([]snapshotv1.VolumeSnapshot, *engines.Result, error) {
	facts := run.Operation.Status.Admitted.Facts
	if point := claims.PointOf(run); point != nil {
		snapshots, err := takenBy(ctx, run.Client, point.Namespace, point.Operation)
		if err != nil {
			return nil, nil, err
		}
		for _, snapshot := range snapshots {
			if facts[factSnapshotPrefix+snapshot.Name] != string(snapshot.UID) {
				return nil, new(claims.Replaced(snapshotKind, snapshot.Name)), nil
			}
		}
		return snapshots, incomplete(point.Name, snapshots), nil
	}
	if p.FromOperation != "" {
		snapshots, err := takenBy(ctx, run.Client, run.Operation.Namespace, types.UID(facts[factOperation]))
		if err != nil {
			return nil, nil, err
		}
		return snapshots, incomplete(p.FromOperation, snapshots), nil
	}
	snapshots := make([]snapshotv1.VolumeSnapshot, len(p.snapshots()))
	for i, name := range p.snapshots() {
		err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: name}, &snapshots[i])
		if apierrors.IsNotFound(err) {
			return nil, new(engines.Report(engines.Failed, claims.ReasonBackupNotFound, "VolumeSnapshot %s does not exist", name)), nil
		}
		if err != nil {
			return nil, nil, fmt.Errorf("reading VolumeSnapshot %s: %w", name, err)
		}
		if uid, pinned := facts[factSnapshotPrefix+name]; pinned && uid != string(snapshots[i].UID) {
			return nil, new(claims.Replaced(snapshotKind, name)), nil
		}
	}
	return snapshots, nil, nil
}

// incomplete fails a Backup's set of snapshots if it lacks one.
func incomplete(operation string, snapshots []snapshotv1.VolumeSnapshot) *engines.Result {
	if len(snapshots) == 0 {
		return new(engines.Report(engines.Failed, claims.ReasonBackupNotFound, "Backup %s has no VolumeSnapshot", operation))
	}
	record := claims.ReadRecord(&snapshots[0])
	if record == nil {
		return new(engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
			"VolumeSnapshot %s has lost annotation %s, so Backup %s may be incomplete; name its snapshots in volumeSnapshotName", snapshots[0].Name, claims.RecordAnnotation, operation))
	}
	missing := slices.DeleteFunc(record.ClaimNames(), func(claim string) bool {
		return slices.ContainsFunc(snapshots, func(s snapshotv1.VolumeSnapshot) bool { return sourceClaim(&s) == claim })
	})
	if len(missing) > 0 {
		return new(engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
			"Backup %s has no snapshot of %s any more; to restore the others, name them in volumeSnapshotName", operation, claims.Join(missing)))
	}
	return nil
}

func sourceClaim(snapshot *snapshotv1.VolumeSnapshot) string {
	return ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "")
}

// shape describes the claim that a snapshot was taken of, as well as is known. It
// reports whether that claim was another instance's than the target.
func shape(run engines.Run, namespace *claims.Namespace, snapshot *snapshotv1.VolumeSnapshot) (claim claims.ClaimRecord, foreign bool) {
	claim.Name = sourceClaim(snapshot)
	if live := namespace.Claim(claim.Name); live != nil {
		claim = claims.RecordClaim(live)
	}
	if record := claims.ReadRecord(snapshot); record != nil {
		if i := slices.Index(record.ClaimNames(), claim.Name); i >= 0 {
			claim, foreign = record.Claims[i], record.Instance(claims.SourceInstance(run)) == nil
		}
	}
	if size := snapshot.Status.RestoreSize; size != nil && size.Cmp(claim.Size) > 0 {
		claim.Size = *size
	}
	return claim, foreign
}
