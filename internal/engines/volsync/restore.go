package volsync

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	reasonNoSnapshot  = "NoSnapshotFound"
	reasonSizeUnknown = "CapacityUnknown"
)

// restoringLine is how restic says which snapshot it restores.
var restoringLine = regexp.MustCompile(`(?mi)^\s*restoring <?snapshot (\w+)`)

// restore creates the claim itself: one that VolSync made would be deleted with the ReplicationDestination.
type restore struct {
	mover
}

type restorePlan struct {
	Claim    string                     `json:"claim"`
	Like     claims.ClaimRecord         `json:"like"`
	Identity *corev1.PodSecurityContext `json:"identity,omitempty"`
	Origin   inplace.Origin             `json:"origin,omitzero"`
}

// Format implements engines.Checkpoint.
func (restorePlan) Format() engines.Format {
	return engines.Format{Kind: "VolSyncRestore", Version: 1}
}

func (r restore) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	application := namespace.Application(run.Target)
	like, err := original(ctx, run, p, namespace, application)
	if err != nil {
		return engines.Result{}, err
	}
	if size, err := resource.ParseQuantity(p.Capacity); err == nil {
		like.Size = size
	}
	name := cmp.Or(p.PVC, like.Name)
	switch users := namespace.Users(name); {
	case name == "":
		return engines.Report(engines.Failed, reasonAmbiguous, "nothing says which claim the repository holds; name the new claim in pvc"), nil
	case p.InPlace && name != like.Name:
		return engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
			"the repository in Secret %s is not known to hold claim %s; name in pvc the application's claim that was backed up to it", p.Repository.SecretName, name), nil
	case namespace.Claim(name) != nil && !p.InPlace:
		return claims.Exists([]string{name}, "or name a new claim in pvc"), nil
	case len(users) > 0 && !p.InPlace:
		return engines.Report(engines.Failed, claims.ReasonClaimInUse,
			"Pod %s waits for claim %s, and would start before the data is there; scale its workload to zero first", users[0].Name, name), nil
	case like.Size.IsZero():
		return engines.Report(engines.Failed, reasonSizeUnknown, "nothing says how large claim %s must be; set capacity", name), nil
	}
	plan := restorePlan{Claim: name, Like: like, Identity: identity(application, slices.Concat([]string{name, like.Name}, application.Claims)...)}
	if p.InPlace {
		plan.Like = like.NoSmallerThan(namespace.Claim(name))
		if failure, err := plan.checkInPlace(ctx, run, p); failure != nil || err != nil {
			return ptr.Deref(failure, engines.Result{}), err
		}
	}
	result := r.announce(run, plan, "restoring %s", name)
	result.Outputs["pvcName"] = name
	return result, nil
}

// backupsTo returns the target's Backups to the repository that have a record, newest first.
func backupsTo(ctx context.Context, run engines.Run, p restoreParameters) ([]replication, error) {
	sources, err := engines.List[replication](ctx, run.Client, sourceKind,
		client.InNamespace(run.Operation.Namespace), client.MatchingLabels{appsv1alpha1.InstanceLabel: run.Operation.Spec.TargetRef.Name})
	if err != nil {
		return nil, fmt.Errorf("listing ReplicationSources: %w", err)
	}
	slices.SortFunc(sources, func(a, b replication) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return slices.DeleteFunc(sources, func(source replication) bool {
		record := claims.ReadRecord(&source)
		return record == nil || len(record.Claims) != 1 || source.Spec.Restic.Repository != p.Repository.SecretName
	}), nil
}

// original describes the claim that the repository holds, as well as is known: from the
// target's last Backup to it, or a StatefulSet's template, or the application's only claim.
func original(ctx context.Context, run engines.Run, p restoreParameters, namespace *claims.Namespace, application claims.Application) (claims.ClaimRecord, error) {
	sources, err := backupsTo(ctx, run, p)
	if err != nil {
		return claims.ClaimRecord{}, err
	}
	if len(sources) > 0 {
		return claims.ReadRecord(&sources[0]).Claims[0], nil
	}
	name := p.PVC
	if all := slices.Concat(application.Claims, application.Missing); len(all) == 1 {
		name = all[0]
	}
	if claim := namespace.Claim(name); claim != nil {
		return claims.RecordClaim(claim), nil
	}
	for _, workload := range application.Workloads {
		if template := workload.Template(name); template != nil {
			return claims.RecordClaim(template), nil
		}
	}
	if slices.Contains(application.Missing, name) {
		return claims.ClaimRecord{Name: name}, nil
	}
	return claims.ClaimRecord{}, nil
}

func (r restore) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	var plan restorePlan
	if err := run.Checkpoint(&plan); err != nil {
		return engines.Result{}, err
	}
	failure, err := claims.Create(ctx, run, plan.Like.New(run.Operation.Namespace, plan.Claim, run.Labels()))
	if err != nil {
		return engines.Result{}, err
	}
	if failure != nil {
		return *failure, nil
	}
	result, err := r.create(ctx, run, replicationSpec{Restic: restic{
		Repository:           p.Repository.SecretName,
		CopyMethod:           copyDirect,
		DestinationPVC:       plan.Claim,
		RestoreAsOf:          p.RestoreAsOf,
		Previous:             p.Previous,
		CleanupCachePVC:      true,
		MoverSecurityContext: plan.Identity,
	}}, nil)
	if result.Outcome == engines.Failed {
		return r.discard(ctx, run, result)
	}
	return result, err
}

