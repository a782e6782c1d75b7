package inplace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
)

// step is a stage of the work, and the reason of the Running condition meanwhile.
// A later release reads it from the checkpoint, so never rename one.
type step string

// The way forward, in order.
const (
	stepHold   step = "SuspendingRelease"
	stepRetain step = "RetainingVolumes"
	stepStop   step = "StoppingWorkloads"
	stepDelete step = "DeletingClaims"
	stepBegin  step = "StartingRestore"
	stepFill   step = "RestoringVolumes"
	stepClear  step = "RemovingHelpers"
	stepStart  step = "StartingWorkloads"
	// From here on there is no way back.
	stepResume step = "ResumingRelease"
)

// The way back, in order.
const (
	stepHalt    step = "StoppingRestore"
	stepDiscard step = "RemovingNewClaims"
	stepRebind  step = "RebindingVolumes"
	stepRestart step = "RestartingWorkloads"
)

// announcements say what each step does, for those who see the message without its reason.
var announcements = map[step]string{
	stepHold:    "suspending the release",
	stepRetain:  "retaining the present volumes",
	stepStop:    "stopping the workloads",
	stepDelete:  "deleting the present claims",
	stepBegin:   "starting the engine's restore",
	stepFill:    "restoring the volumes",
	stepClear:   "removing the engine's Pods",
	stepStart:   "starting the workloads",
	stepResume:  "resuming the release",
	stepHalt:    "stopping the restore",
	stepDiscard: "removing the new claims",
	stepRebind:  "binding the old volumes again",
	stepRestart: "starting the workloads on the old volumes",
}

// The reasons that a Restore ends with, beside the engine's own.
const (
	reasonRestored        = "RestoredInPlace"
	reasonNotReady        = "RestoredButNotReady"
	reasonUndone          = "RestoreUndone"
	reasonVersion         = "ChartVersionMismatch"
	reasonNoRelease       = "ReleaseNotFound"
	reasonNotReplaceable  = "ClaimNotReplaceable"
	reasonDisturbed       = "RestoreDisturbed"
	reasonEngineAPIIsGone = "EngineRemoved"
)

// state is the checkpoint.
type state struct {
	Step  step        `json:"step,omitempty"`
	Since metav1.Time `json:"since,omitzero"`
	// Engine is the checkpoint of the engine's restore.
	Engine *runtime.RawExtension `json:"engine,omitempty"`

	// Release is the HelmRelease to hold. A placeholder has none.
	Release string `json:"release,omitempty"`
	// ChartVersion is the version that will run on the restored data.
	ChartVersion string `json:"chartVersion,omitempty"`
	// ReadyTimeout is how long the application gets to come up once its data is settled.
	ReadyTimeout metav1.Duration `json:"patience"`
	Workloads    []workload      `json:"workloads,omitempty"`
	Claims       []replacedClaim `json:"claims,omitempty"`
	// Caveats end the message of a success.
	Caveats []string `json:"caveats,omitempty"`

	// Retained names the volumes that are, or are about to be, kept from deletion.
	Retained []string `json:"retained,omitempty"`
	// Begun says that the engine may have been started.
	Begun bool `json:"begun,omitempty"`
	// Exposed says that the application, or another's Pod, may have written to the new claims.
	Exposed bool `json:"exposed,omitempty"`
	// Failure is why the work is being undone, unless it was told to stop.
	Failure *failure `json:"failure,omitempty"`
	// Lost names the claims whose old volumes someone else has deleted or taken.
	Lost []string `json:"lost,omitempty"`
}

// Format implements engines.Checkpoint.
func (state) Format() engines.Format {
	return engines.Format{Kind: "RestoreInPlace", Version: 1}
}

type failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// machine is one call's view of a restore in place.
type machine struct {
	state
	run     engines.Run
	restore Restore
	// namespace is as it was when the call began.
	namespace *claims.Namespace
}

// advance takes the stored step, as far as it goes without waiting.
func (m *machine) advance(ctx context.Context) (engines.Result, error) {
	take, known := map[step]func(context.Context) (engines.Result, error){
		stepHold: m.hold, stepRetain: m.retain, stepStop: m.stop, stepDelete: m.deleteClaims, stepBegin: m.begin,
		stepFill: m.fill, stepClear: m.clear, stepStart: m.start, stepResume: m.resume,
		stepHalt: m.halt, stepDiscard: m.discard, stepRebind: m.rebind, stepRestart: m.restart,
	}[m.Step]
	if m.Step == "" {
		return m.enter(stepHold), nil
	}
	if !known {
		return engines.Result{}, fmt.Errorf("step %s is of a later release of the controller, which must finish this restore", m.Step)
	}
	var err error
	if m.namespace, err = claims.Read(ctx, m.run.Client, m.run.Operation.Namespace); err != nil {
		return engines.Result{}, err
	}
	result, err := take(ctx)
	if m.reversible() && refusal.Final(err) {
		// Trying again would only keep the application down until the timeout.
		return m.fail(claims.ReasonObjectRefused, "the cluster refused a step: %v", err), nil
	}
	return result, err
}

// abort turns back, if that is still possible.
func (m *machine) abort(ctx context.Context) (engines.Result, error) {
	switch {
	case m.Step == "":
		return engines.Report(engines.Stopped, reasonUndone, "Nothing was changed"), nil
	case m.reversible():
		return m.enter(stepHalt), nil
	case m.Step == stepResume:
		m.ReadyTimeout.Duration = 0
	}
	return m.advance(ctx)
}

func (m *machine) reversible() bool {
	return slices.Contains([]step{stepHold, stepRetain, stepStop, stepDelete, stepBegin, stepFill, stepClear, stepStart}, m.Step)
}

// enter has a step stored. The next call takes it.
func (m *machine) enter(next step) engines.Result {
	m.Step, m.Since = next, metav1.NewTime(m.run.Clock.Now())
	return m.wait("%s", announcements[next])
}

// wait stays at the step.
func (m *machine) wait(format string, args ...any) engines.Result {
	result := m.report(engines.Running, string(m.Step), format, args...)
	if m.Failure != nil {
		result.Message += "; the restore is being undone: " + m.Failure.Message
	}
	result.WakeOn = m.watchApplication()
	if m.Step == stepResume || m.Step == stepRestart {
		result.RecheckAfter = m.ReadyTimeout.Duration - m.run.Clock.Since(m.Since.Time)
	}
	return result
}

// fail turns back.
func (m *machine) fail(reason, format string, args ...any) engines.Result {
	// The limit leaves room to say what became of the data.
	m.Failure = &failure{Reason: reason, Message: oneline.Of(fmt.Sprintf(format, args...), 640)}
	return m.enter(stepHalt)
}

func (m *machine) report(outcome engines.Outcome, reason, format string, args ...any) engines.Result {
	result := engines.Report(outcome, reason, format, args...)
	result.Checkpoint = m.state
	result.Undoing = slices.Contains([]step{stepHalt, stepDiscard, stepRebind, stepRestart}, m.Step)
	result.Outputs = map[string]string{Output: strings.Join(m.Retained, ",")}
	return result
}

func (m *machine) mayWaitForReadiness() bool {
	return m.run.Clock.Since(m.Since.Time) < m.ReadyTimeout.Duration
}

// withEngineDetails adds to a Result what the engine's restore said of its objects.
func withEngineDetails(result, of engines.Result) engines.Result {
	maps.Copy(result.Outputs, of.Outputs)
	result.EngineRef, result.LogsRef, result.Progress = of.EngineRef, of.LogsRef, of.Progress
	return result
}
