package snapshot

import (
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var _ staging.BundleSource = stager{}

// shelve keeps the application's manifest, values and Secrets for as long as the snapshots, and notes in the plan what it left out.
func (p *backupPlan) shelve(ctx context.Context, run engines.Run) error {
	captured, err := bundle.Capture(ctx, run)
	if err != nil {
		return err
	}
	// An application that started from it would find its other claims empty.
	if slices.ContainsFunc(p.Instances, func(instance claims.InstanceRecord) bool { return len(instance.Claims) > len(p.Claims) }) {
		captured = bundle.Captured{Description: captured.Description.OnlyVolumes()}
	}
	caveats, err := bundle.Shelve(ctx, run, captured)
	for _, caveat := range caveats {
		if !slices.Contains(p.Caveats, caveat) {
			p.Caveats = append(p.Caveats, caveat)
		}
	}
	return err
}

func backupShelf(run engines.Run, operation types.UID) bundle.Shelf {
	return bundle.Shelf{Namespace: run.ControllerNamespace, Operation: operation, Purpose: bundle.OfBackup}
}

// Describe implements staging.BundleSource. A tenant can label a snapshot with any Operation's UID,
// so a Description counts only if it is of the snapshots' own namespace, and of the instance that is restored.
func (stager) Describe(ctx context.Context, run engines.Run) (*bundle.Description, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return nil, err
	}
	snapshots, failure, err := sources(ctx, run, p)
	if failure != nil || err != nil || len(snapshots) == 0 {
		// Fill says what has become of them.
		return nil, err
	}
	operation := snapshots[0].Labels[opsv1alpha1.OperationLabel]
	isOfAnother := func(s snapshotv1.VolumeSnapshot) bool { return s.Labels[opsv1alpha1.OperationLabel] != operation }
	if operation == "" || slices.ContainsFunc(snapshots, isOfAnother) {
		return nil, nil
	}
	description, err := backupShelf(run, types.UID(operation)).DescriptionFrom(ctx, run.Client, snapshotsNamespace(run))
	if description == nil || description.Source.Instance != claims.SourceInstance(run) {
		return nil, err
	}
	return description, nil
}

// FetchBundle implements staging.BundleSource.
func (s stager) FetchBundle(ctx context.Context, run engines.Run, _ staging.Area) (*bundle.Captured, engines.Result, error) {
	var captured *bundle.Captured
	description, err := s.Describe(ctx, run)
	if description != nil {
		captured, err = backupShelf(run, description.Source.OperationUID).Get(ctx, run.Client)
	}
	switch {
	case err != nil && !bundle.IsUnreadable(err):
		return nil, engines.Result{}, err
	case captured == nil:
		return nil, *unusable("the backup is gone, or its copy of the application's values and Secrets in namespace %s "+
			"is missing or damaged; nothing was restored: choose another backup, or restore only the volumes", run.ControllerNamespace), nil
	}
	return captured, engines.Report(engines.Succeeded, "", "the application's values and Secrets have been read"), nil
}
