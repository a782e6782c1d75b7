package helm

import (
	"context"
	"fmt"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// The steps that edit the instance and wait for its release.

// unreachableGrace is how long a chart may stay out of reach before the upgrade fails.
const unreachableGrace = 30 * time.Second

// changeInstance writes the leg's inputs, unless an earlier call has.
func (u *upgrade) changeInstance(ctx context.Context) (engines.Result, error) {
	target := u.run.Target
	if u.hasWritten() {
		return u.changed(), nil
	}
	// A backup can take hours, in which policy may have changed.
	wanted, failure, err := u.checkLeg(ctx)
	if wanted == nil {
		return failure, err
	}
	if u.After == "" {
		// The way back is stored before the write.
		return steps.Wait("About to go on from %s", u.describeFormer()), u.expectChange(target, wanted)
	}
	stored, isWritten, err := u.write(ctx, wanted, u.After)
	if isRefused(err) {
		return engines.Report(engines.Failed, reasonRefused, "%s: %v", u.unchanged(), err), nil
	} else if err != nil {
		return engines.Result{}, fmt.Errorf("upgrading ApplicationInstance %s: %w", target.Name, err)
	}
	if err := u.expectChange(target, stored); err != nil || !isWritten {
		return steps.Wait("A webhook adds to the change; about to write it"), err
	}
	return u.changed(), nil
}

// hasWritten is false while a failed edit is still to be dropped, although Flux may have the wanted inputs already.
func (u *upgrade) hasWritten() bool {
	return u.matches(u.run.Target, u.After) && !u.dropsFailedEdit()
}

// stopChange makes no change, but owns up to one that was made just before a crash.
func (u *upgrade) stopChange(context.Context) (engines.Result, error) {
	if u.hasWritten() {
		return u.changed(), nil
	}
	return engines.Report(engines.Stopped, reasonStopped, "%s", u.unchanged()), nil
}

func (u *upgrade) changed() engines.Result {
	return steps.Done("ApplicationInstance %s asks for %s", u.run.Target.Name, u.describeNew())
}

func (u *upgrade) superseded() engines.Result {
	return engines.Report(engines.Failed, reasonSuperseded,
		"Someone else changed ApplicationInstance %s during the upgrade; it is left as they set it, with %s",
		u.run.Target.Name, u.describeOthers())
}

// awaitRelease waits until Helm has deployed the change, or has failed to.
func (u *upgrade) awaitRelease(ctx context.Context) (engines.Result, error) {
	state, detail := releaseStateOf(u.run.Target)
	if ending, hasEnded := u.releaseEnding(state, detail); hasEnded {
		return u.endLeg(ctx, ending)
	}
	result := steps.Wait("Waiting for ApplicationInstance %s to be Ready: %s", u.run.Target.Name, detail)
	if state == releaseUnreachable {
		// A failing source flaps, so the time is never reset.
		if u.UnreachableSince.IsZero() {
			u.UnreachableSince = u.run.Clock.Now()
		}
		if result.RecheckAfter = unreachableGrace - u.run.Clock.Since(u.UnreachableSince); result.RecheckAfter <= 0 {
			return engines.Report(engines.Failed, appsv1alpha1.ReasonChartUnreachable, "The chart can't be fetched: %s", detail), nil
		}
	}
	return result, nil
}

// awaitHelm stops an upgrade that Helm hasn't begun, and lets one that it has run to its end.
func (u *upgrade) awaitHelm(ctx context.Context) (engines.Result, error) {
	state, detail := releaseStateOf(u.run.Target)
	if ending, hasEnded := u.releaseEnding(state, detail); hasEnded {
		return u.endLeg(ctx, ending)
	}
	left := helmTimeLimit(u.run.Target) - u.Position.Waited(u.run.Clock.Now())
	if state != releaseBusy || left <= 0 {
		return engines.Report(engines.Stopped, reasonStopped, "The upgrade had not become Ready: %s", detail), nil
	}
	result := steps.Wait("An upgrade that Helm may have begun can't be interrupted; waiting for its end")
	result.RecheckAfter = left
	return result, nil
}

// releaseEnding says how the upgrade has ended by itself, if it has.
func (u *upgrade) releaseEnding(state releaseState, detail string) (ending engines.Result, hasEnded bool) {
	switch target := u.run.Target; {
	case u.fingerprint(target) != u.After:
		return u.superseded(), true
	case state == releaseReady:
		return engines.Report(engines.Succeeded, reasonSucceeded, "%s", u.describeSuccess()), true
	case state == releaseNotBegun && target.Spec.Stopped:
		return engines.Report(engines.Failed, reasonRefused,
			"ApplicationInstance %s was stopped through spec.stopped before the upgrade was done: %s", target.Name, detail), true
	case state == releaseFailed:
		return engines.Report(engines.Failed, reasonFailed, "%s", detail), true
	}
	return engines.Result{}, false
}

// mustRevertInstance is false if the change was never written, or if someone else's has replaced it.
func (u *upgrade) mustRevertInstance() bool {
	return u.Position.Undo.From == stepName(stepAwait, u.nextStop()) && u.Position.Undo.Reason != reasonSuperseded
}

// revertInstance puts the inputs of the leg's start back, and waits until the release has followed.
func (u *upgrade) revertInstance(ctx context.Context) (engines.Result, error) {
	target := u.run.Target
	// The spec is the editor's, so an edit's Upgrade has nowhere to write once the hold has ended.
	hasLostHold := u.isEdit() && target.Status.HeldEdit == nil
	switch {
	case u.changesNothing():
		return steps.Done("The instance already had this version and these values, so there is nothing to put back"), nil
	case u.matches(target, u.Before):
		u.HasReverted = true
		return u.awaitFormerRelease(), nil
	// Writing a second time would fight whoever brought the change back.
	case u.HasReverted || !u.matches(target, u.After) || hasLostHold:
		return engines.Report(engines.Failed, "", "Someone has changed the instance's spec since, so it was not put back"), nil
	}
	former, err := u.reverted(target)
	if err != nil {
		return engines.Result{}, err
	}
	stored, isWritten, err := u.write(ctx, former, u.Before)
	if isRefused(err) {
		return engines.Report(engines.Failed, "", "The instance's %s can't be put back: %v", u.describeWritten(), err), nil
	} else if err != nil {
		return engines.Result{}, fmt.Errorf("putting ApplicationInstance %s back: %w", target.Name, err)
	}
	u.Before, u.HasReverted = u.fingerprint(stored), isWritten
	return u.puttingBack(), nil
}

func (u *upgrade) awaitFormerRelease() engines.Result {
	state, detail := releaseStateOf(u.run.Target)
	if state == releaseReady {
		return steps.Done("The instance is back at %s and Ready", u.describeFormer())
	}
	limit := unreachableGrace
	if state == releaseBusy {
		limit = helmTimeLimit(u.run.Target)
	}
	result := u.puttingBack()
	if result.RecheckAfter = limit - u.Position.Waited(u.run.Clock.Now()); state == releaseFailed || result.RecheckAfter <= 0 {
		return steps.Done("The instance's %s is back at %s, but it is not Ready: %s", u.describeWritten(), u.describeFormer(), detail)
	}
	return result
}

func (u *upgrade) puttingBack() engines.Result {
	return steps.Wait("Putting the instance back to %s", u.describeFormer())
}
