// Package flux builds the Flux objects of an ApplicationInstance and reads their
// state. It does no I/O. Every object that it is given must have passed through Trim.
package flux

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strconv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Annotations on a HelmRelease.
const (
	// HeldByAnnotation names the Operation that keeps the release suspended. An
	// engine writes it under its own field manager, and removes it to resume.
	HeldByAnnotation = "apps.vworkspace.io/held-by"
	// RedeployAnnotation lets Helm run once on a release that is held, to bring its objects to the version of restored
	// data. That data needs no migration and the application is stopped, so Helm runs no hook and waits for nothing.
	RedeployAnnotation = "apps.vworkspace.io/redeploy"
	// IntegrationsAnnotation records the catalog's fragments as they were when the
	// instance's generation was first seen, or a guarded instance's chart and values.
	IntegrationsAnnotation = "apps.vworkspace.io/integrations"

	// stagedAnnotation marks a release that is suspended until its source has caught up.
	stagedAnnotation = "apps.vworkspace.io/staged"
	chartAnnotation  = "apps.vworkspace.io/chart"
	// sinceAnnotation is the first generation with the present inputs. Suspending raises
	// the generation and Flux then reports nothing, so this tells which reports still hold.
	sinceAnnotation = "apps.vworkspace.io/inputs-since"
	// secretAnnotation stays once values have come from a Secret, because Helm's
	// errors can quote an earlier revision.
	secretAnnotation = "apps.vworkspace.io/secret-values"
	// revisionAnnotation, on sources too, stands for the inputs that Flux doesn't watch.
	revisionAnnotation = "apps.vworkspace.io/revision"
	// shardAnnotation, on sources too, tells a ShardLabel of ours from one that someone else has set.
	shardAnnotation = "apps.vworkspace.io/shard"
)

// Labels that helm-controller puts on a release's objects and on its HelmChart.
const (
	OriginNameLabel      = "helm.toolkit.fluxcd.io/name"
	OriginNamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
)

// ShardLabel assigns a Flux object to one of several sets of Flux's controllers.
const ShardLabel = "sharding.fluxcd.io/key"

// SourceSuffix follows the release's name in the name of its source.
const SourceSuffix = "-source"

// ValuesKey is the key of the objects that Input.Fragments and Input.Composed name.
const ValuesKey = "values.yaml"

const (
	interval       = 10 * time.Minute
	defaultTimeout = 5 * time.Minute
)

// Input is all that the Flux objects of an instance in managed mode depend on.
type Input struct {
	Instance *appsv1alpha1.ApplicationInstance
	// Labels go on every object.
	Labels map[string]string
	// Shard is the namespace's ShardLabel, if it has one.
	Shard string
	// Insecure allows plain HTTP to an OCI registry.
	Insecure bool
	// Inline is the JSON of the layers of values that lie above all that the release refers to.
	Inline []byte
	// Fragments names the ConfigMap with the layers that go below referenced values.
	Fragments string
	// Composed names the Secret with spec.secretValues and the layers below them.
	Composed string
	// Integrations is the value of IntegrationsAnnotation.
	Integrations string
	// ValuesRevision and CredentialsRevision change with the referenced objects.
	ValuesRevision, CredentialsRevision string
	// KeptSecrets names Secrets of the release that hold other data than the chart rendered. Drift detection leaves them out.
	KeptSecrets []string
	// HookClaims names, in order, the existing claims that the release's hooks have made.
	HookClaims []string
	// Staged suspends the release, so that new values never meet the old chart.
	Staged bool
	// Gaps names the fields that the cluster's HelmRelease API would refuse.
	Gaps Gaps

	// runsHelm tells that the writes that are being planned lead to an upgrade.
	runsHelm bool
}

