package workflow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// exitHandlerGrace is how long a stopped Workflow may run its exit handlers. It is well
	// within the five minutes that a namespace's deletion waits.
	exitHandlerGrace = 3 * time.Minute
	// pickUpGrace covers an Argo controller that is just creating a new Workflow's first Pods.
	pickUpGrace = 15 * time.Second
)

// checkpoint is stored once the Workflow is being stopped.
type checkpoint struct {
	StoppingSince metav1.Time `json:"stoppingSince,omitzero"`
}

// Format implements engines.Checkpoint.
func (checkpoint) Format() engines.Format {
	return engines.Format{Kind: "Workflow", Version: 1}
}

// Observe implements engines.Engine.
func (Engine) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	found, pods, err := look(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if found.gone() {
		return pods.Settle(engines.Vanished(workflowKind.Kind, run.ObjectName())), pods.DeleteActive(ctx, run)
	}
	result := found.report()
	// Argo ends a Workflow at its deadline, or when stopped, before its Pods have ended.
	if result.Outcome != engines.Running {
		return pods.Settle(result), nil
	}
	return result, nil
}

// Stop implements engines.Engine. Exit handlers get to run, for a while.
func (Engine) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	found, pods, err := look(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	stopped := engines.Report(engines.Stopped, reasonStopped, "Workflow %s was stopped", run.ObjectName())
	if found.gone() {
		return pods.Settle(stopped), pods.DeleteActive(ctx, run)
	}
	saved := checkpoint{StoppingSince: metav1.NewTime(run.Clock.Now())}
	if err := run.Checkpoint(&saved); err != nil {
		return engines.Result{}, err
	}
	waited := run.Clock.Since(saved.StoppingSince.Time)

	result := found.report()
	switch {
	case result.Outcome != engines.Running:
		if found.Spec.Shutdown != "" && result.Outcome == engines.Failed {
			stopped.Progress = result.Progress
			result = stopped
		}
		if waited >= exitHandlerGrace {
			err = pods.DeleteActive(ctx, run)
		}
		result = pods.Settle(result)
	case found.Status.Phase == "" && found.Spec.Shutdown == shutdownTerminate && waited >= pickUpGrace:
		// No Argo controller is running, and one that comes later will start nothing.
		result = pods.Settle(stopped)
	default:
		strategy := shutdownStop
		if found.Status.Phase == "" || waited >= exitHandlerGrace {
			strategy = shutdownTerminate
		}
		if found.Spec.Shutdown != strategy {
			// Argo deletes the Pods that it stops, if the template has a podGC.
			pods.Active().KeepLogs(ctx, run)
		}
		err = found.shutDown(ctx, run.Client, strategy)
		result = engines.Report(engines.Running, reasonStopping, "Waiting for Argo to stop Workflow %s", found.Name)
	}
	for _, grace := range []time.Duration{exitHandlerGrace, pickUpGrace} {
		if waited < grace {
			result.RecheckAfter = grace - waited
		}
	}
	result.Checkpoint = saved
	return result, err
}

func look(ctx context.Context, run engines.Run) (*workflow, podrun.Pods, error) {
	found, err := get(ctx, run)
	if err != nil {
		return nil, nil, err
	}
	pods, err := podrun.List(ctx, run, workflowLabel)
	return found, pods, err
}

// gone is true of a Workflow that will never report an ending.
func (w *workflow) gone() bool {
	return w == nil || w.DeletionTimestamp != nil && w.report().Outcome == engines.Running
}

func (w *workflow) shutDown(ctx context.Context, writer client.Writer, strategy string) error {
	if w.Spec.Shutdown == strategy || w.Spec.Shutdown == shutdownTerminate {
		return nil
	}
	// A suspended Workflow is not looked at, even to be stopped.
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"shutdown":%q,"suspend":false}}`, strategy))
	if err := writer.Patch(ctx, engines.Partial(workflowKind, w.ObjectMeta), patch, client.FieldOwner(appsv1alpha1.ManagedByOperator)); err != nil {
		return fmt.Errorf("stopping Workflow %s: %w", w.Name, err)
	}
	return nil
}

// report classifies a Workflow by its own status.
func (w *workflow) report() engines.Result {
	var result engines.Result
	progress := w.progress()
	switch w.Status.Phase {
	case phaseSucceeded:
		result = engines.Report(engines.Succeeded, reasonSucceeded, "Workflow %s succeeded", w.Name)
		// Steps that may fail without failing the Workflow may also be cut short.
		if w.Spec.Shutdown != "" && progress != nil && progress.Completed < progress.Total {
			result = engines.Report(engines.Failed, reasonFailed, "Workflow %s was shut down before all of its steps were done", w.Name)
		}
	case phaseFailed, phaseError:
		result = engines.Report(engines.Failed, reasonFailed, "Workflow %s failed: %s%s", w.Name, w.Status.Message, w.stepDetail(phaseFailed, phaseError))
	case phaseRunning:
		result = engines.Report(engines.Running, reasonRunning, "Workflow %s is running%s", w.Name, w.stepDetail("Pending"))
		if w.suspended() {
			result = engines.Report(engines.Running, reasonSuspended, "Workflow %s is suspended until it is resumed in Argo", w.Name)
		}
	case "":
		result = engines.Report(engines.Running, reasonPending, "Waiting for Argo's workflow controller to pick up Workflow %s", w.Name)
	default:
		result = engines.Report(engines.Running, reasonPending, "Workflow %s is pending: %s", w.Name, w.Status.Message)
	}
	result.Progress = progress
	return result
}

func (w *workflow) progress() *opsv1alpha1.Progress {
	progress := &opsv1alpha1.Progress{}
	_, err := fmt.Sscanf(w.Status.Progress, "%d/%d", &progress.Completed, &progress.Total)
	if err != nil || progress.Total <= 0 || progress.Completed < 0 || progress.Completed > progress.Total {
		return nil
	}
	return progress
}

func (w *workflow) suspended() bool {
	return w.Spec.Suspend || slices.ContainsFunc(slices.Collect(maps.Values(w.Status.Nodes)), func(n node) bool {
		return n.Type == "Suspend" && n.Phase == phaseRunning
	})
}

// stepDetail is a clause on the first Pod in one of the phases. Of a step that failed,
// the Workflow's own message often gives only an identifier.
func (w *workflow) stepDetail(phases ...string) string {
	for _, id := range slices.Sorted(maps.Keys(w.Status.Nodes)) {
		n := w.Status.Nodes[id]
		news := n.Message != "PodInitializing" && n.Message != "ContainerCreating" && !strings.Contains(w.Status.Message, n.Message)
		if n.Type == "Pod" && slices.Contains(phases, n.Phase) && news {
			return fmt.Sprintf("; step %s: %s", n.DisplayName, n.Message)
		}
	}
	return ""
}