func (r restore) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	object, err := r.get(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if object == nil || object.DeletionTimestamp != nil && !done(run, object) {
		return r.discard(ctx, run, engines.Vanished(r.kind.Kind, run.ObjectName()))
	}
	logs := object.Status.LatestMoverStatus.Logs
	// VolSync calls this a success.
	if done(run, object) && strings.Contains(logs, "No eligible snapshots found") {
		return r.discard(ctx, run, engines.Report(engines.Failed, reasonNoSnapshot,
			"the repository in Secret %s holds no snapshot that matches, so nothing was restored; check the Secret, restoreAsOf and previous", object.Spec.Restic.Repository))
	}
	name := object.Spec.Restic.DestinationPVC
	claim, err := claims.Own(ctx, run, name)
	switch restored := restoringLine.FindStringSubmatch(logs); {
	case err != nil:
		return engines.Result{}, err
	case claim == nil || claim.DeletionTimestamp != nil:
		// VolSync would go on, and write into the next claim of that name.
		if err := r.delete(ctx, run, object); err != nil {
			return engines.Result{}, err
		}
		return engines.Vanished("claim", name), nil
	case !done(run, object) && p.InPlace:
		return r.progressInPlace(run, object), nil
	case !done(run, object):
		return r.progress(object), nil
	case restored == nil:
		return r.unconfirmed(object, "restored"), nil
	case p.InPlace:
		return identify(ctx, run, p, restored[1])
	default:
		return holds(name, restored[1]), nil
	}
}

func holds(claim, snapshot string) engines.Result {
	return engines.Report(engines.Succeeded, reasonSucceeded, "claim %s holds restic snapshot %s", claim, snapshot)
}

func (r restore) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, err := r.get(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if done(run, object) {
		return r.Observe(ctx, run)
	}
	result, err := r.remove(ctx, run, engines.Stopped)
	if err != nil || result.Outcome == engines.Running {
		return result, err
	}
	return r.discard(ctx, run, result)
}

// discard deletes the claim of a restore that did not finish, so that no application
// starts on it. One that a Pod uses already may hold new data, and stays.
func (restore) discard(ctx context.Context, run engines.Run, result engines.Result) (engines.Result, error) {
	var plan restorePlan
	if err := run.Checkpoint(&plan); err != nil {
		return engines.Result{}, err
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	claim := namespace.Claim(plan.Claim)
	if claim == nil || !run.Owns(claim) {
		return result, nil
	}
	for _, pod := range namespace.Users(claim.Name) {
		if !run.Owns(&pod) {
			result.Message += fmt.Sprintf("; claim %s lacks the backup's data, and was kept because Pod %s uses it", claim.Name, pod.Name)
			return result, nil
		}
	}
	result.Message += fmt.Sprintf("; the unfinished claim %s was deleted", claim.Name)
	return result, engines.Delete(ctx, run.Client, claim)
}
