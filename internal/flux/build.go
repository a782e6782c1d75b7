// Package flux builds the Flux objects of an ApplicationInstance and reads their
// state. It does no I/O. Every object that it is given must have passed through Trim.
package flux

import (
	"crypto/sha256"
	"encoding/hex"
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
	// IntegrationsAnnotation records the catalog's fragments as they were when the
	// instance's generation was first seen.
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
)

// Labels that helm-controller puts on a release's objects and on its HelmChart.
const (
	OriginNameLabel      = "helm.toolkit.fluxcd.io/name"
	OriginNamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
)

// SourceSuffix follows the release's name in the name of its source.
const SourceSuffix = "-source"

// ValuesKey is the key of the ConfigMap that Input.Fragments names.
const ValuesKey = "values.yaml"

const (
	interval       = 10 * time.Minute
	defaultTimeout = 5 * time.Minute
	chartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// Input is all that the Flux objects of an instance in managed mode depend on.
type Input struct {
	Instance *appsv1alpha1.ApplicationInstance
	// Labels go on every object.
	Labels map[string]string
	// Insecure allows plain HTTP to an OCI registry.
	Insecure bool
	// Inline is the JSON of the inline values, laid over the integrations' fragments.
	Inline []byte
	// Fragments names the ConfigMap with the fragments that go below referenced values.
	Fragments string
	// Integrations is the value of IntegrationsAnnotation.
	Integrations string
	// ValuesRevision and CredentialsRevision change with the referenced objects.
	ValuesRevision, CredentialsRevision string
	// KeptSecrets names Secrets of the release whose data drift detection must neither report nor undo.
	KeptSecrets []string
	// Staged suspends the release, so that new values never meet the old chart.
	Staged bool
	// NoInPlaceUpdate is for a helm-controller before 1.6, whose API lacks chartNameChangeStrategy.
	NoInPlaceUpdate bool
}

// Source returns the wanted OCIRepository or HelmRepository. Existing may be nil.
func Source(in Input, existing client.Object) client.Object {
	chart := in.Instance.Spec.Chart
	object := objectMeta(in, in.Instance.Spec.Release.Name+SourceSuffix)
	url := strings.TrimSuffix(chart.URL, "/")
	retry := in.Instance.Annotations[appsv1alpha1.RetryAnnotation]
	if chart.SourceType == appsv1alpha1.ChartSourceHelm {
		// A version may be newer than the index that Flux holds.
		request(&object, existing, Digest(retry, in.CredentialsRevision, chart.Version))
		return &sourcev1.HelmRepository{
			TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmRepositoryKind},
			ObjectMeta: object,
			Spec: sourcev1.HelmRepositorySpec{
				URL:           url,
				Interval:      metav1.Duration{Duration: interval},
				Provider:      sourcev1.GenericOCIProvider,
				SecretRef:     localReference(chart.SecretRef),
				CertSecretRef: localReference(chart.CertSecretRef),
			},
		}
	}
	request(&object, existing, Digest(retry, in.CredentialsRevision))
	return &sourcev1.OCIRepository{
		TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.OCIRepositoryKind},
		ObjectMeta: object,
		Spec: sourcev1.OCIRepositorySpec{
			URL:           url + "/" + chart.Name,
			Reference:     &sourcev1.OCIRepositoryRef{Tag: tag(chart.Version)},
			LayerSelector: &sourcev1.OCILayerSelector{MediaType: chartMediaType, Operation: sourcev1.OCILayerCopy},
			Interval:      metav1.Duration{Duration: interval},
			Timeout:       &metav1.Duration{Duration: time.Minute},
			Provider:      sourcev1.GenericOCIProvider,
			Insecure:      in.Insecure,
			SecretRef:     localReference(chart.SecretRef),
			CertSecretRef: localReference(chart.CertSecretRef),
		},
	}
}

