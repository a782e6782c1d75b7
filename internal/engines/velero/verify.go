package velero

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// verify looks for proof that each claim got its data, after Velero has said Completed.
func verify(ctx context.Context, run engines.Run, work plan, result engines.Result, transfers []transfer) (engines.Result, error) {
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	names := sets.New(work.Claims...)
	for _, claim := range namespace.Claims {
		if !work.Recorded && claim.Labels[restoreNameLabel] == run.ObjectName() {
			names.Insert(claim.Name)
		}
	}
	stages := map[claims.Filling][]string{}
	for _, name := range sets.List(names) {
		stage, err := filling(ctx, run, namespace.Claim(name), work, transfers)
		if err != nil {
			return engines.Result{}, err
		}
		stages[stage] = append(stages[stage], name)
	}
	switch {
	case len(stages[claims.Unfilled]) > 0:
		result.Outcome, result.Reason = engines.Failed, claims.ReasonVolumesMissed
		result.Message += fmt.Sprintf(", but restored no data to %s: the backup holds none, or the claim existed already, or the filters left it or its Pod out",
			claims.Join(stages[claims.Unfilled]))
	case len(stages[claims.Provisioning]) > 0:
		result.Outcome, result.Reason = engines.Running, reason(restoreKind, "InProgress")
		result.WakeOn = run.WatchAll(engines.ClaimKind, snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshot"))
		result.Message += fmt.Sprintf("; waiting for the driver to fill %s", claims.Join(stages[claims.Provisioning]))
	case len(stages[claims.AwaitingConsumer]) > 0:
		result.Reason = claims.ReasonAwaitingConsumer
		result.Message += fmt.Sprintf("; the storage class fills %s when a Pod first uses %s, so keep the backup until then",
			claims.Join(stages[claims.AwaitingConsumer]), engines.Plural(len(stages[claims.AwaitingConsumer]), "it", "each"))
	default:
		result.Message += fmt.Sprintf(", and restored the data of %s", engines.Count(names.Len(), "volume"))
	}
	return result, nil
}

// filling says whether this Restore gave a claim its data, by staging or by any of Velero's four ways.
func filling(ctx context.Context, run engines.Run, claim *corev1.PersistentVolumeClaim, work plan, transfers []transfer) (claims.Filling, error) {
	if claim == nil || claim.DeletionTimestamp != nil {
		return claims.Unfilled, nil
	}
	if volume, isStaged := work.Volumes[claim.Name]; isStaged {
		switch {
		case claim.Spec.VolumeName != volume || claim.Status.Phase == corev1.ClaimLost:
			return claims.Unfilled, nil
		case claim.Status.Phase != corev1.ClaimBound:
			return claims.Provisioning, nil
		}
		return claims.Filled, nil
	}
	restored := func(object metav1.Object) bool { return object.GetLabels()[restoreNameLabel] == run.ObjectName() }
	for _, t := range transfers {
		byFiles := t.Labels[claimUIDLabel] == string(claim.UID)
		byMover := t.Spec.TargetVolume.Namespace == claim.Namespace && t.Spec.TargetVolume.PVC == claim.Name && restored(claim)
		if t.completed() && (byFiles || byMover) {
			return claims.Filled, nil
		}
	}
	if !restored(claim) {
		return claims.Unfilled, nil
	}
	if slices.Contains(work.Empty, claim.Name) {
		return claims.Filled, nil
	}
	if source := claim.Spec.DataSource; source != nil && source.Kind == "VolumeSnapshot" {
		var snapshot snapshotv1.VolumeSnapshot
		err := run.Client.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: source.Name}, &snapshot)
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return claims.Unfilled, fmt.Errorf("reading VolumeSnapshot %s: %w", source.Name, err)
		}
		if !restored(&snapshot) {
			return claims.Unfilled, nil
		}
		stage, err := claims.FillingOf(ctx, run.Client, claim)
		if stage == claims.AwaitingConsumer && (snapshot.Status == nil || !isTrue(snapshot.Status.ReadyToUse)) {
			stage = claims.Provisioning
		}
		return stage, err
	}
	// A provider's plugin restores the volume itself. So does Velero a retained one that it has no data of.
	if work.ProviderSnapshots && claim.Spec.VolumeName != "" {
		volume, err := claims.Volume(ctx, run.Client, claim)
		if volume == nil {
			return claims.Provisioning, err
		}
		if restored(volume) {
			return claims.Filled, nil
		}
	}
	return claims.Unfilled, nil
}
