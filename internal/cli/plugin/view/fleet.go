package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Count returns a number with its noun, such as "1 instance" or "2 instances".
func Count[N int | int32](number N, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", number, noun)
}

// FleetWork says in a few words what a FleetOperation does, such as "Upgrade of nextcloud to 6.6.3".
func FleetWork(fleetOp *opsv1alpha1.FleetOperation) string {
	selector, subject := fleetOp.Spec.Selector, "all instances"
	if selector.InstanceSelector != nil || selector.NamespaceSelector != nil {
		subject = "selected instances"
	}
	return describeWork(fleetOp.Spec.Operation.Type, cmp.Or(selector.CatalogID, subject), fleetOp.Spec.Operation.Parameters)
}

func describeWork(kind opsv1alpha1.OperationType, subject string, parameters *runtime.RawExtension) string {
	var upgrade struct {
		TargetVersion string `json:"targetVersion"`
		ToLatest      bool   `json:"toLatest"`
		ToRevision    int64  `json:"toRevision"`
	}
	if kind == opsv1alpha1.TypeUpgrade && parameters != nil {
		_ = json.Unmarshal(parameters.Raw, &upgrade) // What can't be read is left out of the summary.
	}
	work := fmt.Sprintf("%s of %s", kind, subject)
	switch {
	case upgrade.ToLatest:
		return work + " to the latest version"
	case upgrade.ToRevision > 0:
		return fmt.Sprintf("%s to revision %d", work, upgrade.ToRevision)
	case upgrade.TargetVersion != "":
		return work + " to " + brief(upgrade.TargetVersion)
	}
	return work
}

// FleetHasEnded reports whether the run of the present spec has ended, or has halted and come to rest.
func FleetHasEnded(fleetOp *opsv1alpha1.FleetOperation) bool {
	switch phase := fleetOp.Status.Phase; {
	case fleetOp.Status.ObservedGeneration < fleetOp.Generation:
		return false
	case fleet.IsCalledOff(fleetOp) && (fleetOp.Spec.Schedule != "" || phase.Unfinished()):
		return phase == opsv1alpha1.FleetCancelled
	case phase == opsv1alpha1.FleetHalted:
		return fleetOp.Status.Counts.Running == 0
	default:
		return phase == opsv1alpha1.FleetSucceeded || phase == opsv1alpha1.FleetFailed || phase == opsv1alpha1.FleetCancelled
	}
}

// FleetState says how a FleetOperation's run ended, what it is doing, or what it waits for.
func FleetState(fleetOp *opsv1alpha1.FleetOperation) State {
	status := &fleetOp.Status
	failures := Count(status.Counts.Failed, "instance") + " failed"
	if failed := holding(status.Conditions, opsv1alpha1.ConditionFailed); failed != nil && status.Counts.Failed == 0 {
		failures = failed.Message
	}
	isOver := FleetHasEnded(fleetOp) && status.Phase != opsv1alpha1.FleetHalted
	waitsForMore := !isOver || fleetOp.Spec.Schedule != ""
	switch {
	case status.Phase == opsv1alpha1.FleetCancelled && fleet.Decision(fleetOp) == opsv1alpha1.DecisionDenied:
		return State{Style: terminal.Faint, Word: "Cancelled", Message: "denied by " + fleetOp.Spec.Approvals.ApprovedBy}
	case status.Phase == opsv1alpha1.FleetCancelled:
		return State{Style: terminal.Faint, Word: "Cancelled"}
	case fleet.IsCalledOff(fleetOp) && !isOver:
		return State{Style: terminal.Warn, Word: "Stopping", Message: "its unfinished Operations are being cancelled"}
	case fleet.AwaitsApproval(fleetOp) && waitsForMore:
		return State{Style: terminal.Warn, Word: "Waiting", Reason: opsv1alpha1.ReasonAwaitingApproval}
	case status.ObservedGeneration < fleetOp.Generation:
		return State{Style: terminal.Busy, Word: "Pending", Message: "waiting for the controller"}
	case status.Phase == opsv1alpha1.FleetHalted:
		return State{terminal.Bad, "Halted", status.Stage, failures + ", so nothing more starts"}
	case fleetOp.Spec.Suspend && waitsForMore:
		return State{Style: terminal.Warn, Word: "Paused", Message: "nothing more starts"}
	case status.Phase == opsv1alpha1.FleetSucceeded:
		return succeededState(fleetOp)
	case status.Phase == opsv1alpha1.FleetFailed:
		return State{Style: terminal.Bad, Word: "Failed", Message: failures}
	case status.Phase != opsv1alpha1.FleetRunning && fleetOp.Spec.Schedule != "":
		return State{Style: terminal.Busy, Word: "Scheduled", Message: "waiting for its first run"}
	case status.Phase != opsv1alpha1.FleetRunning:
		return State{Style: terminal.Busy, Word: "Pending", Message: "waiting for the controller"}
	}
	state := State{Style: terminal.Busy, Word: "Running"}
	if len(fleetOp.Spec.Stages) > 0 {
		state.Reason = status.Stage
	}
	if blocked := holding(status.Conditions, opsv1alpha1.ConditionBlocked); blocked != nil {
		state.Style, state.Message = terminal.Warn, blocked.Message
	}
	if !SoakEnd(fleetOp).IsZero() {
		state.Style, state.Word = terminal.Busy, "Soaking"
	}
	return state
}

