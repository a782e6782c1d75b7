package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// backlog holds the items whose Operation the last survey found due, and that have not been tried since.
type backlog struct {
	items []fleetpolicy.Item
	// uncounted is how many more failures the run has than the cache's index shows.
	uncounted int
}

// fillBacklog lets namespaces take turns, since an engine may serve one of each at a time.
// Troubled instances come last, so that an error which only they meet holds up no other.
func (s *survey) fillBacklog() {
	if len(s.due) == 0 {
		return
	}
	turn, taken := make(map[types.NamespacedName]int, len(s.items)), map[string]int{}
	for _, item := range s.items[:s.endOfStage()] {
		turn[item.Key()] = taken[item.Namespace]
		taken[item.Namespace]++
		if s.isTroubled(item) {
			turn[item.Key()] = math.MaxInt
		}
	}
	slices.SortStableFunc(s.due, func(a, b fleetpolicy.Item) int { return cmp.Compare(turn[a.Key()], turn[b.Key()]) })
	s.memory.backlog.items = s.due
}

func (s *survey) isTroubled(item fleetpolicy.Item) bool {
	return s.run.troubled.Has(item.Key())
}

// createDue creates Operations until maxParallel of them wait for their turn. It reports whether another pass is needed at once.
func (r *Reconciler) createDue(ctx context.Context, m *memory) (hasMore bool, err error) {
	for range writesPerPass {
		if len(m.backlog.items) == 0 || m.hasHalted() || m.ledger.startable() >= int(ptr.Deref(m.fleet.Spec.MaxParallel, 1)) {
			return false, nil
		}
		item := m.backlog.items[0]
		m.backlog.items = m.backlog.items[1:]
		if err := r.create(ctx, m, item); err != nil {
			m.run.troubled.Insert(item.Key())
			m.run.lastTrouble = oneline.Of(err.Error(), maxMessage)
			if apierrors.IsConflict(err) {
				// The FleetOperation or the instance has changed since the survey, and the next will see how.
				return false, nil
			}
			return false, err
		}
		m.run.troubled.Delete(item.Key())
		if m.run.refusals[item.Key()] != nil && m.hasHalted() {
			// Pending Operations go on starting until the status shows a refusal, so that can't wait.
			m.fleet, m.backlog.items = nil, nil
			return true, nil
		}
	}
	return true, nil
}

func (m *memory) hasHalted() bool {
	spec := &m.fleet.Spec
	hasLimit := fleetpolicy.Halts(spec, math.MaxInt32)
	return hasLimit && fleetpolicy.Halts(spec, int32(m.indexedFailures()+m.backlog.uncounted))
}

func (m *memory) indexedFailures() int {
	return len(m.ledger.indexed(failedKey(m.run.number)))
}

// create returns no error for a refusal, which it notes as a failure or a skip.
func (r *Reconciler) create(ctx context.Context, m *memory, item fleetpolicy.Item) error {
	op := fleetpolicy.OperationFor(m.fleet, item.Instance, item.Stage)
	refused, err := r.createOnce(ctx, m, op)
	if refused == nil {
		return err
	}
	cause := refusal.Cause(refused)
	message := oneline.Of(cmp.Or(cause.Message, refused.Error()), maxMessage)
	skipReason, err := r.reasonToSkip(ctx, item.Instance, refused)
	switch {
	case err != nil:
		return err
	case skipReason != "":
		m.run.refusals[item.Key()] = &policy.Refusal{Reason: skipReason, Message: message}
	default:
		reason := cmp.Or(string(cause.Type), opsv1alpha1.ReasonOperationRefused)
		m.run.fail(opsv1alpha1.FleetInstance{Namespace: item.Namespace, Name: item.Name, Reason: reason, Message: message})
		m.backlog.uncounted++
	}
	return nil
}

// createOnce creates an Operation unless it exists. It tells the server's final refusal from an error that may pass.
func (r *Reconciler) createOnce(ctx context.Context, m *memory, op *opsv1alpha1.Operation) (refused, err error) {
	err = r.client.Create(ctx, op)
	if apierrors.IsAlreadyExists(err) {
		// The name is reserved, so this is an earlier try of ours.
		err = r.live.Get(ctx, client.ObjectKeyFromObject(op), op)
	}
	switch {
	case err == nil:
		m.ledger.note(op)
		return nil, nil
	case refusal.Final(err) || isNamespaceGone(err):
		return err, nil
	}
	m.ledger.doubt(op)
	return nil, operationError("creating", op, err)
}

func isNamespaceGone(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	return isStatus && apierrors.IsNotFound(err) && ptr.Deref(status.ErrStatus.Details, metav1.StatusDetails{}).Kind == "namespaces"
}

// skipReasons holds the refusals that only say what a plan would have said, had the caches been current.
var skipReasons = map[metav1.CauseType]string{
	opsv1alpha1.CauseNoNewerVersion:    fleetpolicy.SkipUpToDate,
	opsv1alpha1.CauseVersionHasFailed:  fleetpolicy.SkipVersionHasFailed,
	opsv1alpha1.CauseEditHeld:          fleetpolicy.SkipEditHeld,
	opsv1alpha1.CauseNamespaceNotGated: opsv1alpha1.ReasonNamespaceNotGated,
}

// reasonToSkip returns nothing for a refusal that counts as a failure.
func (r *Reconciler) reasonToSkip(ctx context.Context, planned *appsv1alpha1.ApplicationInstance, refused error) (string, error) {
	if reason := skipReasons[refusal.Cause(refused).Type]; reason != "" {
		return reason, nil
	}
	if isNamespaceGone(refused) || apierrors.HasStatusCause(refused, corev1.NamespaceTerminatingCause) {
		return fleetpolicy.SkipBeingDeleted, nil
	}
	instance, err := r.readInstance(ctx, client.ObjectKeyFromObject(planned))
	if err == nil && (instance == nil || instance.UID != planned.UID || instance.DeletionTimestamp != nil) {
		return fleetpolicy.SkipBeingDeleted, nil
	}
	return "", err
}

// readInstance asks the server, and returns nil if it has no such instance.
func (r *Reconciler) readInstance(ctx context.Context, key client.ObjectKey) (*appsv1alpha1.ApplicationInstance, error) {
	instance := &appsv1alpha1.ApplicationInstance{}
	if err := r.live.Get(ctx, key, instance); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading ApplicationInstance %s: %w", key, err)
	}
	return instance, nil
}
