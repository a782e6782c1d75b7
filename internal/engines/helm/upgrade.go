package helm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	instanceKind = "ApplicationInstance"
	// sourceGrace is how long a chart may stay out of reach before the upgrade fails.
	sourceGrace = 30 * time.Second
	// recheck paces the waits that end by the clock and not by a change of the instance.
	recheck = 5 * time.Second
)

// checkpoint lets the engine tell, from the instance alone, which of its two writes have happened.
type checkpoint struct {
	// Generation is the instance's before the upgrade. The upgrade makes the next, and a rollback the one after.
	Generation  int64  `json:"generation"`
	FromVersion string `json:"fromVersion"`
	// Before and After are fingerprints.
	Before string `json:"before"`
	After  string `json:"after"`
	// Undo holds encoded edits. It is dropped when the upgrade ends.
	Undo []byte `json:"undo,omitempty"`

	UnreachableSince time.Time `json:"unreachableSince,omitzero"`
	StoppingSince    time.Time `json:"stoppingSince,omitzero"`
	Rollback         *rollback `json:"rollback,omitempty"`

	// Stage is set while a child Operation is at work, or about to be.
	Stage stage `json:"stage,omitempty"`
	// Failure is the message of the failed upgrade whose data is being put back.
	Failure string `json:"failure,omitempty"`
}

func (c checkpoint) changesNothing() bool {
	return c.Before == c.After
}

// running and ended attach the checkpoint to a report.
func (c checkpoint) running(reason, format string, args ...any) engines.Result {
	result := engines.Report(engines.Running, reason, format, args...)
	result.Checkpoint = c
	return result
}

func (c checkpoint) ended(outcome engines.Outcome, reason, format string, args ...any) engines.Result {
	result := engines.Report(outcome, reason, format, args...)
	c.Undo = nil
	result.Checkpoint = c
	return result
}

func (engine) Prepare(_ context.Context, run engines.Run) (engines.Result, error) {
	var p parameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	target := run.Target
	if target.Spec.Suspend {
		return engines.Report(engines.Failed, reasonRefused, "ApplicationInstance %s is suspended; set its spec.suspend to false and create a new Operation", target.Name), nil
	}
	after, errs := upgraded(target, p)
	if len(errs) > 0 {
		return engines.Report(engines.Failed, reasonRefused, "%v", errs.ToAggregate()), nil
	}
	saved := checkpoint{Generation: target.Generation, FromVersion: target.Spec.Chart.Version, Before: fingerprint(target), After: fingerprint(after)}
	if edits := undoEdits(inlineValues(target), inlineValues(after)); len(edits) > 0 {
		var err error
		if saved.Undo, err = json.Marshal(edits); err != nil {
			return engines.Result{}, err
		}
	}
	result := saved.running(reasonUpgrading, "About to upgrade to version %s", after.Spec.Chart.Version)
	result.Outputs = map[string]string{outputFromVersion: saved.FromVersion, outputToVersion: after.Spec.Chart.Version}
	if p.backsUp() {
		saved.Stage = backingUp
		result.Checkpoint = saved
	}
	result.EngineRef = &opsv1alpha1.ObjectReference{Kind: instanceKind, Name: target.Name, Namespace: target.Namespace}
	return result, nil
}

func (engine) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, saved, err := load(run)
	if err != nil {
		return engines.Result{}, err
	}
	if saved.Stage == backingUp {
		return saved.startBackup(ctx, run)
	}
	return saved.begin(ctx, run, p)
}

func load(run engines.Run) (p parameters, saved checkpoint, err error) {
	err = errors.Join(run.Parameters(&p), run.Checkpoint(&saved))
	return p, saved, err
}

// begin changes the instance, unless it has been changed already.
func (c checkpoint) begin(ctx context.Context, run engines.Run, p parameters) (engines.Result, error) {
	target := run.Target
	if fingerprint(target) != c.After {
		after, errs := upgraded(target, p)
		if len(errs) > 0 || target.Generation != c.Generation {
			return c.superseded(target), nil
		}
		if err := write(ctx, run.Client, target, after); refusal.Final(err) {
			return c.ended(engines.Failed, reasonRefused, "The instance is unchanged: %v", err), nil
		} else if err != nil {
			return engines.Result{}, fmt.Errorf("upgrading ApplicationInstance %s: %w", target.Name, err)
		}
	}
	return c.running(reasonUpgrading, "Waiting for ApplicationInstance %s to be Ready", target.Name), nil
}

func (engine) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, saved, err := load(run)
	if err != nil {
		return engines.Result{}, err
	}
	return saved.advance(ctx, run, p)
}

func (engine) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, saved, err := load(run)
	if err != nil {
		return engines.Result{}, err
	}
	if run.Target == nil || run.Target.DeletionTimestamp != nil {
		return saved.ended(engines.Stopped, reasonStopped, "The release goes with its instance"), nil
	}
	if saved.StoppingSince.IsZero() {
		saved.StoppingSince = run.Clock.Now()
	}
	return saved.advance(ctx, run, p)
}

// follow reports on the upgrade, and decides when to roll back.
func (c checkpoint) follow(ctx context.Context, run engines.Run) (engines.Result, error) {
	target, now, stopping := run.Target, run.Clock.Now(), !c.StoppingSince.IsZero()
	switch {
	case c.Rollback != nil:
		return c.rollBack(ctx, run)
	case fingerprint(target) == c.After:
	case target.Generation != c.Generation:
		return c.superseded(target), nil
	case stopping:
		return c.ended(engines.Stopped, reasonStopped, "The instance is unchanged"), nil
	default:
		return c.ended(engines.Failed, opsv1alpha1.ReasonExternalDeletion,
			"The controller was interrupted before it changed the instance, and work is never started twice; create a new Operation"), nil
	}

	state, detail := stateOf(target)
	switch {
	case state == ready:
		return c.ended(engines.Succeeded, reasonSucceeded, "ApplicationInstance %s is Ready at version %s", target.Name, target.Spec.Chart.Version), nil
	case state == failed:
		return c.giveUp(now, engines.Failed, reasonFailed, detail), nil
	case stopping && state == busy && now.Before(c.StoppingSince.Add(patience(target))):
		result := c.running(reasonUpgrading, "Helm can't be interrupted; waiting for its upgrade to end")
		result.RecheckAfter = recheck
		return result, nil
	case stopping:
		return c.giveUp(now, engines.Stopped, reasonStopped, "The upgrade had not been deployed: "+detail), nil
	case state == unreachable && c.UnreachableSince.IsZero():
		c.UnreachableSince = now
	case state == unreachable && !now.Before(c.UnreachableSince.Add(sourceGrace)):
		return c.giveUp(now, engines.Failed, appsv1alpha1.ReasonChartUnreachable, "The chart can't be fetched: "+detail), nil
	}
	result := c.running(reasonUpgrading, "Waiting for ApplicationInstance %s to be Ready: %s", target.Name, detail)
	if state == unreachable {
		result.RecheckAfter = recheck
	}
	return result, nil
}

func (c checkpoint) superseded(target *appsv1alpha1.ApplicationInstance) engines.Result {
	return c.ended(engines.Failed, reasonSuperseded,
		"Someone else changed ApplicationInstance %s during the upgrade; it is left as they set it, at version %s", target.Name, target.Spec.Chart.Version)
}
