package volsync

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	reasonNoRepository = "RepositoryNotFound"
	reasonMoverFailed  = "VolSyncFailed"
	// errorGrace is how long VolSync may report an error while the application is down.
	errorGrace = 2 * time.Minute
)

func (restore) Contents(run engines.Run) (inplace.Contents, error) {
	var plan restorePlan
	err := run.Checkpoint(&plan)
	return inplace.Contents{Claims: []string{plan.Claim}, Origin: plan.Origin}, err
}

func (restore) Made(run engines.Run, object metav1.Object) bool {
	return run.Owns(object)
}

// checkInPlace checks what can be known beforehand, and completes the plan. VolSync offers no way to
// look into a repository, so the snapshot that the parameters choose is sought among the Backups that still exist.
func (plan *restorePlan) checkInPlace(ctx context.Context, run engines.Run, p restoreParameters) (*engines.Result, error) {
	secret := &metav1.PartialObjectMetadata{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	switch err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: p.Repository.SecretName}, secret); {
	case apierrors.IsNotFound(err):
		return new(engines.Report(engines.Failed, reasonNoRepository, "Secret %s does not exist; check repository.secretName", p.Repository.SecretName)), nil
	case apierrors.IsForbidden(err):
		// The server, which previews a restore, may read no Secret.
	case err != nil:
		return nil, fmt.Errorf("looking for Secret %s: %w", p.Repository.SecretName, err)
	}
	sources, err := backupsTo(ctx, run, p)
	if err != nil {
		return nil, err
	}
	sources = slices.DeleteFunc(sources, func(source replication) bool {
		asOf, err := time.Parse(time.RFC3339, p.RestoreAsOf)
		return err == nil && source.CreationTimestamp.After(asOf) || saved(source) == ""
	})
	if previous := int(ptr.Deref(p.Previous, 0)); previous < len(sources) {
		return plan.from(run, &sources[previous]), nil
	}
	return nil, nil
}

// identify ends a restore in place with the Backup that did store the restored snapshot. It is
// another than expected if Operations have been deleted, or snapshots forgotten.
func identify(ctx context.Context, run engines.Run, p restoreParameters, snapshot string) (engines.Result, error) {
	var plan restorePlan
	if err := run.Checkpoint(&plan); err != nil {
		return engines.Result{}, err
	}
	sources, err := backupsTo(ctx, run, p)
	if err != nil {
		return engines.Result{}, err
	}
	plan.Origin = inplace.Origin{}
	if i := slices.IndexFunc(sources, func(source replication) bool { return saved(source) == snapshot }); i >= 0 {
		if failure := plan.from(run, &sources[i]); failure != nil {
			return *failure, nil
		}
	}
	result := holds(plan.Claim, snapshot)
	result.Checkpoint = plan
	return result, nil
}

// from notes the Backup that is restored. It returns a failure if that is of another claim.
func (plan *restorePlan) from(run engines.Run, source *replication) *engines.Result {
	record := claims.ReadRecord(source)
	if other := record.Claims[0].Name; other != plan.Claim {
		return new(engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
			"restic snapshot %s is of claim %s, not of %s; give each claim its own repository", saved(*source), other, plan.Claim))
	}
	plan.Origin = inplace.OriginOf(record.Instance(run.Operation.Spec.TargetRef.Name))
	return nil
}

// progressInPlace gives up where VolSync would go on trying, since the application is down meanwhile.
func (r restore) progressInPlace(run engines.Run, object *replication) engines.Result {
	if object.Status.LatestMoverStatus.Result == "Failed" {
		return engines.Report(engines.Failed, reasonMoverFailed,
			"VolSync's mover failed; check Secret %s, or restore under another name in pvc to read the mover's log", object.Spec.Restic.Repository)
	}
	condition := meta.FindStatusCondition(object.Status.Conditions, "Synchronizing")
	if condition != nil && condition.Reason == "Error" && run.Clock.Since(condition.LastTransitionTime.Time) >= errorGrace {
		return engines.Report(engines.Failed, reasonMoverFailed, "VolSync keeps failing: %s", condition.Message)
	}
	return r.progress(object)
}
