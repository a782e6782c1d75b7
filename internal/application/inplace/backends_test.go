package inplace_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/velero"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/volsync"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// backend is one of our engines, and a model of the program that it drives.
type backend struct {
	name   string
	engine engines.Engine
	// backUp takes Backup nightly, which parameters restore into claims.
	backUp     func(*cluster)
	parameters string
	claims     []string
	// act is the program's turn in a tick. If the restore is doomed, it ends with failure.
	act     func(*restore)
	failure string
}

const (
	fromNightly = "fromOperation: nightly"
	repository  = "repository: {secretName: restic}"
)

var (
	both        = []string{dbClaim, webClaim}
	bySnapshot  = backend{"snapshot", snapshot.New(), snapshotBackup, fromNightly, both, snapshotAct, "Failed/BackupNotUsable"}
	byVolSync   = backend{"volsync", volsync.New(), volsyncNightly, repository, []string{webClaim}, volsyncAct, "Failed/NoSnapshotFound"}
	byVelero    = backend{"velero", velero.New(""), veleroBackup, fromNightly, both, veleroAct, "Failed/VeleroRestorePartiallyFailed"}
	allBackends = []backend{bySnapshot, byVolSync, byVelero}
)

func snapshotObject(name, rest string) string {
	return fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s}, %s}`, name, rest)
}

func snapshotBackup(c *cluster) {
	nightly := c.Operation("nightly", opsv1alpha1.TypeBackup, "")
	nightly.Begin()
	for _, claim := range both {
		c.Patch(snapshotObject(nightly.ObjectName(claim), "status: {readyToUse: true}"))
	}
	c.Want(nightly.Observe(), "Succeeded/VolumeSnapshotReady")
}

// snapshotAct has only failure to add: the cluster fills a claim as it provisions it.
func snapshotAct(r *restore) {
	if claim := r.claim(webClaim); r.doomed && claim != nil && claim.Spec.DataSource != nil && claim.Spec.VolumeName == "" {
		r.lazy = true
		r.Patch(snapshotObject(claim.Spec.DataSource.Name, "status: {readyToUse: false}"))
	}
}

func replication(kind string, operation *ct.Operation, status string) string {
	return fmt.Sprintf(`{apiVersion: volsync.backube/v1alpha1, kind: Replication%s, metadata: {name: %s}, status: {%s}}`, kind, operation.ObjectName(), status)
}

func synced(operation *ct.Operation, logs string) string {
	return fmt.Sprintf("lastManualSync: %q, latestMoverStatus: {result: Successful, logs: %q}", operation.Operation.UID, logs)
}

const resticSecret = `{apiVersion: v1, kind: Secret, metadata: {name: restic}}`

func volsyncNightly(c *cluster) {
	c.Add(resticSecret)
	volsyncBackup(c, "nightly", webClaim)
}

// volsyncBackup stores a restic snapshot with the Backup's name for an ID.
func volsyncBackup(c *cluster, name, claim string) {
	c.tick()
	backup := c.Operation(name, opsv1alpha1.TypeBackup, repository+", retain: {daily: 7}, pvc: "+claim)
	backup.Begin()
	c.Patch(replication("Source", backup, synced(backup, "snapshot "+name+" saved")))
	c.Want(backup.Observe(), "Succeeded/VolSyncSucceeded")
}

func volsyncAct(r *restore) {
	if r.progress == 2 || !r.Exists(replication("Destination", r.op, "")) {
		return
	}
	switch {
	case r.progress == 0 && r.fill(webClaim, partial):
		r.progress++
	case r.progress == 1 && r.doomed:
		r.Patch(replication("Destination", r.op, synced(r.op, "No eligible snapshots found")))
		r.progress++
	case r.progress == 1 && r.fill(webClaim, backedUp):
		r.Patch(replication("Destination", r.op, synced(r.op, "restoring snapshot nightly of [/data]")))
		r.progress++
	}
}

func inVelero(kind, name, metadata, rest string) string {
	return fmt.Sprintf(`{apiVersion: velero.io/v1, kind: %s, metadata: {namespace: velero, name: %s, %s}, %s}`, kind, name, metadata, rest)
}

var podOf = map[string]string{webClaim: "web-1-x", dbClaim: "db-0"}

func veleroBackup(c *cluster) {
	nightly := c.Operation("nightly", opsv1alpha1.TypeBackup, "defaultVolumesToFsBackup: true")
	nightly.Begin()
	for claim, pod := range podOf {
		c.Add(inVelero("PodVolumeBackup", claim, fmt.Sprintf("labels: {velero.io/backup-name: %s}, annotations: {velero.io/pvc-name: %s}", nightly.ObjectName(), claim),
			"spec: {pod: {namespace: tenant, name: "+pod+"}}, status: {phase: Completed, snapshotID: abc}"))
	}
	c.Patch(inVelero("Backup", nightly.ObjectName(), "", "status: {phase: Completed}"))
	c.Want(nightly.Observe(), "Succeeded/VeleroBackupSucceeded")
}

// veleroAct is a file-system restore. Once begun it goes on to its end, and writes to whichever claim has the name.
func veleroAct(r *restore) {
	name := r.op.ObjectName()
	ours := "velero.io/restore-name: " + name
	phase := func(phase string) {
		r.Patch(inVelero("Restore", name, "", "status: {progress: {totalItems: 4}, phase: "+phase+"}"))
	}
	switch r.progress {
	case 0, 1:
		if !r.Exists(inVelero("Restore", name, "", "")) {
			return
		}
		if r.progress == 1 {
			phase("InProgress")
		}
	case 2:
		for claim, pod := range podOf {
			if r.claim(claim) == nil {
				labels := map[string]string{webClaim: ct.Release("app"), dbClaim: "workload: db"}[claim]
				r.Add(ct.PendingClaim(claim, ours+", "+labels))
			}
			helper := podOn(pod, claim)
			key, value, _ := strings.Cut(ours, ": ")
			helper.Labels, helper.Spec.NodeName = map[string]string{key: value}, "node"
			r.Must(r.Client.Create(r.T.Context(), helper))
		}
	case 3:
		if !r.fill(webClaim, partial) || !r.fill(dbClaim, partial) {
			return
		}
	case 4:
		if r.doomed {
			phase("PartiallyFailed")
			break
		}
		for claim := range podOf {
			r.fill(claim, backedUp)
			r.Add(inVelero("PodVolumeRestore", claim, fmt.Sprintf("labels: {%s, velero.io/pvc-uid: %s}", ours, r.claim(claim).UID), "status: {phase: Completed}"))
		}
		phase("Completed")
	default:
		return
	}
	r.progress++
}

// scheduled returns a Pod without a controller that holds a claim.
func scheduled(name string, phase corev1.PodPhase) *corev1.Pod {
	pod := podOn(name, webClaim)
	pod.Spec.NodeName, pod.Status.Phase = "node", phase
	return pod
}
