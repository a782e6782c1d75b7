package operation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/deployer"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// callTimeout bounds one call of an engine.
	callTimeout = 30 * time.Second
	// errorRefresh is how often the status follows an error whose text changes with each try.
	errorRefresh = time.Minute
)

// engineMethod is one of the engine's methods from Prepare to Cleanup.
type engineMethod func(context.Context, engines.Run) (engines.Result, error)

// newRun describes an Operation to its engine. Instance is whichever now has the target's name.
func (r *reconciler) newRun(ctx context.Context, op *opsv1alpha1.Operation, instance *appsv1alpha1.ApplicationInstance) (engines.Run, error) {
	run := engines.Run{
		Operation: op, ControllerNamespace: r.ownNamespace, Client: r.live, Config: r.config, Clock: r.clock, KeepLog: r.keepLog, Exec: r.exec,
	}
	run.Deployer = sync.OnceValues(func() (client.Client, error) { return deployer.Client(r.config, r.live, op.Namespace) })
	run.MayPause = func(ctx context.Context) (bool, error) { return r.mayPause(ctx, op) }
	if instance != nil && instance.UID == op.Status.Admitted.TargetUID {
		run.Target = policy.Released(instance)
	}
	cluster, err := readCluster(ctx, r.cache)
	if cluster != nil {
		run.ClusterID = cluster.Spec.ClusterID
	}
	return run, err
}

// call runs one method of the engine, and watches what it says it waits for. The requester hears of an error through an Event.
func (r *reconciler) call(ctx context.Context, method engineMethod, run engines.Run) (engines.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	op := run.Operation
	run.Operation = op.DeepCopy()
	result, err := method(ctx, run)
	if err == nil && result.Outcome == "" {
		err = errors.New("no outcome was reported")
	}
	if err == nil {
		err = r.wakeOn(requestFor(op), result.WakeOn)
	}
	if err != nil {
		if !isRoutine(err) {
			r.event(op, corev1.EventTypeWarning, reasonEngineError, r.describeError(err))
		}
		return engines.Result{}, err
	}
	return result, nil
}

// showError puts an engine's error into the status of an unfinished Operation, and returns it.
func (r *reconciler) showError(ctx context.Context, op *opsv1alpha1.Operation, err error) error {
	memory := r.memory.of(op)
	isErrorShown := policy.BlockedReason(op) == reasonEngineError || strings.HasPrefix(runningCondition(&op.Status).Message, r.errorPrefix())
	if isRoutine(err) || isErrorShown && r.clock.Since(memory.errorShownAt) < errorRefresh {
		return err
	}
	memory.errorShownAt = r.clock.Now()
	saveErr := r.save(ctx, op, func(s status) {
		switch classify(s.OperationStatus) {
		case stateWaiting:
			s.set(opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, reasonEngineError, r.describeError(err))
		case stateStarting, stateTakingOver:
			s.setRunning(runningCondition(s.OperationStatus).Reason, r.describeError(err))
		default:
			s.setRunning(reasonEngineError, r.describeError(err))
		}
	})
	return errors.Join(err, saveErr)
}

// isRoutine is true of a lost race and of a shutdown, which are no news to the requester.
func isRoutine(err error) bool {
	return apierrors.IsConflict(err) || errors.Is(err, context.Canceled)
}

func (r *reconciler) errorPrefix() string {
	return fmt.Sprintf("Engine %s will try again: ", r.engine.Name())
}

func (r *reconciler) describeError(err error) string {
	return r.errorPrefix() + err.Error()
}

// describeWork names the engine's object for a message, as in "Job tenant/migrate-1a2b".
func (r *reconciler) describeWork(op *opsv1alpha1.Operation) string {
	if ref := op.Status.EngineRef; ref != nil {
		return ref.Kind + " " + strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/")
	}
	return "what engine " + string(r.engine.Name()) + " made"
}