// Release returns the wanted HelmRelease. Existing may be nil.
func Release(in Input, existing *helmv2.HelmRelease) *helmv2.HelmRelease {
	release := &helmv2.HelmRelease{
		TypeMeta:   metav1.TypeMeta{APIVersion: helmv2.GroupVersion.String(), Kind: helmv2.HelmReleaseKind},
		ObjectMeta: objectMeta(in, in.Instance.Spec.Release.Name),
		Spec:       withSettings(releaseInputs(in), wantedSettings(in, existing)),
	}
	release.Spec.PostRenderers = hookClaimRenderers(in, existing)
	release.Spec.Suspend = Suspends(in.Instance) || in.Staged || HeldBy(existing) != ""
	if MayRedeploy(existing) {
		release.Spec.Suspend = in.Staged
		release.Spec.Upgrade.DisableHooks, release.Spec.Upgrade.DisableWait = true, true
		release.Spec.Rollback = &helmv2.Rollback{DisableHooks: true, DisableWait: true}
	}
	annotations := release.Annotations
	annotations[chartAnnotation] = in.Instance.Spec.Chart.Name
	if in.Integrations != "" {
		annotations[IntegrationsAnnotation] = in.Integrations
	}
	if in.Staged {
		annotations[stagedAnnotation] = "true"
	}
	if hasSecretValues(release) || existing != nil && hasSecretValues(existing) {
		annotations[secretAnnotation] = "true"
	}
	revision := Digest(in.Instance.Annotations[appsv1alpha1.RetryAnnotation], in.ValuesRevision)
	if existing == nil {
		request(&release.ObjectMeta, nil, revision)
		annotations[sinceAnnotation] = "1"
		return release
	}
	request(&release.ObjectMeta, existing, revision)
	if annotations[fluxmeta.ReconcileRequestAnnotation] == revision {
		annotations[helmv2.ResetRequestAnnotation] = revision
	}
	annotations[sinceAnnotation] = strconv.FormatInt(nextSince(release, existing), 10)
	return release
}

// Suspends reports whether an instance's spec asks Flux to leave its release alone.
func Suspends(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Spec.Suspend || instance.Spec.Stopped
}

// Waits reports whether Helm waits for an instance's objects. If not, Deployed says only that they have been applied.
func Waits(instance *appsv1alpha1.ApplicationInstance) bool {
	return ptr.Deref(instance.Spec.Release.Wait, true)
}

func nextSince(release, existing *helmv2.HelmRelease) int64 {
	switch {
	case !sameInputs(release, existing):
		return existing.Generation + 1
	case release.Annotations[revisionAnnotation] == existing.Annotations[revisionAnnotation]:
		if release.Spec.Suspend && !existing.Spec.Suspend {
			// A write that a mutating policy has cancelled out raises no generation.
			return min(since(existing), existing.Generation)
		}
		return since(existing)
	case release.Spec.Suspend || existing.Spec.Suspend || !sameSettings(release, existing):
		return existing.Generation + 1
	default:
		return existing.Generation
	}
}

// since returns the first generation with the present inputs.
func since(release *helmv2.HelmRelease) int64 {
	generation, err := strconv.ParseInt(release.Annotations[sinceAnnotation], 10, 64)
	if err != nil {
		return release.Generation
	}
	return generation
}

