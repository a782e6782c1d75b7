package volsync

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// restoringLine is how restic says which snapshot it restores, and when that was taken.
var restoringLine = regexp.MustCompile(`(?mi)^\s*restoring <?snapshot (\w+)(?: of .* at (\S+ \S+ [-+]\d{4}))?`)

// planRestore chooses a snapshot, and says what claim and mover it needs. It returns a plan or a failure.
func planRestore(
	ctx context.Context, run engines.Run, p restoreParameters, namespace *claims.Namespace,
) (*restorePlan, *engines.Result, error) {
	chosen, last, failure, err := chooseBackup(ctx, run, p)
	if failure != nil || err != nil {
		return nil, failure, err
	}
	policy, err := readNamespacePolicy(ctx, run)
	if err != nil {
		return nil, nil, err
	}
	application, like := namespace.Application(run.Target), last.claim()
	if like.Name == "" {
		like = guessOriginal(p.PVC, namespace, application)
	}
	if size, err := resource.ParseQuantity(p.Capacity); err == nil {
		like.Size = size
	}
	stored := &restorePlan{plan: plan{Claim: cmp.Or(p.PVC, like.Name)}, Like: like, Selection: chosen.selection}
	if stored.Claim == "" {
		return nil, new(engines.Report(engines.Failed, reasonAmbiguous,
			"nothing says which claim the repository holds; name the claim in pvc")), nil
	}
	user := userOf(namespace, application, slices.Concat([]string{stored.Claim, like.Name}, application.Claims)...)
	stored.settings = p.or(chosen.expected.settings).or(last.settings).or(policy.defaults(user))
	if failure := policy.checkUser(stored.Mover.identity, user, stored.Claim); failure != nil {
		return nil, failure, nil
	}
	if !stored.Mover.isRoot() {
		stored.Caveats = nonEmpty(stored.Mover.ownersCaveat(policy.isPrivileged))
	}
	if !policy.isPrivileged {
		stored.Mover.identity = stored.Mover.forNewVolume(user)
	}
	if n := len(chosen.passedOver); n > 0 {
		stored.Caveats = append(stored.Caveats, fmt.Sprintf("the snapshot is from before %s %s, which did not succeed",
			engines.Plural(n, "Backup", "Backups"), claims.Join(chosen.passedOver)))
	}
	stored.Caveats = append(stored.Caveats, claims.StartCaveats(run, chosen.expected.Record, stored.Claim)...)
	if p.InPlace {
		if failure := stored.from(run, p, chosen.expected); failure != nil {
			return nil, failure, nil
		}
	}
	return stored, nil, nil
}

// guessOriginal describes the claim that a repository without known Backups holds: the application's only claim, or the named one.
func guessOriginal(name string, namespace *claims.Namespace, application claims.Application) claims.ClaimRecord {
	if all := slices.Concat(application.Claims, application.Missing); len(all) == 1 {
		name = all[0]
	}
	if claim := namespace.Claim(name); claim != nil {
		return claims.RecordClaim(claim)
	}
	for _, workload := range application.Workloads {
		if template := workload.Template(name); template != nil {
			return claims.RecordClaim(template)
		}
	}
	if slices.Contains(application.Missing, name) {
		return claims.ClaimRecord{Name: name}
	}
	return claims.ClaimRecord{}
}

// from notes the Backup that is restored in place, which may be unknown. It returns a failure if that is of another claim.
func (r *restorePlan) from(run engines.Run, p restoreParameters, backup attempt) *engines.Result {
	r.Origin = staging.Origin{}
	switch other := backup.claim().Name; other {
	case "":
		return nil
	case r.Claim:
		r.Origin = staging.OriginOf(backup.Record.Instance(claims.SourceInstance(run)))
		return nil
	default:
		return new(engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
			"restic snapshot %s is of claim %s, not of %s, as ConfigMap %s records; give each claim its own repository",
			backup.Snapshot, other, r.Claim, historyName(p.Repository.SecretName)))
	}
}

func (r *restorePlan) sizeUnknown() engines.Result {
	return engines.Report(engines.Failed, reasonSizeUnknown, "nothing says how large claim %s must be; set capacity", r.Claim)
}

// destination returns the spec that fills a claim, which is like data.
func (r *restorePlan) destination(
	ctx context.Context, run engines.Run, p restoreParameters, claim string, data claims.ClaimRecord,
) (replicationSpec, error) {
	options, err := r.restic(ctx, run, p.Repository, data)
	options.CopyMethod, options.DestinationPVC, options.CleanupCachePVC = copyDirect, claim, true
	options.RestoreAsOf, options.Previous = r.Selection.AsOf, r.Selection.Previous
	return replicationSpec{Restic: options}, err
}

// verdict judges a finished mover by its log, since VolSync calls a run that restored nothing, or a partial snapshot, a success.
// The snapshot is another than expected if some have been forgotten, so the plan is brought up to date.
func (r *restorePlan) verdict(ctx context.Context, run engines.Run, p restoreParameters, object *replication) (engines.Result, error) {
	logs, secret := object.Status.LatestMoverStatus.Logs, p.Repository.SecretName
	if strings.Contains(logs, "No eligible snapshots found") {
		return engines.Report(engines.Failed, reasonNoSnapshot, "the repository in Secret %s holds no snapshot that matches, "+
			"other than those of Backups that did not succeed, so nothing was restored; check the Secret, restoreAsOf and previous", secret), nil
	}
	restored := restoringLine.FindStringSubmatch(logs)
	if restored == nil {
		return mover{kind: destinationKind}.unconfirmed(object, "restored"), nil
	}
	attempts, err := readAttempts(ctx, run, secret)
	if err != nil {
		return engines.Result{}, err
	}
	if failure := checkRestored(run, attempts, restored[1]); failure != nil {
		return *failure, nil
	}
	// A time that can't be read is before every Backup.
	taken, _ := time.Parse("2006-01-02 15:04:05 -0700", restored[2])
	backup, isKnown := historyOf(attempts).maker(restored[1], taken)
	if isKnown && backup.Snapshot != restored[1] {
		return engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
			"restic snapshot %s may be partial, as it is from a failed attempt of Backup %s; set restoreAsOf to %s for the one before",
			restored[1], backup.Operation, backup.Start.Add(-time.Second).UTC().Format(time.RFC3339)), nil
	}
	const unknown = "no Backup on record made that snapshot, so it may be partial or of another chart version"
	if !isKnown && !slices.Contains(r.Caveats, unknown) {
		r.Caveats = append(r.Caveats, unknown)
	}
	if p.InPlace {
		if failure := r.from(run, p, backup); failure != nil {
			return *failure, nil
		}
	}
	result := engines.Report(engines.Succeeded, reasonSucceeded, "claim %s holds restic snapshot %s", r.Claim, restored[1])
	result.Checkpoint = r
	return result, nil
}
