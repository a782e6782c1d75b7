package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// An Upgrade has a leg to each stop, and a last one to the version that was asked for. The step's name tells which is in hand.

// stepName names a step of the leg to a stop, or of the last leg if stop is empty.
func stepName(step, stop string) string {
	if stop == "" {
		return step
	}
	return step + policy.StopSeparator + stop
}

// nextStop returns the stop that the leg in hand leads to. It is empty for the last leg.
func (c checkpoint) nextStop() string {
	_, stop, _ := strings.Cut(c.Position.Step, policy.StopSeparator)
	return stop
}

// legVersion returns the version that the leg in hand deploys.
func (c checkpoint) legVersion() string {
	return cmp.Or(c.nextStop(), c.ToVersion)
}

// hasReachedStop reports whether the leg in hand begins at a stop.
func (c checkpoint) hasReachedStop() bool {
	return len(c.Stops) > 0 && slices.Index(c.Stops, c.nextStop()) != 0
}

// legTarget returns the target as the leg in hand leaves it.
func (u *upgrade) legTarget(way *route) *appsv1alpha1.ApplicationInstance {
	if stop := u.nextStop(); stop != "" {
		return u.atStop(way.wanted, stop, way.rules)
	}
	return way.wanted
}

// endLeg takes note of how Helm has fared with the leg in hand.
func (u *upgrade) endLeg(ctx context.Context, ending engines.Result) (engines.Result, error) {
	switch stop := u.nextStop(); {
	case ending.Outcome == engines.Succeeded && stop != "":
		ending.Outputs = map[string]string{outputLastStop: stop}
		// Whoever has changed the sources meanwhile has superseded the upgrade, which the next leg must still see.
		sources := u.Sources
		u.beginLeg(u.run.Target)
		u.Sources = sources
	case ending.Reason == reasonFailed && isOlder(u.FromVersion, u.legVersion()):
		return ending, u.markFailed(ctx, u.legVersion())
	}
	return ending, nil
}

// markFailed keeps schedules from trying a version again. A refusal is no reason to hold up the rollback.
func (u *upgrade) markFailed(ctx context.Context, version string) error {
	target := u.run.Target
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	patch.Metadata.Annotations = map[string]string{policy.FailedVersionsAnnotation: policy.WithFailedVersion(target, version)}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	owner := client.FieldOwner(appsv1alpha1.ManagedByOperator)
	err = u.run.Client.Patch(ctx, target.DeepCopy(), client.RawPatch(types.MergePatchType, encoded), owner)
	if err != nil && !refusal.Final(err) {
		return fmt.Errorf("noting the failed version on ApplicationInstance %s: %w", target.Name, err)
	}
	return nil
}