func currentStage(fleetOp *opsv1alpha1.FleetOperation) opsv1alpha1.FleetStage {
	i := slices.IndexFunc(fleetOp.Spec.Stages, func(stage opsv1alpha1.FleetStage) bool { return stage.Name == fleetOp.Status.Stage })
	if i < 0 {
		return opsv1alpha1.FleetStage{}
	}
	return fleetOp.Spec.Stages[i]
}

// SoakEnd returns when the present soak is over, or zero if there is none.
func SoakEnd(fleetOp *opsv1alpha1.FleetOperation) time.Time {
	run := fleetOp.Status.Run
	if fleetOp.Status.Phase != opsv1alpha1.FleetRunning || run == nil || run.SoakingSince == nil {
		return time.Time{}
	}
	return run.SoakingSince.Add(currentStage(fleetOp).Soak.Value())
}

// FleetProgress counts a run's instances, as in "12/197 succeeded, 10 running". Before a run it returns "".
func FleetProgress(fleetOp *opsv1alpha1.FleetOperation) string {
	if fleetOp.Status.Run == nil {
		return ""
	}
	counts := fleetOp.Status.Counts
	text := fmt.Sprintf("%d/%d succeeded", counts.Succeeded, counts.Total-counts.Skipped)
	for _, part := range []struct {
		number int32
		word   string
	}{{counts.Running, "running"}, {counts.Waiting, "waiting"}, {counts.Failed, "failed"}, {counts.Skipped, "skipped"}} {
		if part.number > 0 {
			text += fmt.Sprintf(", %d %s", part.number, part.word)
		}
	}
	return text
}

// FleetCause says why an instance has failed or is skipped.
func FleetCause(instance opsv1alpha1.FleetInstance) string {
	return State{Word: instance.Reason, Message: instance.Message}.String()
}

// FleetOutcome sums up a run that has ended or halted.
func FleetOutcome(fleetOp *opsv1alpha1.FleetOperation) string {
	text := fmt.Sprintf("%s ended as %s", fleetOp.Name, fleetOp.Status.Phase)
	if fleetOp.Status.Phase == opsv1alpha1.FleetHalted {
		text = fmt.Sprintf("%s has halted in stage %s", fleetOp.Name, cmp.Or(fleetOp.Status.Stage, opsv1alpha1.FleetStageRest))
	}
	// A run can fail without a failed instance, as after a restore of the store.
	detail := FleetProgress(fleetOp)
	if failed := holding(fleetOp.Status.Conditions, opsv1alpha1.ConditionFailed); failed != nil && fleetOp.Status.Counts.Failed == 0 {
		detail = failed.Message
	}
	return strings.TrimSuffix(text+": "+detail, ": ")
}

// DescribeRollback says how far an instance is on its way back. The text follows the instance's name.
func DescribeRollback(op *opsv1alpha1.Operation) string {
	switch state := OperationState(op); {
	case op.Status.Phase == opsv1alpha1.PhaseSucceeded:
		return strings.TrimSuffix("was rolled back to "+fleet.VersionOf(op).Version, " to ")
	case op.Status.Phase.Terminal():
		return fmt.Sprintf("was not rolled back: %s ended as %s", op.Name, state)
	default:
		return fmt.Sprintf("is to be rolled back by %s: %s", op.Name, state)
	}
}

// ApproveFleet returns the command that approves a FleetOperation.
func ApproveFleet(fleetOp *opsv1alpha1.FleetOperation, place Place) string {
	return place.ClusterCommand("approve", "fleetop/"+fleetOp.Name)
}

// ResumeAfterHalt returns the command that lets a halted run go on.
func ResumeAfterHalt(fleetOp *opsv1alpha1.FleetOperation, place Place) string {
	return place.ClusterCommand("fleet", "resume", fleetOp.Name, "--max-failures", fmt.Sprint(fleetOp.Status.Counts.Failed))
}

