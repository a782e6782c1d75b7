package flux

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// settings are the parts of a HelmRelease's spec that say how Flux looks after a release. The rest, but for
// suspend, are its inputs. New inputs are a reason to run Helm again, and new settings are not.
type settings struct {
	DriftDetection  *helmv2.DriftDetection
	InstallStrategy *helmv2.InstallStrategy
	UpgradeStrategy *helmv2.UpgradeStrategy
	ChartNameChange helmv2.ChartNameChangeStrategy
	PostRender      helmv2.PostRenderStrategy
	ChartMetadata   *helmv2.HelmChartTemplateObjectMeta
}

// wantedSettings states whatever we rely on and a feature gate of helm-controller would otherwise decide.
func wantedSettings(in Input, existing *helmv2.HelmRelease) settings {
	wanted := settings{DriftDetection: driftDetection(in), ChartMetadata: chartMetadata(in)}
	if !in.Gaps.Strategies {
		// The other strategy retries for ever, and never rolls back.
		remediate := string(helmv2.ActionStrategyRemediateOnFailure)
		wanted.InstallStrategy, wanted.UpgradeStrategy = &helmv2.InstallStrategy{Name: remediate}, &helmv2.UpgradeStrategy{Name: remediate}
	}
	if !in.Gaps.InPlaceUpdate {
		// Flux goes by the name inside the chart, which another version or URL can change. It would then uninstall.
		wanted.ChartNameChange = helmv2.ChartNameChangeStrategyInPlaceUpdate
	}
	if !in.Gaps.PostRenderStrategy {
		wanted.PostRender = postRenderStrategy(in, existing)
	}
	return wanted
}

// postRenderStrategy chooses what passes through Flux's post-renderer, which adds the origin labels, and unlike Helm
// refuses two objects of one name. Hooks pass through it by themselves, and not at all once it has refused them,
// unless that would cost a claim.
func postRenderStrategy(in Input, existing *helmv2.HelmRelease) helmv2.PostRenderStrategy {
	if existing == nil {
		return helmv2.PostRenderStrategySeparate
	}
	if existing.Spec.PostRenderStrategy == helmv2.PostRenderStrategyNoHooks || hooksRefused(existing) && len(in.HookClaims) == 0 {
		return helmv2.PostRenderStrategyNoHooks
	}
	return helmv2.PostRenderStrategySeparate
}

func hooksRefused(release *helmv2.HelmRelease) bool {
	_, refused := release.Annotations[hooksRefusedMark]
	return refused
}

func driftDetection(in Input) *helmv2.DriftDetection {
	detection := &helmv2.DriftDetection{Mode: helmv2.DriftDetectionWarn}
	switch in.Instance.Spec.Release.DriftDetection {
	case appsv1alpha1.DriftDetectionDisabled:
		return &helmv2.DriftDetection{Mode: helmv2.DriftDetectionDisabled}
	case appsv1alpha1.DriftDetectionCorrect:
		detection.Mode = helmv2.DriftDetectionEnabled
	}
	// A chart may give these annotations other values than the controller does. Flux never compares ownerReferences.
	detection.Ignore = []helmv2.IgnoreRule{{
		Target: &kustomize.Selector{Kind: "PersistentVolumeClaim"},
		Paths: []string{
			annotationPath("helm.sh/resource-policy"),
			annotationPath(appsv1alpha1.ClaimOfAnnotation),
			annotationPath(appsv1alpha1.OnUninstallAnnotation),
		},
	}}
	for _, name := range slices.Sorted(slices.Values(in.KeptSecrets)) {
		// The empty path is the whole object. With /data alone, Flux would still try the data out, which an immutable Secret refuses.
		detection.Ignore = append(detection.Ignore, helmv2.IgnoreRule{
			Target: &kustomize.Selector{Kind: "Secret", Name: regexp.QuoteMeta(name)}, Paths: []string{""},
		})
	}
	return detection
}