// Release returns the wanted HelmRelease. Existing may be nil.
func Release(in Input, existing *helmv2.HelmRelease) *helmv2.HelmRelease {
	release := &helmv2.HelmRelease{
		TypeMeta:   metav1.TypeMeta{APIVersion: helmv2.GroupVersion.String(), Kind: helmv2.HelmReleaseKind},
		ObjectMeta: objectMeta(in, in.Instance.Spec.Release.Name),
		Spec:       releaseSpec(in),
	}
	release.Spec.Suspend = Suspends(in.Instance) || in.Staged || HeldBy(existing) != ""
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

func nextSince(release, existing *helmv2.HelmRelease) int64 {
	switch {
	case !sameInputs(release, existing):
		return existing.Generation + 1
	case release.Annotations[revisionAnnotation] == existing.Annotations[revisionAnnotation]:
		return since(existing)
	case release.Spec.Suspend || existing.Spec.Suspend:
		return existing.Generation + 1
	default:
		return existing.Generation
	}
}

func since(release *helmv2.HelmRelease) int64 {
	generation, err := strconv.ParseInt(release.Annotations[sinceAnnotation], 10, 64)
	if err != nil {
		return release.Generation
	}
	return generation
}

func releaseSpec(in Input) helmv2.HelmReleaseSpec {
	wanted := in.Instance.Spec
	spec := helmv2.HelmReleaseSpec{
		Interval:           metav1.Duration{Duration: interval},
		Timeout:            &metav1.Duration{Duration: Timeout(in.Instance)},
		ReleaseName:        wanted.Release.Name,
		ServiceAccountName: appsv1alpha1.DeployerServiceAccount,
		DriftDetection:     &helmv2.DriftDetection{Mode: driftMode(wanted.Release.DriftDetection)},
		// A failed install is not remediated: that would uninstall it, volumes included.
		Install: &helmv2.Install{DisableTakeOwnership: true},
		Upgrade: &helmv2.Upgrade{
			DisableTakeOwnership: true,
			Remediation:          &helmv2.UpgradeRemediation{RemediateLastFailure: ptr.To(true), Strategy: ptr.To(helmv2.RollbackRemediationStrategy)},
		},
	}
	if !in.NoInPlaceUpdate {
		// Flux goes by the name inside the chart, which another version or URL can change. It would then uninstall.
		spec.Upgrade.ChartNameChangeStrategy = helmv2.ChartNameChangeStrategyInPlaceUpdate
	}
	source := wanted.Release.Name + SourceSuffix
	if wanted.Chart.SourceType == appsv1alpha1.ChartSourceHelm {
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
	if reference, ok := ValuesReference(in.Instance); ok {
		spec.ValuesFrom = append(spec.ValuesFrom, reference)
	}
	return spec
}

// LacksInPlaceUpdate reports whether applying a HelmRelease failed for want of Input.NoInPlaceUpdate.
func LacksInPlaceUpdate(err error) bool {
	return err != nil && strings.Contains(err.Error(), ".spec.upgrade.chartNameChangeStrategy: field not declared in schema")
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
	return metav1.ObjectMeta{Namespace: in.Instance.Namespace, Name: name, Labels: in.Labels, Annotations: map[string]string{}}
}

// tag is the tag that Helm pushes a version under.
func tag(version string) string {
	return strings.ReplaceAll(version, "+", "_")
}

func localReference(secret *appsv1alpha1.SecretReference) *fluxmeta.LocalObjectReference {
	if secret == nil {
		return nil
	}
	return &fluxmeta.LocalObjectReference{Name: secret.Name}
}

func driftMode(mode appsv1alpha1.DriftDetectionMode) helmv2.DriftDetectionMode {
	switch mode {
	case appsv1alpha1.DriftDetectionCorrect:
		return helmv2.DriftDetectionEnabled
	case appsv1alpha1.DriftDetectionDisabled:
		return helmv2.DriftDetectionDisabled
	default:
		return helmv2.DriftDetectionWarn
	}
}
