package operation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// abandonAfter leaves room, within the promised five minutes, for a last Stop and Cleanup that both hang.
const abandonAfter = 3 * time.Minute

// finished looks after an Operation in a final phase: its finalizer, its expiry, and later edits.
func (r *reconciler) finished(ctx context.Context, op *opsv1alpha1.Operation) (time.Duration, error) {
	if op.DeletionTimestamp != nil {
		return r.finalize(ctx, op)
	}
	end, err := r.expiryOf(ctx, r.live, op)
	if err != nil {
		return never, err
	}
	if !end.isDue {
		// kubectl wait ignores conditions of an earlier generation.
		return end.recheckAfter, r.save(ctx, op, func(status) {})
	}
	if end.keepsBackup && op.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete {
		patch := client.MergeFromWithOptions(op.DeepCopy(), client.MergeFromWithOptimisticLock{})
		op.Spec.DeletionPolicy = opsv1alpha1.DeletionPolicyRetain
		if err := r.live.Patch(ctx, op, patch); err != nil {
			return never, client.IgnoreNotFound(err)
		}
	}
	return never, client.IgnoreNotFound(r.live.Delete(ctx, op,
		client.Preconditions{UID: &op.UID, ResourceVersion: &op.ResourceVersion}, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

func (r *reconciler) finalize(ctx context.Context, op *opsv1alpha1.Operation) (time.Duration, error) {
	if !controllerutil.ContainsFinalizer(op, opsv1alpha1.Finalizer) {
		return never, nil
	}
	if r.isParentsWayBack(op) {
		r.event(op, corev1.EventTypeNormal, reasonNeededByParent, "This Backup is deleted once its parent, which may yet restore it, has finished")
		return never, nil
	}
	history, err := readHistory(ctx, r.live, op.Namespace)
	if err != nil {
		return never, err
	}
	keptUntil := history.KeptUntil(op)
	isKept := r.clock.Now().Before(keptUntil)
	// A Restore that was cut off may hold its application until it is cleaned up, so only its record waits.
	mayHoldTarget := op.Spec.Type == opsv1alpha1.TypeRestore && op.Status.Phase != opsv1alpha1.PhaseSucceeded
	if op.Status.StartedAt != nil && op.Status.Admitted != nil && (!isKept || mayHoldTarget) {
		if after, err := r.cleanUp(ctx, op); err != nil || after > never {
			return after, err
		}
	}
	if isKept {
		r.event(op, corev1.EventTypeNormal, reasonHistoryKept,
			"The namespace's history.keepAtLeast keeps this Operation until "+keptUntil.UTC().Format(time.RFC3339))
		return r.until(keptUntil), r.save(ctx, op, func(status) {})
	}
	if err := r.detachChildren(ctx, op); err != nil {
		return never, err
	}
	patch := client.MergeFromWithOptions(op.DeepCopy(), client.MergeFromWithOptimisticLock{})
	controllerutil.RemoveFinalizer(op, opsv1alpha1.Finalizer)
	return never, client.IgnoreNotFound(r.live.Patch(ctx, op, patch))
}

// cleanUp returns never once the finalizer may go.
func (r *reconciler) cleanUp(ctx context.Context, op *opsv1alpha1.Operation) (time.Duration, error) {
	instance, err := readTarget(ctx, r.live, op)
	if err != nil {
		return never, err
	}
	run, err := r.newRun(ctx, op, instance)
	if err != nil {
		return never, err
	}
	// A restored copy may describe data that its original still stands for.
	if op.Spec.Type == opsv1alpha1.TypeBackup && op.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete && !policy.Restored(op) {
		namespace, err := read[corev1.Namespace](ctx, r.live, "", op.Namespace)
		if err != nil {
			return never, err
		}
		run.DeleteData = namespace != nil && namespace.DeletionTimestamp == nil
	}
	if run.DeleteData {
		isPinned, err := r.isBackupPinned(ctx, run)
		if err != nil {
			return never, err
		}
		run.DeleteData = !isPinned
	}
	result, cleanupErr := r.call(ctx, r.engine.Cleanup, run)
	if cleanupErr == nil && result.Outcome != engines.Running {
		if result.Outcome == engines.Failed {
			r.announceAbandoned(ctx, op, "its clean-up failed ("+oneline.Of(result.Message, maxMessage/2)+")", "may remain")
		}
		return never, nil
	}
	why, err := r.reasonToAbandon(ctx, op, op.DeletionTimestamp.Time, cleanupErr)
	if why != "" {
		r.announceAbandoned(ctx, op, why, "may remain")
		return never, nil
	}
	if err = errors.Join(cleanupErr, err); err != nil {
		return never, err
	}
	checkpoint, err := encodeCheckpoint(result)
	if err != nil {
		return never, err
	}
	after := sooner(result.RecheckAfter, maxBackoff)
	err = r.save(ctx, op, func(s status) {
		if s.record(result, checkpoint) {
			after = atOnce
		}
	})
	if result.Message != "" {
		r.event(op, corev1.EventTypeNormal, cleanReason(result.Reason, reasonInProgress), result.Message)
	}
	return after, err
}

// reasonToAbandon says why to stop waiting for an engine that was asked to stop or clean up at a given
// time, and whose last call returned callErr. It returns nothing while the namespace lives and the engine can go on.
func (r *reconciler) reasonToAbandon(ctx context.Context, op *opsv1alpha1.Operation, since time.Time, callErr error) (string, error) {
	missing := engines.Missing(r.engine, r.served)
	if len(missing) > 0 && !outlastsItsAPIs(op, callErr) && r.clock.Since(since) >= abandonAfter {
		return "the cluster no longer serves " + strings.Join(missing, ", "), nil
	}
	namespace, err := read[corev1.Namespace](ctx, r.live, "", op.Namespace)
	if err != nil {
		return "", err
	}
	if namespace == nil || namespace.DeletionTimestamp != nil && r.clock.Since(namespace.DeletionTimestamp.Time) >= abandonAfter {
		return "its namespace is being deleted", nil
	}
	return "", nil
}

// outlastsItsAPIs reports whether work must run to its end although its engine's APIs are gone. An undo
// must. So must a restore in steps, which may have stopped the application, unless it fails for lack of them.
func outlastsItsAPIs(op *opsv1alpha1.Operation, callErr error) bool {
	switch {
	case classify(&op.Status) == stateUndoing:
		return true
	case op.Spec.Type != opsv1alpha1.TypeRestore:
		return false
	case callErr != nil:
		return !meta.IsNoMatchError(callErr) && !apierrors.IsNotFound(callErr)
	}
	return len(op.Status.Steps) > 0
}

// announceAbandoned tells of what is left behind, and returns what it said.
func (r *reconciler) announceAbandoned(ctx context.Context, op *opsv1alpha1.Operation, why, state string) string {
	remains := r.describeWork(op)
	message := clean(fmt.Sprintf("Operation %s/%s no longer waits for its engine, because %s; %s %s", op.Namespace, op.Name, why, remains, state))
	log.FromContext(ctx).Info("Abandoning an Operation's engine", "why", why, "remains", remains)
	// A namespace that is being deleted takes no Events, but those about it are kept elsewhere.
	if namespace, _ := read[corev1.Namespace](ctx, r.cache, "", op.Namespace); namespace != nil && namespace.DeletionTimestamp != nil {
		r.events.Eventf(namespace, op, corev1.EventTypeWarning, reasonLeftBehind, eventAction, "%s", message)
	} else {
		r.event(op, corev1.EventTypeWarning, reasonLeftBehind, message)
	}
	return message
}
