package inplace

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// stage has the engine fill the new volumes, while the application runs.
func (r *restore) stage(ctx context.Context) (engines.Result, error) {
	if err := r.Area.Open(ctx, r.run); err != nil {
		return engines.Result{}, err
	}
	result, err := r.fill(ctx)
	if meta.IsNoMatchError(err) {
		return fail(reasonEngineAPIIsGone, "the engine was removed from the cluster: %v", err), nil
	}
	if err != nil || result.Outcome != engines.Succeeded {
		return result, err
	}
	volumes, err := staging.Staged(ctx, r.run)
	if err != nil {
		return engines.Result{}, err
	}
	for i := range r.Claims {
		c := &r.Claims[i]
		if volumes[c.Name] == nil {
			return fail(claims.ReasonVolumesMissed, "the engine has staged no volume for claim %s", c.Name), nil
		}
		c.New = refTo(volumes[c.Name])
	}
	_, err = r.noteContents()
	return result, err
}

// fill brings the Secrets first, which takes a moment, so that no copy of hours is wasted on a backup that lacks them.
func (r *restore) fill(ctx context.Context) (engines.Result, error) {
	if waiting, err := r.fetchBundle(ctx); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	return r.delegate(ctx, &r.Engine, func(ctx context.Context, run engines.Run) (engines.Result, error) {
		return r.source.Fill(ctx, run, r.Area)
	})
}

// reserve takes the new volumes away from the engine, and out of the claims that they were filled in.
func (r *restore) reserve(ctx context.Context) (engines.Result, error) {
	if waiting, err := r.removeStaged(ctx, staging.Close); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	return steps.Done("the new volumes are ready"), nil
}

func (r *restore) discardStaged(ctx context.Context) (engines.Result, error) {
	if waiting, err := r.removeStaged(ctx, staging.Discard); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	return r.describeWayBack(), nil
}

// removal is staging.Close or staging.Discard.
type removal func(context.Context, client.Client, types.UID) (left []string, err error)

// removeStaged has the engine stop, and then removes what was staged. It returns a Result until both are done.
func (r *restore) removeStaged(ctx context.Context, remove removal) (*engines.Result, error) {
	if r.Engine != nil {
		result, err := r.delegate(ctx, &r.Engine, func(ctx context.Context, run engines.Run) (engines.Result, error) {
			return r.source.Dismantle(ctx, run, r.Area)
		})
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		if result.Outcome == engines.Running {
			return &result, nil
		}
	}
	left, err := remove(ctx, r.run.Client, r.run.Operation.UID)
	if err != nil || len(left) == 0 {
		return nil, err
	}
	return new(r.awaitRemoval(left)), nil
}

// removalInterval is for a volume that came too late to be marked, and so is not watched.
const removalInterval = 10 * time.Second

func (r *restore) awaitRemoval(left []string) engines.Result {
	waiting := steps.Wait("waiting for the staging %s to be deleted", claims.Join(left))
	waiting.WakeOn, waiting.RecheckAfter = r.Area.Watches(r.run), removalInterval
	return waiting
}
