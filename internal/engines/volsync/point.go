package volsync

import (
	"context"
	"encoding/json"

	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// factRepository pins, as JSON, the repository of a RestorePoint, for a Restore that names none.
const factRepository = "repository"

// Admit also finds the repository of a RestorePoint.
func (r restore) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	var p restoreParameters
	if err := request.Parameters(&p); err != nil {
		return engines.Admission{}, err
	}
	named, err := r.mover.Admit(ctx, request)
	if err != nil || p.RestorePoint == "" {
		return named, err
	}
	point, admission, err := claims.AdmitPoint(ctx, request, p.RestorePoint)
	admission.Rights = append(admission.Rights, named.Rights...)
	if point == nil {
		return admission, err
	}
	secret := ptr.Deref(point.Status.EngineRef, opsv1alpha1.ObjectReference{}).Name
	switch {
	case point.Namespace != request.Operation.Namespace:
		return claims.RefusePoint(admission, point.Name,
			"is held by VolSync, which reads a repository only with a Secret of its own namespace; "+
				"back the instance up with engine velero or snapshot, or copy Secret %s here and restore with repository.secretName",
			secret), nil
	case p.Repository.SecretName != "" && p.Repository.SecretName != secret:
		return claims.RefusePoint(admission, point.Name,
			"is in the repository of Secret %s; leave repository out, or name that one", secret), nil
	case p.Repository.SecretName != "":
		return admission, nil
	}
	shelf := bundle.Shelf{Namespace: request.ControllerNamespace, Operation: point.Status.Source.OperationUID, Purpose: bundle.OfBackup}
	description, err := shelf.DescriptionFrom(ctx, request.Reader, point.Namespace)
	if err != nil && !bundle.IsUnreadable(err) {
		return admission, err
	}
	store := repositoryParameter{SecretName: secret}
	if description != nil && description.Repository != nil && description.Repository.Secret == secret {
		used := description.Repository
		store.CustomCA = customCA{SecretName: used.CASecret, ConfigMapName: used.CAConfigMap, Key: used.CAKey}
	} else {
		// Only a ConfigMap says that the Backup went there, and whoever can write one could name any Secret in it.
		admission.Rights = append(admission.Rights, rightTo(request, "get", "", "secrets", secret, claims.PointKey))
	}
	pinned, err := json.Marshal(store)
	admission.Facts[factRepository] = string(pinned)
	return admission, err
}

// restoreParametersOf returns a Restore's parameters, with the repository of its RestorePoint.
func restoreParametersOf(run engines.Run) (p restoreParameters, err error) {
	err = run.Parameters(&p)
	if pinned := run.Operation.Status.Admitted.Facts[factRepository]; pinned != "" && err == nil {
		err = json.Unmarshal([]byte(pinned), &p.Repository)
	}
	return p, err
}

// chooseBackup returns the snapshot that a Restore asks for, and the Backup that tells what the repository holds.
func chooseBackup(
	ctx context.Context, run engines.Run, p restoreParameters,
) (chosen choice, last attempt, failure *engines.Result, err error) {
	if failure, err := claims.CheckPoint(ctx, run); failure != nil || err != nil {
		return chosen, last, failure, err
	}
	attempts, err := readAttempts(ctx, run, p.Repository.SecretName)
	if err != nil {
		return chosen, last, nil, err
	}
	point := claims.PointOf(run)
	if point == nil {
		backups := historyOf(attempts)
		return backups.choose(p.selection()), backups.lastOf(run.Target.Name), nil, nil
	}
	own := attempts[string(point.Operation)]
	if own.Snapshot == "" || own.End.IsZero() {
		return chosen, last, new(engines.Report(engines.Failed, claims.ReasonBackupNotFound,
			"ConfigMap %s no longer records the Backup of RestorePoint %s; restore with repository and restoreAsOf",
			historyName(p.Repository.SecretName), point.Name)), nil
	}
	return choice{selection: selection{AsOf: own.End}, expected: own}, own, nil, nil
}

// checkRestored fails a Restore of a RestorePoint for which VolSync has taken another snapshot, as it does if that one is forgotten.
func checkRestored(run engines.Run, attempts map[string]attempt, snapshot string) *engines.Result {
	point := claims.PointOf(run)
	if point == nil || attempts[string(point.Operation)].Snapshot == snapshot {
		return nil
	}
	return new(engines.Report(engines.Failed, claims.ReasonBackupNotFound,
		"the repository no longer holds the snapshot of RestorePoint %s, which a later Backup's retain may have forgotten; choose another",
		point.Name))
}

// describe keeps, where no tenant can forge it, what a Backup's RestorePoint says of the application and the repository.
func describe(ctx context.Context, run engines.Run, store repositoryParameter) error {
	description, err := bundle.Describe(ctx, run)
	if err != nil {
		return err
	}
	ca := store.CustomCA
	description.Repository = &bundle.Repository{
		Secret: store.SecretName, CASecret: ca.SecretName, CAConfigMap: ca.ConfigMapName, CAKey: ca.Key,
	}
	// Without a Description the point says less, and the backup holds the same.
	_, err = bundle.Shelve(ctx, run, bundle.Captured{Description: description})
	return err
}

// dropDescription clears the Shelf of a Backup that has ended without success, and passes its report on.
func dropDescription(ctx context.Context, run engines.Run, result engines.Result, err error) (engines.Result, error) {
	if err != nil || result.Outcome == engines.Running || result.Outcome == engines.Succeeded {
		return result, err
	}
	return result, bundle.ShelfOf(run, bundle.OfBackup).Clear(ctx, run.Client)
}
