package volsync

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	topFolderCaveat = "the owner and mode of the volume's top folder are not stored"
	// setgidCaveat is for the want of CAP_FSETID, which no mover has.
	setgidCaveat = "setgid comes back only for the mover's own groups"
)

// savedLine is how restic says that it has stored a snapshot.
var savedLine = regexp.MustCompile(`(?mi)^\s*snapshot (\w+) saved`)

type backup struct {
	mover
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
	if failure, err := checkCopyMethod(ctx, run, namespace, claim, p); failure != nil || err != nil {
		return ptr.Deref(failure, engines.Result{}), err
	}
	policy, err := readNamespacePolicy(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	user := userOf(namespace, namespace.Application(run.Target), claim.Name)
	stored := backupPlan{
		plan:   plan{Claim: claim.Name, settings: p.or(policy.defaults(user))},
		Record: claims.Record{Instances: []claims.InstanceRecord{instance}, Claims: []claims.ClaimRecord{claims.RecordClaim(claim)}},
	}
	if failure := policy.checkUser(stored.Mover.identity, user, claim.Name); failure != nil {
		return *failure, nil
	}
	earlier, err := readHistory(ctx, run, p.Repository.SecretName)
	if err != nil {
		return engines.Result{}, err
	}
	stored.Caveats = nonEmpty(stored.Mover.ownersCaveat(policy.isPrivileged), topFolderCaveat, sharingCaveat(earlier, claim.Name))
	return b.announce(run, stored, "backing up %s", claim.Name), nil
}

// checkCopyMethod fails where VolSync would wait for ever, or copy nothing.
func checkCopyMethod(
	ctx context.Context, run engines.Run, namespace *claims.Namespace, claim *corev1.PersistentVolumeClaim, p backupParameters,
) (*engines.Result, error) {
	volume, err := claims.Volume(ctx, run.Client, claim)
	if err != nil {
		return nil, err
	}
	const remedy = "set copyMethod to Direct"
	switch method, users := p.copyMethod(), namespace.Users(claim.Name); {
	case ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
		return new(engines.Report(engines.Failed, reasonBlockVolume,
			"claim %s is a block device, and restic copies files; use engine snapshot or velero", claim.Name)), nil
	case method == copySnapshot:
		failure, err := claims.CheckSnapshotSource(ctx, run.Client, claim, p.VolumeSnapshotClassName, remedy)
		if err != nil || failure.Outcome == engines.Failed {
			return &failure, err
		}
	case method != copyDirect && volume != nil && volume.Spec.CSI == nil:
		return new(engines.Report(engines.Failed, claims.ReasonNotCSI,
			"claim %s is not on a CSI volume, so it can't be cloned; %s", claim.Name, remedy)), nil
	case method == copyDirect && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) && len(users) > 0:
		return new(engines.Report(engines.Failed, claims.ReasonClaimInUse,
			"claim %s is ReadWriteOncePod, and Pod %s has it; set copyMethod to Snapshot, or stop the instance", claim.Name, users[0].Name)), nil
	}
	return nil, nil
}

func sharingCaveat(earlier history, claim string) string {
	last := earlier.choose(selection{}).expected.claim().Name
	if last == "" || last == claim {
		return ""
	}
	return fmt.Sprintf("the repository's last Backup was of claim %s, whose snapshots retain forgets too", last)
}

func (b backup) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	result, err := b.start(ctx, run)
	return dropDescription(ctx, run, result, err)
}

func (b backup) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	result, err := b.observe(ctx, run)
	return dropDescription(ctx, run, result, err)
}

func (b backup) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	result, err := b.stop(ctx, run)
	return dropDescription(ctx, run, result, err)
}

func (b backup) start(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, stored, err := readBackup(run)
	if err != nil {
		return engines.Result{}, err
	}
	annotations, err := stored.Record.Annotations()
	if err != nil {
		return engines.Result{}, err
	}
	shape := stored.settings
	if p.copyMethod() == copyDirect {
		shape.Mover.identity = shape.Mover.forLiveVolume()
	}
	options, err := shape.restic(ctx, run, p.Repository, attempt{Record: &stored.Record}.claim())
	if err != nil {
		return engines.Result{}, err
	}
	options.CopyMethod, options.VolumeSnapshotClassName, options.Retain = p.copyMethod(), p.VolumeSnapshotClassName, &p.Retain
	// Clears the stale lock that a cancelled run can leave. Live locks stay.
	options.Unlock = string(run.Operation.UID)
	// VolSync counts the days from the creation of the object, and ours run once.
	options.PruneIntervalDays = new(int32(0))
	if err := describe(ctx, run, p.Repository); err != nil {
		return engines.Result{}, err
	}
	// From here on the repository may get a partial snapshot.
	if err := updateHistory(ctx, run, p.Repository.SecretName, func(*attempt) bool { return true }); err != nil {
		return claims.Refused("ConfigMap", historyName(p.Repository.SecretName), err)
	}
	result, err := b.create(ctx, run, replicationSpec{SourcePVC: stored.Claim, Restic: options}, annotations)
	if result.Outcome == engines.Failed {
		return result, forgetAttempt(ctx, run, p)
	}
	return result, err
}