func releaseInputs(in Input) helmv2.HelmReleaseSpec {
	wanted := in.Instance.Spec
	spec := helmv2.HelmReleaseSpec{
		Interval:           metav1.Duration{Duration: interval},
		Timeout:            &metav1.Duration{Duration: Timeout(in.Instance)},
		ReleaseName:        wanted.Release.Name,
		ServiceAccountName: appsv1alpha1.DeployerServiceAccount,
		// A failed install is not remediated: that would uninstall it, volumes included.
		Install: &helmv2.Install{DisableTakeOwnership: true},
		Upgrade: &helmv2.Upgrade{
			DisableTakeOwnership: true,
			Remediation:          &helmv2.UpgradeRemediation{RemediateLastFailure: new(true), Strategy: new(helmv2.RollbackRemediationStrategy)},
		},
	}
	if !Waits(in.Instance) {
		spec.Install.DisableWait, spec.Upgrade.DisableWait = true, true
		spec.Rollback = &helmv2.Rollback{DisableWait: true}
	}
	if wanted.Release.SkipCRDs {
		// Unlike Helm, Flux applies the crds folder in an upgrade too.
		spec.Install.CRDs, spec.Upgrade.CRDs = helmv2.Skip, helmv2.Skip
	}
	source := wanted.Release.Name + SourceSuffix
	if SourceType(in.Instance) == appsv1alpha1.ChartSourceHelm {
		spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{
			Chart:             wanted.Chart.Name,
			Version:           wanted.Chart.Version,
			SourceRef:         helmv2.CrossNamespaceObjectReference{Kind: sourcev1.HelmRepositoryKind, Name: source},
			ReconcileStrategy: sourcev1.ReconcileStrategyChartVersion,
		}}
	} else {
		spec.ChartRef = &helmv2.CrossNamespaceSourceReference{Kind: sourcev1.OCIRepositoryKind, Name: source}
	}
	if len(in.Inline) > 0 && string(in.Inline) != "{}" {
		spec.Values = &apiextensionsv1.JSON{Raw: in.Inline}
	}
	if in.Fragments != "" {
		spec.ValuesFrom = append(spec.ValuesFrom, helmv2.ValuesReference{Kind: "ConfigMap", Name: in.Fragments, ValuesKey: ValuesKey})
	}
	if in.Composed != "" {
		spec.ValuesFrom = append(spec.ValuesFrom, helmv2.ValuesReference{Kind: "Secret", Name: in.Composed, ValuesKey: ValuesKey})
	}
	if reference, ok := ValuesReference(in.Instance); ok {
		spec.ValuesFrom = append(spec.ValuesFrom, reference)
	}
	return spec
}

// ValuesReference returns the Secret or ConfigMap that an instance takes its values from, if any.
func ValuesReference(instance *appsv1alpha1.ApplicationInstance) (helmv2.ValuesReference, bool) {
	switch values := instance.Spec.Values; {
	case values != nil && values.SecretRef != nil:
		return helmv2.ValuesReference{Kind: "Secret", Name: values.SecretRef.Name, ValuesKey: values.SecretRef.Key}, true
	case values != nil && values.ConfigMapRef != nil:
		return helmv2.ValuesReference{Kind: "ConfigMap", Name: values.ConfigMapRef.Name, ValuesKey: values.ConfigMapRef.Key}, true
	default:
		return helmv2.ValuesReference{}, false
	}
}

// Timeout returns how long one Helm action of the instance may take.
func Timeout(instance *appsv1alpha1.ApplicationInstance) time.Duration {
	if timeout := instance.Spec.Release.Timeout.Value(); timeout > 0 {
		return timeout
	}
	return defaultTimeout
}

// request asks Flux to reconcile when the revision has changed. Otherwise it keeps
// the last request, which may be someone's "flux reconcile".
func request(object *metav1.ObjectMeta, existing client.Object, revision string) {
	object.Annotations[revisionAnnotation] = revision
	if existing == nil {
		return
	}
	if existing.GetAnnotations()[revisionAnnotation] != revision {
		object.Annotations[fluxmeta.ReconcileRequestAnnotation] = revision
	} else if last := existing.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]; last != "" {
		object.Annotations[fluxmeta.ReconcileRequestAnnotation] = last
	}
}

// requested reports whether Flux has yet to finish the reconciliation that we asked for.
func requested(object client.Object, status fluxmeta.ReconcileRequestStatus) bool {
	revision := object.GetAnnotations()[revisionAnnotation]
	return revision != "" && object.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation] == revision && status.LastHandledReconcileAt != revision
}

// Digest returns a short name for a list of strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

func objectMeta(in Input, name string) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Namespace: in.Instance.Namespace, Name: name, Labels: maps.Clone(in.Labels), Annotations: map[string]string{}}
	if in.Shard != "" {
		metav1.SetMetaDataLabel(&object, ShardLabel, in.Shard)
		object.Annotations[shardAnnotation] = in.Shard
	}
	return object
}
