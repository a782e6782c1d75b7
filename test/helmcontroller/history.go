package main

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/opencontainers/go-digest"
	helmrelease "helm.sh/helm/v4/pkg/release"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// journal is a storage driver that remembers the revisions Helm writes. Reading
// them back afterwards would miss those that an uninstall purges.
type journal struct {
	driver.Driver
	mu      sync.Mutex
	written map[int]revision
}

type revision struct {
	snapshot *helmv2.Snapshot
	manifest string
}

func (j *journal) Create(key string, rel helmrelease.Releaser) error {
	return j.note(asV1(rel, j.Driver.Create(key, rel)))
}

func (j *journal) Update(key string, rel helmrelease.Releaser) error {
	return j.note(asV1(rel, j.Driver.Update(key, rel)))
}

func (j *journal) note(rel *releasev1.Release, err error) error {
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.written == nil {
		j.written = map[int]revision{}
	}
	j.written[rel.Version] = revision{snapshot(rel), rel.Manifest}
	return nil
}

// drain returns the revisions written since the last call, by number.
func (j *journal) drain() map[int]revision {
	j.mu.Lock()
	defer j.mu.Unlock()
	written := j.written
	j.written = nil
	return written
}

// record brings the history and inventory up to date after an action, and
// reports whether the action stored anything.
func (r *release) record(verb helmv2.ReleaseAction) bool {
	written := r.journal.drain()
	if len(written) == 0 {
		return false
	}
	status := &r.hr.Status
	fromSource := verb == helmv2.ReleaseActionInstall || verb == helmv2.ReleaseActionUpgrade
	for i, old := range status.History {
		if rev, ok := written[old.Version]; ok {
			rev.snapshot.OCIDigest = old.OCIDigest
			if !fromSource {
				rev.snapshot.Action = verb
			}
			status.History[i] = rev.snapshot
		}
	}
	if !fromSource && verb != helmv2.ReleaseActionRollback {
		return true
	}
	newest := written[slices.Max(slices.Collect(maps.Keys(written)))]
	newest.snapshot.Action = verb
	// As in Flux, the revision that a rollback makes has no OCI digest.
	if fromSource {
		newest.snapshot.OCIDigest = status.LastAttemptedRevisionDigest
	}
	if !slices.Contains(status.History, newest.snapshot) {
		status.History = slices.Insert(status.History, 0, newest.snapshot)
	}
	// Helm has already parsed this manifest; a kind that has since vanished keeps the old inventory.
	if inventory, err := r.inventory(newest.manifest); err == nil {
		status.Inventory = inventory
	}
	return true
}

func snapshot(rel *releasev1.Release) *helmv2.Snapshot {
	chart, info := rel.Chart.Metadata, rel.Info
	return &helmv2.Snapshot{
		APIVersion:    helmv2.CurrentSnapshotAPIVersion,
		Name:          rel.Name,
		Namespace:     rel.Namespace,
		Version:       rel.Version,
		Status:        info.Status.String(),
		ChartName:     chart.Name,
		ChartVersion:  chart.Version,
		AppVersion:    chart.AppVersion,
		FirstDeployed: metav1.NewTime(info.FirstDeployed),
		LastDeployed:  metav1.NewTime(info.LastDeployed),
		Deleted:       metav1.NewTime(info.Deleted),
		ConfigDigest:  chartutil.DigestValues(digest.SHA256, rel.Config).String(),
		Digest:        digest.FromString(fmt.Sprintln(rel.Version, info.Status, info.LastDeployed.UnixNano(), rel.Manifest)).String(),
	}
}

// asV1 narrows the result of a storage call to the one release format in use.
func asV1(rel helmrelease.Releaser, err error) (*releasev1.Release, error) {
	if err != nil {
		return nil, err
	}
	v1, ok := rel.(*releasev1.Release)
	if !ok {
		return nil, fmt.Errorf("unsupported release format %T", rel)
	}
	return v1, nil
}
