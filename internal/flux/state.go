package flux

import (
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Phase is where Flux stands with the wanted chart version and values.
type Phase string

// The phases. Unreachable, Failed and RolledBack are never said of earlier inputs.
const (
	Fetching    Phase = "Fetching"
	Unreachable Phase = "Unreachable"
	Installing  Phase = "Installing"
	Upgrading   Phase = "Upgrading"
	// Paused is a suspended release whose inputs Helm has not tried.
	Paused     Phase = "Paused"
	Deployed   Phase = "Deployed"
	Failed     Phase = "Failed"
	RolledBack Phase = "RolledBack"
)

const (
	statusDeployed       = "deployed"
	statusSuperseded     = "superseded"
	valuesErrorReason    = "ValuesError"
	sourceNotReadyReason = "SourceNotReady"
	stateErrorReason     = "StateError"
)

// Reasons that Trim gives to Flux's Ready condition, for two states that only its message tells from others.
// Flux reaches both only after it has found the release's chart and values to be the wanted ones.
const (
	// driftRefusedReason is for a live object to which the cluster would not apply what the chart says.
	driftRefusedReason    = "DriftCheckFailed"
	correctingDriftReason = "CorrectingDrift"
)

// Observation is an instance's Flux objects, whose specs are the wanted ones.
type Observation struct {
	Release *helmv2.HelmRelease
	Source  client.Object
	// Chart is what Flux derives from a HelmRepository, or nil.
	Chart *sourcev1.HelmChart
	// Version is the wanted chart version.
	Version string
	// WasDeployed tells that these inputs were found deployed before. A restarted
	// source-controller fetches every chart again, which changes nothing that runs.
	WasDeployed bool
	// WasFailed tells likewise that Helm was found to have failed with these inputs.
	WasFailed bool
}

// State is what an Observation means. Its messages are safe to show.
type State struct {
	Phase Phase
	// Message says what went wrong.
	Message string
	// Unattended tells that Flux shows no sign of work on what is pending.
	Unattended bool
	// InHand tells that Helm is at work on what is pending. Otherwise that may be waiting its turn.
	InHand bool
	// UpgradeFailed tells a failed upgrade from other failures. It is set during the rollback too.
	UpgradeFailed bool
	// RollbackOutwaited tells, of the phase Failed, that the rollback applied all its objects and failed only
	// in waiting for them. UpgradeMessage is then Message without the rollback's part.
	RollbackOutwaited bool
	UpgradeMessage    string
	// SourceFailure, Drift and CheckFailure are troubles of a release that is Deployed.
	// The last is what keeps Flux from looking at it.
	SourceFailure, Drift, CheckFailure string
}

// Classify says where Flux stands. Flux writes a status in several patches, conditions
// first, and leaves old conditions in place, so no single field is believed.
func Classify(o Observation) State {
	source, release := o.chartFetch(), newReport(o.Release)
	// A failure holds for its generation, as Flux tries again at the next. A success holds for as long as the inputs do.
	lasting := release
	lasting.floor = min(release.floor, since(o.Release))
	if source.artifact == nil {
		failure, hasFailed := release.failedAction()
		switch {
		case o.WasDeployed && source.attended && lasting.deployed(true) && SameVersion(RunningVersion(o.Release), o.Version):
			return lasting.deployedState(source)
		case source.failure != "":
			return State{Phase: Unreachable, Message: source.failure}
		case o.WasFailed && source.attended && hasFailed:
			return failure
		case o.Release.Spec.Suspend && !Staged(o.Release):
			return State{Phase: Paused}
		default:
			return State{Phase: Fetching, Unattended: !source.attended}
		}
	}
	if lasting.attempted(source.artifact) && lasting.deployed(o.WasDeployed) {
		return lasting.deployedState(source)
	}
	if release.attempted(source.artifact) {
		if state, failed := release.failedAction(); failed {
			return state
		}
	}
	if message := release.failedPreparation(source.artifact); message != "" {
		return State{Phase: Failed, Message: message}
	}
	return release.pending()
}

// report reads a HelmRelease's status.
type report struct {
	*helmv2.HelmRelease
	// floor is the oldest generation whose status speaks of the present inputs.
	floor int64
	// stale tells that the status is from before our last request.
	stale bool
}

func newReport(release *helmv2.HelmRelease) report {
	if release.Spec.Suspend {
		return report{HelmRelease: release, floor: since(release)}
	}
	return report{HelmRelease: release, floor: release.Generation, stale: requested(release, release.Status.ReconcileRequestStatus)}
}

// current returns a condition if it speaks of the present inputs.
func (r report) current(conditionType string) *metav1.Condition {
	if condition := meta.FindStatusCondition(r.Status.Conditions, conditionType); condition != nil && condition.ObservedGeneration >= r.floor && !r.stale {
		return condition
	}
	return nil
}

// attempted reports whether Helm's last try was with this chart. With an
// OCIRepository a new version leaves the HelmRelease's generation as it was.
func (r report) attempted(chart *fluxmeta.Artifact) bool {
	if r.stale || r.Status.LastAttemptedGeneration < r.floor {
		return false
	}
	if _, digest, oci := strings.Cut(chart.Revision, "@"); oci {
		return strings.HasSuffix(r.Status.LastAttemptedRevisionDigest, digest)
	}
	// An index or a tag can have a leading v that Chart.yaml lacks, or the reverse.
	return strings.TrimPrefix(r.Status.LastAttemptedRevision, "v") == strings.TrimPrefix(chart.Revision, "v")
}

// deployed reports whether the last try is what runs. It ignores Reconciling, which
// Flux raises at every interval.
func (r report) deployed(before bool) bool {
	latest, ready := r.Status.History.Latest(), r.current(fluxmeta.ReadyCondition)
	if ready == nil || latest == nil {
		return false
	}
	succeeded := ready.Status == metav1.ConditionTrue && (before || r.Status.ObservedGeneration >= r.floor)
	// Flux doesn't count a generation as observed while it has trouble of these kinds.
	onlyTroubled := concernsDrift(ready) || before && (waitsForSource(ready) || cannotCheck(ready))
	// Where Flux follows a chart's digest, that is part of the version.
	return (succeeded || onlyTroubled) &&
		latest.Status == statusDeployed &&
		latest.ChartVersion == r.Status.LastAttemptedRevision &&
		latest.ConfigDigest == r.Status.LastAttemptedConfigDigest
}

func (r report) deployedState(source fetch) State {
	state := State{Phase: Deployed, SourceFailure: source.failure, Drift: r.drift()}
	if ready := r.current(fluxmeta.ReadyCondition); cannotCheck(ready) {
		state.CheckFailure = ready.Message
	}
	return state
}

// failedAction reads a failed install or upgrade. Flux clears the counts of failures
// together with noting new inputs, which tells this failure from the one before.
func (r report) failedAction() (State, bool) {
	released := r.current(helmv2.ReleasedCondition)
	if !is(released, metav1.ConditionFalse) || r.Status.Failures+r.Status.InstallFailures+r.Status.UpgradeFailures == 0 {
		return State{}, false
	}
	state := State{Phase: Failed, Message: released.Message, UpgradeFailed: released.Reason == helmv2.UpgradeFailedReason}
	if r.Status.UpgradeFailures == 0 {
		return state, true
	}
	latest := r.Status.History.Latest()
	switch remediated := r.current(helmv2.RemediatedCondition); {
	case is(remediated, metav1.ConditionFalse):
		_, state.RollbackOutwaited = r.Annotations[rollbackOutwaitedMark]
		state.UpgradeMessage = state.Message
		state.Message = followedBy(state.Message, "The rollback failed too: "+remediated.Message)
	case is(remediated, metav1.ConditionTrue) && latest != nil && latest.Status == statusDeployed:
		state.Phase = RolledBack
	case is(remediated, metav1.ConditionTrue), !is(r.current(fluxmeta.StalledCondition), metav1.ConditionTrue) && r.everDeployed():
		state.Phase, state.InHand = Upgrading, true
	}
	return state, true
}

// failedPreparation returns what keeps Flux from running Helm at all.
func (r report) failedPreparation(chart *fluxmeta.Artifact) string {
	ready := r.current(fluxmeta.ReadyCondition)
	if !is(ready, metav1.ConditionFalse) || waitsForSource(ready) || concernsDrift(ready) {
		return ""
	}
	switch ready.Reason {
	case helmv2.InstallFailedReason, helmv2.UpgradeFailedReason, helmv2.RollbackSucceededReason, helmv2.RollbackFailedReason,
		helmv2.UninstallSucceededReason, fluxmeta.HealthCheckCanceledReason:
		return ""
	case helmv2.ArtifactFailedReason, "ChartMutateError":
		if ready.LastTransitionTime.Before(&chart.LastUpdateTime) {
			return ""
		}
	}
	return ready.Message
}

func (r report) pending() State {
	working := meta.IsStatusConditionTrue(r.Status.Conditions, fluxmeta.ReconcilingCondition)
	acting := InHand(r.HelmRelease)
	switch {
	case r.Spec.Suspend && !acting:
		return State{Phase: Paused}
	case r.upgrades():
		return State{Phase: Upgrading, Unattended: !working, InHand: acting}
	default:
		return State{Phase: Installing, Unattended: !working, InHand: acting}
	}
}

// upgrades doesn't count the entry of an install whose last patches are still to come.
func (r report) upgrades() bool {
	return r.everDeployed() && (r.Status.ObservedGeneration > 0 || len(r.Status.History) > 1)
}

func (r report) everDeployed() bool {
	return slices.ContainsFunc(r.Status.History, func(s *helmv2.Snapshot) bool { return s.Status == statusDeployed || s.Status == statusSuperseded })
}

func (r report) drift() string {
	mode := r.GetDriftDetection().GetMode()
	ready, drifted := r.current(fluxmeta.ReadyCondition), r.current(helmv2.DriftedCondition)
	switch {
	case mode == helmv2.DriftDetectionDisabled:
		return ""
	case ready.Reason == driftRefusedReason:
		return ready.Message
	case ready.Reason == correctingDriftReason:
		// Flux stays in this state if its correction is refused.
		message := "Flux has yet to undo a change to the release's objects."
		if is(drifted, metav1.ConditionTrue) {
			message += " " + drifted.Message
		}
		return message
	case mode == helmv2.DriftDetectionWarn && is(drifted, metav1.ConditionTrue):
		return drifted.Message
	default:
		return ""
	}
}

func concernsDrift(ready *metav1.Condition) bool {
	return ready.Reason == driftRefusedReason || ready.Reason == correctingDriftReason
}

// cannotCheck reports whether Flux lacks the chart, Helm's storage or the cluster's API, and so has done nothing.
func cannotCheck(ready *metav1.Condition) bool {
	switch ready.Reason {
	case stateErrorReason, helmv2.ArtifactFailedReason, "RESTClientError", "ResourceManagerError", "FactoryError":
		return true
	default:
		return false
	}
}

func waitsForSource(ready *metav1.Condition) bool {
	return ready.Reason == sourceNotReadyReason
}

// RefusedValues reports whether Flux last failed to read the release's values.
func RefusedValues(release *helmv2.HelmRelease) bool {
	ready := meta.FindStatusCondition(release.Status.Conditions, fluxmeta.ReadyCondition)
	return ready != nil && ready.Reason == valuesErrorReason
}

// UninstallFailure returns why a HelmRelease that is being deleted is still there, if Flux has said.
func UninstallFailure(release *helmv2.HelmRelease) string {
	if ready := meta.FindStatusCondition(release.Status.Conditions, fluxmeta.ReadyCondition); ready != nil && ready.Reason == helmv2.UninstallFailedReason {
		return ready.Message
	}
	return ""
}
