package volsync

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	reasonAmbiguous   = "ClaimAmbiguous"
	reasonVolumeEmpty = "VolumeEmpty"
	reasonBlockVolume = "BlockVolume"
)

// savedLine is how restic says that it has stored a snapshot.
var savedLine = regexp.MustCompile(`(?mi)^\s*snapshot (\w+) saved`)

type backup struct {
	mover
}

type backupPlan struct {
	Claim    string                     `json:"claim"`
	Record   claims.Record              `json:"record"`
	Identity *corev1.PodSecurityContext `json:"identity,omitempty"`
}

// Format implements engines.Checkpoint.
func (backupPlan) Format() engines.Format {
	return engines.Format{Kind: "VolSyncBackup", Version: 1}
}

func (b backup) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p backupParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	instance := namespace.RecordInstance(run.Target)
	instance.Workloads = nil
	if p.PVC == "" && len(instance.Claims) > 1 {
		return engines.Report(engines.Failed, reasonAmbiguous,
			"a repository holds one claim, and instance %s has %s; name one in pvc", instance.Name, claims.Join(instance.Claims)), nil
	}
	selected, failure := namespace.Select(run.Target, p.PVC)
	if failure != nil {
		return *failure, nil
	}
	claim := selected[0]
	if ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock {
		return engines.Report(engines.Failed, reasonBlockVolume, "claim %s is a block device, and restic copies files; use engine snapshot or velero", claim.Name), nil
	}
	return b.announce(run, backupPlan{
		Claim:    claim.Name,
		Record:   claims.Record{Instances: []claims.InstanceRecord{instance}, Claims: []claims.ClaimRecord{claims.RecordClaim(claim)}},
		Identity: identity(namespace.Application(run.Target), claim.Name),
	}, "backing up %s", claim.Name), nil
}

func (b backup) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p backupParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	var plan backupPlan
	if err := run.Checkpoint(&plan); err != nil {
		return engines.Result{}, err
	}
	annotations, err := plan.Record.Annotations()
	if err != nil {
		return engines.Result{}, err
	}
	return b.create(ctx, run, replicationSpec{SourcePVC: plan.Claim, Restic: restic{
		Repository:              p.Repository.SecretName,
		CopyMethod:              cmp.Or(p.CopyMethod, copySnapshot),
		VolumeSnapshotClassName: p.VolumeSnapshotClassName,
		Retain:                  &p.Retain,
		MoverSecurityContext:    plan.Identity,
		// Clears the stale lock that a cancelled run can leave. Live locks stay.
		Unlock: string(run.Operation.UID),
	}}, annotations)
}

func (b backup) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, err := b.get(ctx, run)
	switch {
	case err != nil:
		return engines.Result{}, err
	case done(run, object):
		return b.verdict(object), nil
	case object == nil || object.DeletionTimestamp != nil:
		return engines.Vanished(b.kind.Kind, run.ObjectName()), nil
	}
	return b.progress(object), nil
}

// verdict reads the mover's log, since VolSync calls a run that stored nothing a success.
func (b backup) verdict(object *replication) engines.Result {
	if snapshot := saved(*object); snapshot != "" {
		return engines.Report(engines.Succeeded, reasonSucceeded, "claim %s is stored as restic snapshot %s", object.Spec.SourcePVC, snapshot)
	}
	if strings.Contains(object.Status.LatestMoverStatus.Logs, "Directory is empty") {
		return engines.Report(engines.Failed, reasonVolumeEmpty,
			"claim %s is empty, so VolSync stored nothing; a restore would bring back an older snapshot, or none", object.Spec.SourcePVC)
	}
	return b.unconfirmed(object, "saved")
}

func (b backup) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, err := b.get(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if done(run, object) {
		return b.verdict(object), nil
	}
	return b.remove(ctx, run, engines.Stopped)
}

// saved returns the restic snapshot that a Backup stored, if any.
func saved(source replication) string {
	if match := savedLine.FindStringSubmatch(source.Status.LatestMoverStatus.Logs); match != nil {
		return match[1]
	}
	return ""
}
