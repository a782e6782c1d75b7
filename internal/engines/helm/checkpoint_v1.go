package helm

import (
	"strings"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// checkpointV1 is the checkpoint of the first release. Examples are in testdata/checkpoints/v1.
type checkpointV1 struct {
	// Generation is the instance's before the upgrade. The upgrade made the next, and a rollback the one after.
	Generation       int64     `json:"generation"`
	FromVersion      string    `json:"fromVersion"`
	Before           string    `json:"before"`
	After            string    `json:"after"`
	Undo             []byte    `json:"undo"`
	UnreachableSince time.Time `json:"unreachableSince"`
	StoppingSince    time.Time `json:"stoppingSince"`
	// Rollback was set with the decision to put the spec back.
	Rollback *struct {
		Since   time.Time       `json:"since"`
		Outcome engines.Outcome `json:"outcome"`
		Reason  string          `json:"reason"`
		Cause   string          `json:"cause"`
	} `json:"rollback"`
	// Stage was BackingUp, BackedUp, RolledBack or Restoring, and empty at other times.
	Stage string `json:"stage"`
	// Failure was the cause followed by the rollback's result, once the stage was RolledBack.
	Failure string `json:"failure"`
}

// Format implements engines.Checkpoint.
func (checkpointV1) Format() engines.Format {
	return engines.Format{Kind: checkpointKind, Version: 1}
}

func (old checkpointV1) migrate(target *appsv1alpha1.ApplicationInstance) checkpoint {
	return checkpoint{Position: old.position(target), leg: leg{
		FromVersion: old.FromVersion, Before: old.Before, After: old.After,
		FormerValues: old.Undo, UnreachableSince: old.UnreachableSince, HasReverted: old.hasReverted(target),
	}}
}

// hasReverted is also true if someone else's edit came first, after which the first release wrote nothing.
func (old checkpointV1) hasReverted(target *appsv1alpha1.ApplicationInstance) bool {
	return old.Rollback != nil && target.Generation > old.Generation+1
}

func (old checkpointV1) position(target *appsv1alpha1.ApplicationInstance) steps.Position {
	if old.Rollback == nil {
		switch {
		case old.Stage == "BackingUp":
			return steps.Position{Step: stepBackUp}
		case old.Stage == "BackedUp" || target.Generation == old.Generation:
			return steps.Position{Step: stepChange}
		}
		return steps.Position{Step: stepAwait, Stopping: !old.StoppingSince.IsZero(), WaitingSince: old.StoppingSince}
	}

	undo := &steps.Undo{From: stepAwait, Outcome: old.Rollback.Outcome, Reason: old.Rollback.Reason, Cause: old.Rollback.Cause}
	if old.Stage != "" {
		undo.Summary = strings.TrimPrefix(old.Failure, undo.Cause+". ")
		return steps.Position{Step: stepBackUp, Undo: undo}
	}
	position := steps.Position{Step: stepChange, Undo: undo}
	if old.hasReverted(target) {
		position.WaitingSince = old.Rollback.Since
	}
	return position
}
