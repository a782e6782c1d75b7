//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func (f *podFleet) backups(t *testing.T) {
	const ticks, kept = 3, 2
	f.tenant(t, f.namespaces[1]).kubectl("annotate", "applicationinstance/blog", "ops.vworkspace.io/backup-", "ops.vworkspace.io/restore-")
	// This tenant's files are copied all the same, or its Backups would fail.
	f.tenant(t, f.namespaces[3]).kubectl("annotate", "pods", "--all", "backup.velero.io/backup-volumes-excludes=data")
	r := recoveryTenant{awkwardTenant{f.tenant(t, f.namespaces[0])}, f.UserWithRoles(t, f.namespaces[0], "owner", "admin")}
	// The tenant's own backup is the oldest of all, and none of the retention's business.
	wanted := []string{r.backUp()}

	line := fmt.Sprintf("fleet backup --name nightly --keep-last %d --param defaultVolumesToFsBackup=true --yes", kept)
	harness.Must(t, f.plugin(t, line, "--schedule", harness.IdleSchedule()).Err)
	fleetOp := f.FleetOperation(t, "nightly")
	// ownersPoints holds the point of each night.
	var ownersPoints []string
	for night := range ticks {
		r.write(fmt.Sprint("night ", night), blogWeb)
		points := f.backUpAll(t, fleetOp)
		ownersPoints = append(ownersPoints, points[r.namespace])
		if night >= ticks-kept {
			wanted = slices.AppendSeq(wanted, maps.Values(points))
		}
	}
	began := time.Now()
	f.awaitOnly(t, wanted)
	t.Logf("The oldest backups were gone %s after the last run", time.Since(began).Round(time.Second))

	oldest := ticks - kept
	refusal := r.owner.TryKubectl(t, "", "patch", "-n", r.namespace, "restorepoint", ownersPoints[oldest], "--type=merge",
		`--patch={"spec":{"deletionPolicy":"Delete"}}`)
	harness.WantText(t, refusal.Stderr, "Forbidden")
	r.write("a mistake", blogWeb)
	r.plugin(r.owner, "restore blog --yes --from "+ownersPoints[oldest]+andWait)
	r.wantRead(fmt.Sprint("night ", oldest), blogWeb)
}

// annotatedPod has a tenant ask for a file copy that would be empty, in place of the platform's snapshot.
func (f *podFleet) annotatedPod(t *testing.T) {
	d := f.tenant(t, f.namespaces[2])
	d.kubectl("annotate", "pods", "--all", "backup.velero.io/backup-volumes=data")
	d.exec(blogWeb, "echo '*' > /data/.kopiaignore")
	only := "--namespace-selector=kubernetes.io/metadata.name=" + d.namespace
	harness.Must(t, f.plugin(t, "fleet backup --name snapshots --yes --timeout 5m", only).Err)
	backup := &f.OperationsOf(t, f.FleetOperation(t, "snapshots"))[0]
	d.wantVolumes(backup, "1/1")
	snapshots := f.Kubectl(t, "get", "backups.velero.io", "-A", "--field-selector=metadata.name="+d.pointOf(backup).Name,
		"-o=jsonpath={.items[*].status.csiVolumeSnapshotsCompleted}")
	if strings.TrimSpace(snapshots) != "1" {
		t.Errorf("Velero took %q snapshots, want 1", snapshots)
	}
}

// backUpAll makes a tick, checks that Velero has stored each tenant's volume for good, and returns the new points by namespace.
func (f *podFleet) backUpAll(t *testing.T, fleetOp *opsv1alpha1.FleetOperation) map[string]string {
	began := time.Now()
	f.Tick(t, fleetOp)
	f.AwaitRun(t, fleetOp, opsv1alpha1.FleetSucceeded, opsv1alpha1.FleetCounts{Total: fleetTenants, Succeeded: fleetTenants})
	t.Logf("Run %d backed up %d tenants in %s", fleetOp.Status.Run.Number, fleetTenants, time.Since(began).Round(time.Second))
	points := map[string]string{}
	for _, op := range f.OperationsOf(t, fleetOp) {
		if op.Annotations[opsv1alpha1.FleetRunAnnotation] != strconv.FormatInt(fleetOp.Status.Run.Number, 10) {
			continue
		}
		d := f.tenant(t, op.Namespace)
		d.wantVolumes(&op, "1/1")
		point := d.pointOf(&op)
		if expiry := point.Status.ExpiresAt; expiry != nil && expiry.Time.Before(time.Now().AddDate(5, 0, 0)) {
			t.Errorf("Velero would delete %s at %s, whatever the retention says", point.Name, expiry)
		}
		points[op.Namespace] = point.Name
	}
	if len(points) != fleetTenants {
		t.Fatalf("the run left the points %v", points)
	}
	return points
}

// awaitOnly waits until the restore points, Velero's Backups and its bucket all have these backups, and no other.
func (f *podFleet) awaitOnly(t *testing.T, names []string) {
	t.Helper()
	want := sets.List(sets.New(names...))
	listed := func(kind string) sets.Set[string] {
		return sets.New(strings.Fields(f.Kubectl(t, "get", kind, "-A", "-o=jsonpath={.items[*].metadata.name}"))...)
	}
	f.EventuallyWithin(t, 5*time.Minute, func() error {
		stored := sets.New[string]()
		for _, key := range f.StoredObjects(t, "backups/") {
			stored.Insert(strings.Split(key, "/")[1])
		}
		if diff := cmp.Diff(want, sets.List(stored)); diff != "" {
			return fmt.Errorf("the bucket (-want +got):\n%s", diff)
		}
		for _, kind := range []string{"backups.velero.io", "restorepoints"} {
			if diff := cmp.Diff(want, sets.List(listed(kind))); diff != "" {
				return fmt.Errorf("%s (-want +got):\n%s", kind, diff)
			}
		}
		return nil
	})
}