// FleetNextSteps says what can be done about a FleetOperation's state, one sentence a line.
func FleetNextSteps(fleetOp *opsv1alpha1.FleetOperation, place Place) []string {
	var steps []string
	state := FleetState(fleetOp)
	if failures := fleetOp.Status.Failures; state.Style == terminal.Bad && len(failures) > 0 {
		place.Namespace = failures[0].Namespace
		steps = append(steps, "To look at the first failure: "+place.Command("status", failures[0].Name))
	}
	switch {
	case state.Reason == opsv1alpha1.ReasonAwaitingApproval:
		steps = append(steps, "A second person must run: "+ApproveFleet(fleetOp, place))
	case state.Word == "Paused":
		steps = append(steps, "To go on: "+place.ClusterCommand("fleet", "resume", fleetOp.Name))
	case state.Word == "Halted" && fleetOp.Spec.Schedule != "":
		steps = append(steps, "The schedule's next run begins anew. To go on with this one all the same: "+ResumeAfterHalt(fleetOp, place))
	case state.Word == "Halted":
		steps = append(steps, "To call the rest off: "+place.ClusterCommand("fleet", "cancel", fleetOp.Name),
			"To go on all the same: "+ResumeAfterHalt(fleetOp, place))
	}
	return steps
}

// Fleets adds a table of FleetOperations, the oldest first, and below it whom their runs have missed.
func Fleets(page *terminal.Page, fleets []*opsv1alpha1.FleetOperation, place Place, now time.Time) {
	slices.SortStableFunc(fleets, func(a, b *opsv1alpha1.FleetOperation) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	rows := []terminal.Row{terminal.Header("NAME", "WORK", "SCHEDULE", "AGE", "STATE", "PROGRESS")}
	for _, fleetOp := range fleets {
		state := FleetState(fleetOp)
		rows = append(rows, terminal.Row{
			{Text: fleetOp.Name}, {Text: FleetWork(fleetOp)}, {Text: cmp.Or(fleetOp.Spec.Schedule, none)},
			{Text: since(fleetOp.CreationTimestamp, now)}, {Style: state.Style, Text: state.Brief()},
			{Text: cmp.Or(FleetProgress(fleetOp), none)},
		})
	}
	page.Columns(rows...)
	for _, fleetOp := range fleets {
		FleetMissed(page, fleetOp, place)
	}
}

// FleetStatus adds the screen of one FleetOperation.
func FleetStatus(page *terminal.Page, fleetOp *opsv1alpha1.FleetOperation, place Place, now time.Time) {
	status, state := &fleetOp.Status, FleetState(fleetOp)
	var rows fields
	rows.add("Name:", fleetOp.Name)
	rows = append(rows, terminal.Field("State:", state.Style, terminal.Marked(state.Style, state.String()).Text))
	if end := SoakEnd(fleetOp); !end.IsZero() {
		rows.add("Soak:", duration.HumanDuration(max(0, end.Sub(now)))+" left")
	}
	rows.add("Progress:", FleetProgress(fleetOp))
	rows.add("Missed:", missedBy(fleetOp).String())
	if run := status.Run; run != nil && run.FinishedAt != nil {
		rows.add("Run:", fmt.Sprintf("%d, ended %s ago after %s",
			run.Number, since(*run.FinishedAt, now), since(run.StartedAt, run.FinishedAt.Time)))
	} else if run != nil {
		rows.add("Run:", fmt.Sprintf("%d, begun %s ago", run.Number, since(run.StartedAt, now)))
	}
	rows.add("Next run:", describeTick(status.NextScheduleTime, now))
	var failedVersions []string
	for _, failed := range status.FailedVersions {
		failedVersions = append(failedVersions, failed.CatalogID+" "+failed.Version)
	}
	rows.add("Not retried:", strings.Join(failedVersions, ", "))
	page.Table(append(rows, fleetRequest(fleetOp)...)...)

	fleetInstances(page, "FAILED", status.Failures, status.Counts.Failed)
	fleetInstances(page, "SKIPPED", status.Skips, status.Counts.Skipped)
	if steps := FleetNextSteps(fleetOp, place); len(steps) > 0 {
		page.Line(terminal.Plain, "")
		for _, step := range steps {
			page.Line(terminal.Plain, step)
		}
	}
}

func describeTick(tick *metav1.Time, now time.Time) string {
	switch {
	case tick == nil:
		return ""
	case tick.After(now):
		return fmt.Sprintf("%s, in %s", tick.UTC().Format(time.RFC3339), duration.HumanDuration(tick.Sub(now)))
	}
	return "due since " + tick.UTC().Format(time.RFC3339)
}

// fleetInstances adds the instances that the status names, and how many more there are.
func fleetInstances(page *terminal.Page, title string, named []opsv1alpha1.FleetInstance, total int32) {
	if len(named) == 0 {
		return
	}
	rows := []terminal.Row{terminal.Header(title, "CAUSE")}
	for _, instance := range named {
		rows = append(rows, terminal.Row{{Text: instance.Namespace + "/" + instance.Name}, {Text: FleetCause(instance)}})
	}
	page.Line(terminal.Plain, "")
	page.Table(rows...)
	if more := int(total) - len(named); more > 0 {
		page.Line(terminal.Faint, fmt.Sprintf("and %d more", more))
	}
}