// annotationPath returns the JSON pointer to an annotation.
func annotationPath(key string) string {
	return "/metadata/annotations/" + strings.ReplaceAll(key, "/", "~1")
}

// chartMetadata returns what Flux is to put on the HelmChart, or nil.
func chartMetadata(in Input) *helmv2.HelmChartTemplateObjectMeta {
	var metadata helmv2.HelmChartTemplateObjectMeta
	if in.Shard != "" {
		metadata.Labels = map[string]string{ShardLabel: in.Shard}
	}
	if chart := in.Instance.Spec.Chart; usesRegistryAsRepository(chart) {
		// Nothing else tells the HelmChart that the way to the registry has changed.
		retry := in.Instance.Annotations[appsv1alpha1.RetryAnnotation]
		revision := Digest(retry, in.CredentialsRevision, chart.URL, strconv.FormatBool(speaksPlainHTTP(in)))
		metadata.Annotations = map[string]string{revisionAnnotation: revision, fluxmeta.ReconcileRequestAnnotation: revision}
	}
	if metadata.Labels == nil && metadata.Annotations == nil {
		return nil
	}
	return &metadata
}

func settingsOf(spec helmv2.HelmReleaseSpec) settings {
	found := settings{DriftDetection: spec.DriftDetection, PostRender: spec.PostRenderStrategy}
	if spec.Install != nil {
		found.InstallStrategy = spec.Install.Strategy
	}
	if spec.Upgrade != nil {
		found.UpgradeStrategy, found.ChartNameChange = spec.Upgrade.Strategy, spec.Upgrade.ChartNameChangeStrategy
	}
	if spec.Chart != nil {
		found.ChartMetadata = spec.Chart.ObjectMeta
	}
	return found
}

// withSettings returns a spec with other settings, and leaves the given one as it is.
func withSettings(spec helmv2.HelmReleaseSpec, other settings) helmv2.HelmReleaseSpec {
	spec.DriftDetection, spec.PostRenderStrategy = other.DriftDetection, other.PostRender
	if spec.Install != nil {
		spec.Install = new(*spec.Install)
		spec.Install.Strategy = other.InstallStrategy
	}
	if spec.Upgrade != nil {
		spec.Upgrade = new(*spec.Upgrade)
		spec.Upgrade.Strategy, spec.Upgrade.ChartNameChangeStrategy = other.UpgradeStrategy, other.ChartNameChange
	}
	if spec.Chart != nil {
		spec.Chart = new(*spec.Chart)
		spec.Chart.ObjectMeta = other.ChartMetadata
	}
	return spec
}

// inputsOf returns a spec without its settings, and with its values as Trim leaves them.
func inputsOf(spec helmv2.HelmReleaseSpec) helmv2.HelmReleaseSpec {
	spec.Suspend, spec.Values = false, valuesDigest(spec.Values)
	return withSettings(spec, settings{})
}

// settingsMustWait reports whether writing new settings could make Flux try a release again.
// Flux forgets a release's failures at each new generation, whatever has changed in it.
func settingsMustWait(release *helmv2.HelmRelease) bool {
	conditions := release.Status.Conditions
	ready := meta.FindStatusCondition(conditions, fluxmeta.ReadyCondition)
	reconciling := meta.FindStatusCondition(conditions, fluxmeta.ReconcilingCondition)
	retriesAnyway := reconciling != nil && reconciling.Reason == fluxmeta.ProgressingWithRetryReason &&
		!meta.IsStatusConditionTrue(conditions, fluxmeta.StalledCondition)
	switch {
	case release.Spec.Suspend, retriesAnyway, hooksRefused(release):
		return false
	case ready == nil || ready.ObservedGeneration < release.Generation:
		// Flux has yet to look at this generation.
		return false
	case waitsForSource(ready):
		return release.Status.LastAttemptedGeneration == release.Generation && meta.IsStatusConditionFalse(conditions, helmv2.ReleasedCondition)
	default:
		return ready.Status != metav1.ConditionTrue && !concernsDrift(ready)
	}
}
