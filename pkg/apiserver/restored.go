package apiserver

import (
	"context"
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/externaletcd"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// repairRestored outdates the objects of a store that has been restored, before any controller can see them.
// It takes the embedded etcd, or nil.
func repairRestored(ctx context.Context, o *Options, etcd *embeddedetcd.Server, kinds []*store.REST) error {
	repair := func(before uint64) error {
		klog.InfoS("The store has been restored from a snapshot")
		for _, kind := range kinds {
			if err := kind.OutdateAll(ctx, before, outdate); err != nil {
				return fmt.Errorf("repairing the restored store: %w", err)
			}
		}
		return nil
	}
	if etcd != nil {
		return etcd.AfterRestore(func() error { return repair(math.MaxUint64) })
	}
	return externaletcd.AfterRestore(ctx, o.recommended.Etcd.StorageConfig, repair)
}

// outdate keeps an object, which the cluster has moved on from, from repeating or destroying anything.
// It returns false for one that is better built anew.
func outdate(object store.Object) bool {
	switch object := object.(type) {
	case *appsv1alpha1.ApplicationInstance:
		if object.Spec.Mode != appsv1alpha1.ModePlaceholder {
			// The controller compares it with its release.
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, policy.StoreRestoredAnnotation, policy.RestoreMark(object))
		}
	case *opsv1alpha1.Operation:
		retainData(object)
		if !object.Status.Phase.Terminal() {
			failUnfinished(object)
		}
	case *opsv1alpha1.OperationSchedule:
		holdRetention(&object.ObjectMeta, object.Spec.Retention)
		// The ticks since may have run. Without this time it owes none, and only a Backup is safe to repeat.
		if object.Spec.Operation.Type != opsv1alpha1.TypeBackup {
			object.Status.NextScheduleTime, object.Status.ObservedGeneration = nil, object.Generation
		}
	case *opsv1alpha1.FleetOperation:
		holdRetention(&object.ObjectMeta, object.Spec.Retention)
		outdateFleet(object)
	case *opsv1alpha1.RestorePoint:
		// It may have been pinned since, or its deletion called off. The engines know, and the controller lists it again.
		return false
	}
	return true
}

// holdRetention keeps a retention, which may be nil, from deleting the backups that a wider one has kept since.
func holdRetention(owner *metav1.ObjectMeta, retention *opsv1alpha1.Retention) {
	if retention != nil {
		metav1.SetMetaDataAnnotation(owner, opsv1alpha1.RetentionHeldAnnotation, policy.ReasonStoreRestored)
	}
}

// retainData keeps a TTL, a history limit or a deletion that was under way from taking a backup that someone has chosen to keep since.
func retainData(op *opsv1alpha1.Operation) {
	if op.Spec.Type == opsv1alpha1.TypeBackup && op.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete {
		op.Spec.DeletionPolicy = opsv1alpha1.DeletionPolicyRetain
		op.Generation++
	}
}

// failUnfinished ends an Operation that may have run since. It would start again, or go on from a step that is long past.
func failUnfinished(op *opsv1alpha1.Operation) {
	message := fmt.Sprintf("The store was restored from a snapshot in which this Operation was %s. "+
		"It may have run since, so it is never run again; check the application before you create another", op.Status.Phase)
	setStoreRestored(&op.Status.Conditions, op.Generation, message)
	policy.Finish(&op.Status, opsv1alpha1.PhaseFailed, metav1.Now())
}

// outdateFleet ends a run that may have gone on since. The Operations that it has created since are lost, and it would create them again.
func outdateFleet(fleet *opsv1alpha1.FleetOperation) {
	status := &fleet.Status
	if fleet.Spec.Operation.Type != opsv1alpha1.TypeBackup {
		// As for a schedule, the ticks since may have run.
		status.NextScheduleTime, status.ObservedGeneration = nil, fleet.Generation
	}
	awaitsItsOnlyRun := status.Phase == opsv1alpha1.FleetPending && fleet.Spec.Schedule == ""
	if !status.Phase.Unfinished() && !awaitsItsOnlyRun {
		return
	}
	message := fmt.Sprintf("The store was restored from a snapshot in which this FleetOperation was %s. "+
		"Its run may have gone on since, so it is not taken up again; check the instances before you start another", status.Phase)
	setStoreRestored(&status.Conditions, fleet.Generation, message)
	status.Phase = opsv1alpha1.FleetFailed
	if run := status.Run; run != nil {
		run.FinishedAt, run.SoakingSince = new(metav1.Now()), nil
	}
}

// setStoreRestored gives an Operation or a FleetOperation the conditions of work that the restore has ended.
func setStoreRestored(conditions *[]metav1.Condition, generation int64, message string) {
	for _, condition := range []metav1.Condition{
		{Type: opsv1alpha1.ConditionFailed, Status: metav1.ConditionTrue, Message: message},
		{Type: opsv1alpha1.ConditionRunning, Status: metav1.ConditionFalse},
		{Type: opsv1alpha1.ConditionBlocked, Status: metav1.ConditionFalse},
	} {
		condition.Reason, condition.ObservedGeneration = policy.ReasonStoreRestored, generation
		meta.SetStatusCondition(conditions, condition)
	}
	meta.RemoveStatusCondition(conditions, opsv1alpha1.ConditionCancelled)
}
