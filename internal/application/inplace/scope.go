package inplace

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The facts that say what a Restore changes beside the volumes. An undo takes them from the Restore that it undoes.
const (
	// factRevertTo is the chart version that was checked against policy.
	factRevertTo = engines.FactRevertTo
	factSecrets  = "restoresSecrets"
)

// startsInstance reports whether the restore is for spec.restoreFrom, and so finds no release.
func (r *restore) startsInstance() bool {
	return claims.StartsInstance(r.run.Operation)
}

func (r *restore) fact(key string) string {
	return ptr.Deref(r.run.Operation.Status.Admitted, opsv1alpha1.Admitted{}).Facts[key]
}

// reverts reports whether the instance's version and values go back with the data.
func (r *restore) reverts() bool {
	return r.parameters.Release == releaseRevert || r.fact(factRevertTo) != ""
}

// restoresSecrets reports whether the application's Secrets go back with the data.
func (r *restore) restoresSecrets() bool {
	return r.startsInstance() || r.fact(factSecrets) != "" || ptr.Deref(r.parameters.RestoreSecrets, r.parameters.Release == releaseRevert)
}

func (r *restore) needsBundle() bool {
	return r.reverts() || r.restoresSecrets()
}

// sourceShelf holds what is brought back: the Restore's copy of the backup's Bundle, or what the Restore that is undone has replaced.
func (r *restore) sourceShelf() bundle.Shelf {
	if r.parameters.UndoOperation != "" {
		return bundle.Shelf{Namespace: r.run.ControllerNamespace, Operation: types.UID(r.fact(factUndoneUID)), Purpose: bundle.Replaced}
	}
	return bundle.ShelfOf(r.run, bundle.ToRestore)
}

// describeSource returns the Description of what is brought back, or nil if it has none that can be read.
func (r *restore) describeSource(ctx context.Context) (description *bundle.Description, err error) {
	switch source, hasBundles := r.source.(staging.BundleSource); {
	case r.parameters.UndoOperation != "" || r.HasBundle:
		description, err = r.sourceShelf().Description(ctx, r.run.Client)
	case hasBundles && r.Engine != nil:
		description, err = source.Describe(ctx, r.runWith(r.Engine))
	}
	if bundle.IsUnreadable(err) {
		return nil, nil
	}
	return description, err
}

// checkSource refuses a backup that lacks what the parameters ask for. It only reads.
func (r *restore) checkSource(ctx context.Context) (*engines.Result, error) {
	if !r.needsBundle() || r.startsInstance() {
		return nil, nil
	}
	description, err := r.describeSource(ctx)
	switch target := r.run.Target; {
	case err != nil:
		return nil, err
	case !description.HoldsApplication() && r.parameters.UndoOperation != "":
		return refuse(reasonNothingToUndo, "the Secrets and values that Restore %s replaced are no longer kept", r.parameters.UndoOperation), nil
	case !description.HoldsApplication():
		return refuse(claims.ReasonBackupNotUsable, "the backup holds only volumes, and no record of instance %s's values and Secrets; "+
			"restore it without release and restoreSecrets, or choose another", target.Name), nil
	case !r.reverts():
	case target.Spec.Chart == nil || description.Manifest.Instance.Spec.Chart == nil:
		return refuse(standstill.ReasonNoRelease, "a placeholder has no version and no values to put back; restore with release Keep"), nil
	case flux.Suspends(target):
		return refuse(standstill.ReasonNoRelease, "Helm must run to put the version and values back, and instance %s is suspended or stopped; "+
			"set spec.suspend and spec.stopped to false, and restore again", target.Name), nil
	}
	return nil, nil
}

// fetchBundle has the engine bring the backup's Bundle, and keeps it. It returns a Result until it is there, or known to be absent.
func (r *restore) fetchBundle(ctx context.Context) (*engines.Result, error) {
	source, hasBundles := r.source.(staging.BundleSource)
	if !r.needsBundle() || r.HasBundle || !hasBundles {
		return nil, nil
	}
	description, err := source.Describe(ctx, r.runWith(r.Engine))
	if bundle.IsUnreadable(err) {
		return refuse(claims.ReasonBackupNotUsable, "the backup's record of the application %v", err), nil
	}
	if !description.HoldsApplication() {
		return nil, err
	}
	var captured *bundle.Captured
	result, err := r.delegate(ctx, &r.Engine, func(ctx context.Context, run engines.Run) (result engines.Result, err error) {
		captured, result, err = source.FetchBundle(ctx, run, r.Area)
		return result, err
	})
	if err != nil || result.Outcome != engines.Succeeded {
		return &result, err
	}
	if _, err := captured.Open(); err != nil {
		return refuse(claims.ReasonBackupNotUsable, "the backup's record of the application's Secrets %v", err), nil
	}
	if err := r.sourceShelf().Put(ctx, r.run, *captured); err != nil {
		return nil, err
	}
	r.HasBundle = true
	return nil, nil
}

// version is an application's manifest with its Secrets and values: the backup's, or the one that is replaced.
type version struct {
	bundle.Description
	*bundle.Bundle
}

func (v version) spec() *appsv1alpha1.ApplicationInstanceSpec {
	return &v.Manifest.Instance.Spec
}

// errShelfEmpty is final, like a refusal by the cluster.
var errShelfEmpty = errors.New("the Secrets and values that were kept for this Restore have been deleted or damaged")

func (r *restore) open(ctx context.Context, shelf bundle.Shelf) (version, error) {
	captured, err := shelf.Get(ctx, r.run.Client)
	if err == nil && captured == nil || bundle.IsUnreadable(err) {
		return version{}, errShelfEmpty
	} else if err != nil {
		return version{}, err
	}
	opened, err := captured.Open()
	if err != nil {
		return version{}, errShelfEmpty
	}
	return version{Description: captured.Description, Bundle: opened}, nil
}

// wanted returns what is brought back, adapted to this namespace and cluster.
func (r *restore) wanted(ctx context.Context) (version, error) {
	v, err := r.open(ctx, r.sourceShelf())
	if err != nil {
		return version{}, err
	}
	sources := flux.ValuesSources(&v.Manifest.Instance)
	move := func(text []byte) []byte {
		return bundle.MoveAddresses(text, v.Source.Namespace, r.run.Operation.Namespace)
	}
	for i := range v.Objects {
		object := &v.Objects[i]
		object.Rewrite(func(key string, value []byte) []byte {
			isDocument := slices.ContainsFunc(sources, func(source flux.ValuesSource) bool {
				return source.Kind == object.Kind && source.Name == object.Name && source.Key == key && source.TargetPath == ""
			})
			if isDocument {
				value = bundle.WithClasses(value, r.ClassMapping)
			}
			return move(value)
		})
	}
	if values := v.spec().Values; values != nil && values.Inline != nil {
		values.Inline.Raw = move(values.Inline.Raw)
	}
	return v, nil
}

// replaced returns the application as it was before the restore changed it.
func (r *restore) replaced(ctx context.Context) (version, error) {
	return r.open(ctx, bundle.ShelfOf(r.run, bundle.Replaced))
}
