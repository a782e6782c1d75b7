package velero

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var _ staging.BundleSource = stager{}

// fetchName is that of the Velero Restore that brings the parts, and of its rules.
func fetchName(run engines.Run) string {
	return run.ObjectName("bundle")
}

// Describe implements staging.BundleSource. A Backup of a whole namespace describes only the instance that it was taken for.
func (s stager) Describe(ctx context.Context, run engines.Run) (*bundle.Description, error) {
	var work stagePlan
	if err := run.Checkpoint(&work); err != nil {
		return nil, err
	}
	backup, err := find[backupObject](ctx, s.velero, run.Client, backupKind, work.Backup)
	if backup == nil || backup.UID != work.BackupUID {
		// Fill says that it is gone.
		return nil, err
	}
	record := claims.ReadRecord(backup)
	if record == nil || originOf(backup).namespace != work.Source {
		return nil, nil
	}
	description, err := descriptionOf(backup)
	instance := instanceIn(record, backup, run)
	if description == nil || instance == nil || instance.Name != description.Source.Instance {
		return nil, err
	}
	return description, nil
}

// descriptionOf returns nil for a Backup without a Description. One that was written for another Backup counts as damaged.
func descriptionOf(backup *backupObject) (*bundle.Description, error) {
	description, err := bundle.DecodeDescription(backup.Annotations[bundle.DescriptionAnnotation])
	if description != nil && !isFrom(backup, description.Source) {
		return nil, bundle.ErrDamaged
	}
	return description, err
}

// isFrom reports whether a Backup was made by the Operation, and of the very namespace, that a source names.
func isFrom(backup *backupObject, source opsv1alpha1.RestorePointSource) bool {
	isOfOperation := backup.Labels[opsv1alpha1.OperationLabel] == string(source.OperationUID)
	isOfNamespace := source.Namespace != "" && originOf(backup) == origin{namespace: source.Namespace, uid: string(source.NamespaceUID)}
	return isOfOperation && isOfNamespace
}

// FetchBundle implements staging.BundleSource. Velero restores the parts alone, into the Area's namespace.
func (s stager) FetchBundle(ctx context.Context, run engines.Run, area staging.Area) (*bundle.Captured, engines.Result, error) {
	var work stagePlan
	if err := run.Checkpoint(&work); err != nil {
		return nil, engines.Result{}, err
	}
	description, err := s.Describe(ctx, run)
	switch {
	case bundle.IsUnreadable(err):
		return nil, unusable("the record of the application in Velero Backup %s %v", work.Backup, err), nil
	case err != nil:
		return nil, engines.Result{}, err
	case !description.HoldsApplication():
		return nil, unusable("Velero Backup %s is gone, or no longer holds the application's values and Secrets", work.Backup), nil
	}
	object, err := find[restoreObject](ctx, s.velero, run.Client, restoreKind, fetchName(run))
	switch {
	case err != nil:
		return nil, engines.Result{}, err
	case object == nil:
		result, err := s.requestParts(ctx, run, work, area, description)
		return nil, result, err
	case !run.Owns(object):
		return nil, engines.Vanished("Velero Restore", object.Name), nil
	}
	result := object.Status.resultAt(restoreKind, object.ObjectMeta, run.Clock.Now())
	result.Message, result.Progress = "reading the application's values and Secrets: "+result.Message, nil
	if result.Outcome == engines.Running {
		return nil, result, nil
	}
	parts, err := listParts(ctx, run.Client, area.Namespace, description.Source.OperationUID)
	if err != nil {
		return nil, engines.Result{}, err
	}
	// The digest is the proof, whatever Velero says of other Secrets with that label.
	if captured, err := description.Assemble(parts); err == nil {
		return &captured, engines.Report(engines.Succeeded, "", "the application's values and Secrets have been read"), nil
	}
	if result.Outcome == engines.Succeeded {
		return nil, unusable("the Secrets with the label %s, which carry the application's values and Secrets, are missing from "+
			"Velero Backup %s or were changed; nothing was restored: choose another backup, or restore only the volumes",
			bundle.PartLabel, work.Backup), nil
	}
	result, err = s.judge(ctx, run, restoreKind, object.ObjectMeta, object.Status, result, area.Namespace)
	return nil, result, err
}

func (s stager) requestParts(
	ctx context.Context, run engines.Run, work stagePlan, area staging.Area, description *bundle.Description,
) (engines.Result, error) {
	object := s.newRestore(run, fetchName(run), work.Backup, work.Source, area.Namespace)
	spec := &object.Spec
	spec.IncludedResources, spec.IncludeClusterResources, spec.RestorePVs = []string{secretsResource}, new(false), new(false)
	spec.OrLabelSelectors = []metav1.LabelSelector{partsSelector(description.Source.OperationUID)}
	// Velero keeps finalizers, and one that a tenant has added would keep the Area's namespace for ever.
	rules := []rule{{conditions{GroupResource: secretsResource}, []patch{set("/metadata/finalizers", []string{})}}}
	if err := s.storeRules(ctx, run, object, rules); err != nil {
		return claims.Refused("ConfigMap", object.Name, err)
	}
	return s.create(ctx, run, object)
}
