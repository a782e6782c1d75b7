package inplace

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// formerRestore is a restore that began with a checkpoint of version 1. That procedure deleted the claims
// first, and had the engine's plain restore create them again. One whose data is already back is finished.
// Any other is undone, which brings the application up, and then starts again by staging.
type formerRestore struct {
	// Engine is the checkpoint of the plain restore.
	Engine *runtime.RawExtension `json:"engine,omitempty"`
	// IsAtWork says that the plain restore may have been started, and has not been seen to stop.
	IsAtWork    bool `json:"atWork,omitempty"`
	StartsAgain bool `json:"startsAgain,omitempty"`
}

// stateV1 is version 1 of the checkpoint.
type stateV1 struct {
	Step   string                `json:"step"`
	Engine *runtime.RawExtension `json:"engine"`
	application
	Caveats []string `json:"caveats"`
	Begun   bool     `json:"begun"`
	Failure *struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	} `json:"failure"`
}

// Format implements engines.Checkpoint.
func (stateV1) Format() engines.Format {
	return engines.Format{Kind: "RestoreInPlace", Version: 1}
}

func (r *restore) migrate() error {
	var old stateV1
	if err := r.run.Checkpoint(&old); err != nil {
		return err
	}
	r.state = state{application: old.application, Caveats: old.Caveats, Former: &formerRestore{Engine: old.Engine}}
	r.StaysStopped = !slices.ContainsFunc(r.Workloads, func(w workload) bool { return w.Was.Replicas > 0 })
	undo := &steps.Undo{From: stepSwap, Outcome: engines.Stopped, Reason: reasonUndone}
	switch old.Step {
	case stepStart, stepResume:
		r.Position = steps.Position{Step: old.Step}
		return nil
	case "StoppingRestore", "RemovingNewClaims", "RebindingVolumes", "RestartingWorkloads":
		if old.Failure != nil {
			undo.Outcome, undo.Reason, undo.Cause = engines.Failed, old.Failure.Reason, old.Failure.Message
		}
	default:
		r.Former.StartsAgain = true
		undo.Cause = "An earlier release began this restore, which therefore starts over"
	}
	if old.Step == "" || old.Step == stepHold {
		// What it had noted of the application was not final yet.
		r.Workloads, r.Claims = nil, nil
	}
	r.Former.IsAtWork = old.Begun
	r.Position = steps.Position{Step: stepSwap, Undo: undo}
	return nil
}

func (r *restore) startsAgain() bool {
	return r.Former != nil && r.Former.StartsAgain
}

// takeOver undoes a former restore, and then begins anew. The Operation's timeout applies throughout.
func (r *restore) takeOver(ctx context.Context) (engines.Result, error) {
	result, err := r.runner().Advance(ctx)
	result.Undoing = false
	if err != nil || result.Outcome != engines.Stopped {
		return result, err
	}
	r.state = state{Former: &formerRestore{Engine: r.Former.Engine}, application: application{Retained: r.Retained}}
	return r.prepare(ctx)
}

// isOfFormerEngine reports whether the plain restore of a former restore created a claim or a Pod.
func (r *restore) isOfFormerEngine(object metav1.Object) bool {
	return r.Former != nil && (r.run.Owns(object) || object.GetLabels()["velero.io/restore-name"] == r.run.ObjectName())
}

// haltFormerEngine returns a Result while the plain restore is at work. It writes to whichever claim has the name.
func (r *restore) haltFormerEngine(ctx context.Context) (*engines.Result, error) {
	if r.Former == nil || !r.Former.IsAtWork {
		return nil, nil
	}
	result, err := r.delegate(ctx, &r.Former.Engine, r.plain.Stop)
	if err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	if result.Outcome == engines.Running {
		return &result, nil
	}
	r.Former.IsAtWork = false
	return new(steps.Wait("the engine has stopped")), nil
}

// adoptFormerClaims completes the claims that a former restore has filled. It returns a Result until each holds its data.
func (r *restore) adoptFormerClaims(ctx context.Context) (*engines.Result, error) {
	for i := range r.Claims {
		c := &r.Claims[i]
		live := r.namespace.Claim(c.Name)
		if c.New.Volume != "" {
			continue
		}
		if live == nil || live.DeletionTimestamp != nil {
			return refuse(claims.ReasonVolumesMissed, "claim %s was deleted after it had been restored", c.Name), nil
		}
		stage, err := claims.FillingOf(ctx, r.run.Client, live)
		switch {
		case err != nil:
			return nil, err
		case live.Spec.DataSource == nil:
		case stage == claims.Unfilled:
			return refuse(claims.ReasonVolumesMissed, "claim %s is lost, or was bound to a free volume that existed before it", c.Name), nil
		case stage == claims.Provisioning || stage == claims.AwaitingConsumer && len(r.namespace.Users(c.Name)) > 0:
			return new(steps.Wait("waiting for the driver to fill claim %s", c.Name)), nil
		}
		if c.Old != nil {
			inherited := r.metadataFor(*c)
			err = r.edit(ctx, live, func() {
				live.Labels, live.Annotations = labels.Merge(live.Labels, inherited.Labels), labels.Merge(live.Annotations, inherited.Annotations)
			})
		}
		volume, readErr := r.volumeOf(ctx, live)
		if err = errors.Join(err, readErr); err != nil {
			return nil, err
		}
		if volume != nil {
			c.New = refTo(volume)
		}
	}
	return nil, nil
}
