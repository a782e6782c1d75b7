package velero

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
)

// storedContents tells which claims a Backup holds the data of, from what outlives the namespace and the cluster.
type storedContents struct {
	object *storedBackup
	record *claims.Record
	claims map[string]claims.ClaimRecord
	// copied has the size of each claim that has a completed copy in the bucket.
	copied map[string]*int64
	// unasked names those whose files were copied against a fixed method.
	unasked sets.Set[string]
	// uploads is how many of those copies the data mover made.
	uploads int
	// counted is what the Operation found the Backup to hold. It is nil for a Backup that was synced from the bucket.
	counted sets.Set[string]
}

func newContents(object *storedBackup, record *claims.Record, transfers []transfer) storedContents {
	c := storedContents{object: object, record: record, claims: map[string]claims.ClaimRecord{}, copied: map[string]*int64{}}
	c.unasked = sets.New[string]()
	if record != nil {
		for _, claim := range record.Claims {
			c.claims[claim.Name] = claim
		}
	}
	for _, t := range transfers {
		if source := t.source(); t.completed() && slices.Contains(object.Spec.IncludedNamespaces, source.Namespace) {
			c.copied[source.Name] = &t.Status.Progress.TotalBytes
			if t.Kind == dataUploadKind.Kind {
				c.uploads++
			}
			if hasFixedMethod(object.ObjectMeta) && isUnaskedCopy(object.Spec, t) {
				c.unasked.Insert(source.Name)
			}
		}
	}
	if names, isCounted := object.Annotations[capturedAnnotation]; isCounted {
		c.counted = sets.New(strings.Split(names, ",")...)
	}
	return c
}

// fill adds the chart and the volumes to an instance's backup, and refuses one that lacks a volume.
func (c storedContents) fill(b *archive.Backup) {
	instance := b.SetChart(c.record)
	if instance == nil {
		return
	}
	all := sets.List(sets.New(instance.Claims...))
	uncopied := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return c.copied[name] != nil })
	missed := sets.New[string]()
	switch snapshots := c.snapshots(); {
	case c.counted != nil:
		missed = sets.New(all...).Difference(c.counted)
	case snapshots < len(uncopied):
		missed.Insert(uncopied...)
	case len(uncopied) > 0 && snapshots < c.countUncopied():
		b.Doubt("Velero took fewer snapshots than the namespace had claims, and doesn't say of which. " +
			"A Restore finds out before it stops anything.")
	}
	// The Operation may not have counted yet, and meanwhile a retention would take the backup for good.
	if isTarget := b.Name == c.object.Name; isTarget {
		missed = missed.Union(c.unasked.Intersection(sets.New(all...)))
	}
	if missed.Len() > 0 {
		b.Refuse(archive.ReasonVolumesMissed, "The backup lacks the data of %s.", claims.Join(sets.List(missed)))
	}
	for _, name := range all {
		if claim := c.claims[name]; !missed.Has(name) {
			claim.Name = name
			b.AddVolume(claim, c.copied[name])
		}
	}
	outcome := c.object.Status
	keepsSnapshots := outcome.ProviderSnapshots > 0 || outcome.CSISnapshots > 0 && !isTrue(c.object.Spec.SnapshotMoveData)
	b.Status.Offsite = c.object.finished() && (len(uncopied) == 0 || !keepsSnapshots && missed.Len() == 0)
}

// snapshots counts the volumes that Velero snapshotted, and that have no copy in this cluster's records. Velero syncs no DataUpload.
func (c storedContents) snapshots() int {
	state := c.object.Status
	switch {
	case isFalse(c.object.Spec.SnapshotVolumes):
		return 0
	case isTrue(c.object.Spec.SnapshotMoveData):
		return state.ProviderSnapshots + max(state.OperationsCompleted-c.uploads, 0)
	}
	return state.ProviderSnapshots + state.CSISnapshots
}

// countUncopied counts the claims of all instances that need a snapshot.
func (c storedContents) countUncopied() (count int) {
	for name := range c.claims {
		if c.copied[name] == nil {
			count++
		}
	}
	return count
}
