package velero

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// method is how a backup holds a claim's data.
type method string

const (
	inFiles    method = "Files"
	inSnapshot method = "Snapshot"
	inUpload   method = "DataMover"
	// inNothing is that of a volume that had no files, for which Velero may store nothing.
	inNothing method = "Empty"
)

// stagePlan is the stager's checkpoint.
type stagePlan struct {
	Backup    string    `json:"backup"`
	BackupUID types.UID `json:"backupUID"`
	// Source is the namespace in the backup.
	Source string         `json:"source"`
	Claims []storedClaim  `json:"claims,omitempty"`
	Origin staging.Origin `json:"origin,omitzero"`
	// Unwanted are the other claims whose snapshots Velero would restore.
	Unwanted []string `json:"unwanted,omitempty"`
	// IsRequested says that the Velero Restore has been created.
	IsRequested bool `json:"requested,omitempty"`
}

// Format implements engines.Checkpoint.
func (stagePlan) Format() engines.Format {
	return engines.Format{Kind: "VeleroStaging", Version: 1}
}

// storedClaim is a claim in a backup.
type storedClaim struct {
	claims.ClaimRecord
	Method method `json:"method"`
	// Pod and Volume are those through which its files were copied.
	Pod    string `json:"pod,omitempty"`
	Volume string `json:"volume,omitempty"`
	// Bytes is the size of its files, where that is known.
	Bytes int64 `json:"bytes,omitempty"`
}

func (w stagePlan) claim(name string) storedClaim {
	return w.Claims[slices.IndexFunc(w.Claims, func(claim storedClaim) bool { return claim.Name == name })]
}

func (w stagePlan) uses(wanted method) bool {
	return slices.ContainsFunc(w.Claims, func(claim storedClaim) bool { return claim.Method == wanted })
}

// withRoom returns the Area with a tenth more for each volume that was nearly full, since its
// files can take more room when they are written anew, and Velero then has a mark to add.
func (w stagePlan) withRoom(area staging.Area) staging.Area {
	const mebibyte = 1 << 20
	area.Volumes = slices.Clone(area.Volumes)
	for i, volume := range area.Volumes {
		size, isBlock := volume.Size.Value(), ptr.Deref(volume.VolumeMode, "") == corev1.PersistentVolumeBlock
		if tenth := size / 10; !isBlock && w.claim(volume.Claim).Bytes > size-tenth {
			area.Volumes[i].Size = *resource.NewQuantity(((size+tenth)/mebibyte+1)*mebibyte, resource.BinarySI)
		}
	}
	return area
}

func (w stagePlan) contents() staging.Contents {
	contents := staging.Contents{Origin: w.Origin}
	for _, claim := range w.Claims {
		contents.Claims = append(contents.Claims, claim.ClaimRecord)
	}
	if w.uses(inFiles) || w.uses(inUpload) {
		contents.Caveats = []string{fileCopyCaveat}
	}
	return contents
}

// Plan implements staging.Source.
func (s stager) Plan(ctx context.Context, run engines.Run) (engines.Result, error) {
	chosen, failure, err := s.choose(ctx, run)
	if failure != nil || err != nil {
		return orNothing(failure), err
	}
	work, failure := chosen.planStaging()
	if failure != nil {
		return *failure, nil
	}
	result := s.announce(stagingName(run))
	result.Checkpoint = work
	return result, nil
}

// Contents implements staging.Source.
func (stager) Contents(run engines.Run) (staging.Contents, error) {
	var work stagePlan
	err := run.Checkpoint(&work)
	return work.contents(), err
}

// planStaging finds out how the backup holds each of the chosen claims.
func (c *choice) planStaging() (stagePlan, *engines.Result) {
	work := stagePlan{Backup: c.backup.Name, BackupUID: c.backup.UID, Source: c.source}
	if c.isRecorded && len(c.instances) > 0 {
		work.Origin = staging.OriginOf(&c.instances[0])
	}
	var unproven []string
	for _, name := range c.claims {
		claim := c.stored(name)
		if claim.Method == "" {
			unproven = append(unproven, name)
			// Neither a CSI snapshot nor, in a Backup that was synced from the bucket, an upload leaves an object behind.
			claim.Method = inSnapshot
			if isTrue(c.backup.Spec.SnapshotMoveData) {
				claim.Method = inUpload
			}
		}
		work.Claims = append(work.Claims, claim)
	}
	switch {
	case len(unproven) > 0 && c.backup.Status.VolumeSnapshotsCompleted > 0:
		return work, new(unusable("Velero Backup %s has snapshots by a provider's plugin, which Velero can't restore "+
			"while the old volumes exist; delete %s yourself, and restore without inPlace", c.backup.Name, claims.Join(unproven)))
	case len(unproven) > 0 && c.backup.Status.CSIVolumeSnapshotsCompleted == 0 && !isTrue(c.backup.Spec.SnapshotMoveData):
		return work, new(holdsNoData(c.backup.Name, unproven))
	}
	work.Unwanted = c.othersThan(work.Claims)
	return work, nil
}

// stored describes a claim by the copy to restore it from. Without a copy, its Method is empty.
func (c *choice) stored(name string) storedClaim {
	claim := storedClaim{ClaimRecord: claims.ClaimRecord{Name: name}}
	if i := slices.IndexFunc(c.record.Claims, func(record claims.ClaimRecord) bool { return record.Name == name }); i >= 0 {
		claim.ClaimRecord = c.record.Claims[i]
	}
	copies := slices.DeleteFunc(slices.Clone(c.copies), func(t transfer) bool { return t.source().Name != name })
	if len(copies) == 0 {
		return claim
	}
	// Of a claim that was copied through several Pods, the last copy with files is taken. Two would mix their files.
	last := slices.MaxFunc(copies, func(a, b transfer) int {
		return cmp.Or(cmp.Compare(min(len(a.Status.SnapshotID), 1), min(len(b.Status.SnapshotID), 1)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	claim.Bytes = last.Status.Progress.TotalBytes
	switch {
	case last.Kind == dataUploadKind.Kind:
		claim.Method = inUpload
	case last.Status.SnapshotID == "":
		claim.Method = inNothing
	default:
		claim.Method, claim.Pod, claim.Volume = inFiles, last.Spec.Pod.Name, last.Spec.Volume
	}
	return claim
}

// othersThan names the claims, beside the staged ones, of which the backup may hold a snapshot.
func (c *choice) othersThan(staged []storedClaim) []string {
	names := sets.New(c.record.ClaimNames()...)
	for _, t := range c.copies {
		if t.Kind == dataUploadKind.Kind {
			names.Insert(t.source().Name)
		}
	}
	for _, claim := range staged {
		names.Delete(claim.Name)
	}
	return sets.List(names)
}

// volumesOf names all the volumes of a Pod that were copied, claims or not.
func volumesOf(pod string, copies []transfer) []string {
	names := sets.New[string]()
	for _, t := range copies {
		if t.Spec.Pod.Name == pod {
			names.Insert(t.Spec.Volume)
		}
	}
	return sets.List(names)
}