// closeAttempt notes the end of a Backup that did not succeed. One that never began is not on record, and stays off it.
func closeAttempt(ctx context.Context, run engines.Run, p backupParameters) error {
	_, attempts, err := storedAttempts(ctx, run, p.Repository.SecretName)
	if _, hasBegun := attempts[string(run.Operation.UID)]; err != nil || !hasBegun {
		return err
	}
	return updateHistory(ctx, run, p.Repository.SecretName, func(own *attempt) bool {
		own.End = metav1.NewTime(run.Clock.Now())
		return true
	})
}

// forgetAttempt is for a Backup that certainly has stored nothing.
func forgetAttempt(ctx context.Context, run engines.Run, p backupParameters) error {
	return updateHistory(ctx, run, p.Repository.SecretName, func(*attempt) bool { return false })
}

func (b backup) observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, stored, err := readBackup(run)
	if err != nil {
		return engines.Result{}, err
	}
	object, err := b.get(ctx, run)
	switch {
	case err != nil:
		return engines.Result{}, err
	case stored.Failure != nil:
		return b.stop(ctx, run)
	case done(run, object):
		return b.finish(ctx, run, p, stored, object)
	case object == nil || object.DeletionTimestamp != nil:
		return stored.giveUp(engines.Vanished(b.kind.Kind, b.name(run)), stored), nil
	}
	result, err := b.progress(ctx, run, object)
	if result.Outcome == engines.Failed {
		result.Message = fmt.Sprintf("claim %s was not backed up: %s", stored.Claim, result.Message)
		return stored.giveUp(result, stored), nil
	}
	return result, err
}

// finish reads the mover's log, since VolSync calls a run that stored nothing a success.
func (b backup) finish(
	ctx context.Context, run engines.Run, p backupParameters, stored *backupPlan, object *replication,
) (engines.Result, error) {
	if err := deleteCache(ctx, run, object); err != nil {
		return engines.Result{}, err
	}
	snapshot := saved(*object)
	if snapshot == "" && strings.Contains(object.Status.LatestMoverStatus.Logs, "Directory is empty") {
		empty := engines.Report(engines.Failed, reasonVolumeEmpty,
			"claim %s is empty, so VolSync stored nothing; a restore would bring back an older snapshot, or none", stored.Claim)
		return empty, forgetAttempt(ctx, run, p)
	}
	err := updateHistory(ctx, run, p.Repository.SecretName, func(own *attempt) bool {
		own.End = cmp.Or(own.End, metav1.NewTime(run.Clock.Now()))
		if snapshot != "" {
			own.Snapshot, own.Record, own.settings = snapshot, &stored.Record, stored.settings
			own.Retain = &p.Retain
		}
		return true
	})
	// A Restore would pass over a Backup whose success is not on record.
	if err != nil {
		return claims.Refused("ConfigMap", historyName(p.Repository.SecretName), err)
	}
	if snapshot == "" {
		return b.unconfirmed(object, "saved"), nil
	}
	return succeeded(fmt.Sprintf("claim %s is stored as restic snapshot %s", stored.Claim, snapshot), append(stored.Caveats, setgidCaveat)), nil
}

// deleteCache frees the quota that a finished mover's cache takes. VolSync keeps it for a next run, and there is none.
func deleteCache(ctx context.Context, run engines.Run, object *replication) error {
	var made corev1.PersistentVolumeClaimList
	if err := run.Client.List(ctx, &made, client.InNamespace(object.Namespace), madeByVolSync); err != nil {
		return fmt.Errorf("listing VolSync's claims: %w", err)
	}
	for _, claim := range made.Items {
		if isCache(&claim, object) {
			return engines.Delete(ctx, run.Client, &claim)
		}
	}
	return nil
}

func (b backup) stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, stored, err := readBackup(run)
	if err != nil {
		return engines.Result{}, err
	}
	object, err := b.get(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if done(run, object) && stored.Failure == nil {
		return b.finish(ctx, run, p, stored, object)
	}
	result, err := b.remove(ctx, run, engines.Stopped)
	if err != nil || result.Outcome == engines.Running {
		return result, err
	}
	// An attempt without an end hides every later snapshot, but no refusal may hold up the stop.
	if err := closeAttempt(ctx, run, p); err != nil && !refusal.Final(err) {
		return engines.Result{}, fmt.Errorf("recording the Backup: %w", err)
	}
	return stored.outcome(result), nil
}

// saved returns the restic snapshot that a Backup stored, if any.
func saved(source replication) string {
	if match := savedLine.FindStringSubmatch(source.Status.LatestMoverStatus.Logs); match != nil {
		return match[1]
	}
	return ""
}
