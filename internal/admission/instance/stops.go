package instance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// lowestVersion is below every other in SemVer's order.
const lowestVersion = "0.0.0-0"

// Stops returns the plugin that refuses to hand Flux a version which skips one of the catalog's stops.
// It has nothing to say about a held edit, whose Upgrade walks through them. Host reads the cluster.
func Stops(reader lookup.Reader, checker *access.Checker, host client.Reader) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		changed, old := policy.Released(r.Object), policy.Released(r.Old)
		if changed.Spec.Chart == nil || changed.Spec.Release == nil {
			return nil
		}
		if old != nil && old.Spec.Chart != nil && flux.SameVersion(changed.Spec.Chart.Version, old.Spec.Chart.Version) {
			return nil
		}
		if isChecked, err := isWriteOfOperation(ctx, reader, checker.NewSession(), r); isChecked || err != nil {
			return err
		}
		return lookup.Confirmed(reader, func(reader lookup.Reader) error {
			entries, err := reader.CatalogEntries(ctx)
			if err != nil {
				return err
			}
			return checkStops(ctx, host, policy.Instances{Entries: entries}, changed, old)
		})
	}, admission.Create, admission.Update)
}

func checkStops(ctx context.Context, host client.Reader, rules policy.Instances, changed, old object) error {
	to := changed.Spec.Chart.Version
	stopsAbove := func(from string) []string {
		stops := rules.Stops(changed, from, to)
		if len(stops) == 0 && old != nil {
			// A new catalogId or address in the same edit doesn't shed the stops.
			return rules.Stops(old, from, to)
		}
		return stops
	}
	if len(stopsAbove(lowestVersion)) == 0 {
		return nil
	}
	from, err := findOrigin(ctx, host, changed, old)
	stops := stopsAbove(from.version)
	if err != nil || len(stops) == 0 {
		return err
	}
	refused := refusal.Forbidden(opsv1alpha1.CausePolicyViolation,
		"spec.chart.version: %s is at %s, and %s would skip %s of the catalog's spec.versions.stops; %s",
		from.what, from.version, to, strings.Join(stops[:min(len(stops), maxFindings)], ", "), from.fix(stops[0]))
	refused.Cause.Field = "spec.chart.version"
	return refused
}

// origin is the version that an application's data is at, which is empty if there is none.
type origin struct {
	version string
	// what names the evidence for it.
	what string
	// isDeployed tells that the instance itself runs that version, and so can be upgraded.
	isDeployed bool
}

func (o origin) fix(firstStop string) string {
	if o.isDeployed {
		return fmt.Sprintf("run an Upgrade, which walks through each stop, or set %s and wait until that is deployed", firstStop)
	}
	return fmt.Sprintf("deploy %s first, and then run an Upgrade, which walks through each stop", o.version)
}

// findOrigin looks at what really ran, and not at the last spec, which may have failed or never have reached Flux.
func findOrigin(ctx context.Context, host client.Reader, changed, old object) (origin, error) {
	if old != nil && old.Status.DeployedVersion != "" {
		return origin{version: old.Status.DeployedVersion, what: "the deployed release", isDeployed: true}, nil
	}
	// A release that is adopted, or taken back after deletionPolicy Orphan, is newer evidence than its claims' marks.
	key, release := client.ObjectKey{Namespace: changed.Namespace, Name: changed.Spec.Release.Name}, &helmv2.HelmRelease{}
	if err := host.Get(ctx, key, release); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return origin{}, fmt.Errorf("reading the HelmRelease: %w", err)
	}
	if running := flux.RunningVersion(release); running != "" {
		return origin{version: running, what: "HelmRelease " + key.Name}, nil
	}
	kept, err := keptOrigin(ctx, host, key)
	if err != nil || kept.version != "" || old == nil {
		return kept, err
	}
	return origin{version: policy.DataVersion(old), what: "the install that is under way"}, nil
}

// keptOrigin returns the newest version among the claims that deletionPolicy KeepData has left of a release.
// A claim that the chart has since stopped using keeps an older one.
func keptOrigin(ctx context.Context, host client.Reader, release client.ObjectKey) (origin, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := host.List(ctx, &claims, client.InNamespace(release.Namespace)); err != nil {
		return origin{}, fmt.Errorf("listing claims: %w", err)
	}
	var kept []origin
	for _, claim := range claims.Items {
		marks := claim.Annotations
		isKept := marks[appsv1alpha1.ClaimOfAnnotation] == release.Name && marks[appsv1alpha1.LeftoverAnnotation] == ""
		if _, err := chartref.ParseVersion(marks[policy.KeptVersionAnnotation]); err == nil && isKept && claim.DeletionTimestamp == nil {
			kept = append(kept, origin{version: marks[policy.KeptVersionAnnotation], what: "the data in the kept claim " + claim.Name})
		}
	}
	if len(kept) == 0 {
		return origin{}, nil
	}
	return slices.MaxFunc(kept, func(a, b origin) int {
		first, _ := chartref.ParseVersion(a.version)
		second, _ := chartref.ParseVersion(b.version)
		return cmp.Or(first.Compare(second), strings.Compare(b.what, a.what))
	}), nil
}
