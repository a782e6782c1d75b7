package flux

import (
	"net"
	"net/url"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const chartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// SourceType says which kind of source an instance has: ChartSourceOCI stands for an OCIRepository, and
// ChartSourceHelm for a HelmRepository. That also serves an OCI chart whose digest is not tracked,
// because Flux appends the digest to the version of every chart from an OCIRepository.
func SourceType(instance *appsv1alpha1.ApplicationInstance) appsv1alpha1.ChartSourceType {
	if usesRegistryAsRepository(instance.Spec.Chart) {
		return appsv1alpha1.ChartSourceHelm
	}
	return instance.Spec.Chart.SourceType
}

func usesRegistryAsRepository(chart *appsv1alpha1.ChartSpec) bool {
	return chart.SourceType == appsv1alpha1.ChartSourceOCI && !ptr.Deref(chart.TrackDigest, true)
}

// Source returns the wanted OCIRepository or HelmRepository. Existing may be nil.
func Source(in Input, existing client.Object) client.Object {
	if SourceType(in.Instance) == appsv1alpha1.ChartSourceHelm {
		return helmRepository(in, existing)
	}
	chart := in.Instance.Spec.Chart
	object := objectMeta(in, in.Instance.Spec.Release.Name+SourceSuffix)
	request(&object, existing, Digest(in.Instance.Annotations[appsv1alpha1.RetryAnnotation], in.CredentialsRevision))
	return &sourcev1.OCIRepository{
		TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.OCIRepositoryKind},
		ObjectMeta: object,
		Spec: sourcev1.OCIRepositorySpec{
			URL:           strings.TrimSuffix(chart.URL, "/") + "/" + chart.Name,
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

func helmRepository(in Input, existing client.Object) *sourcev1.HelmRepository {
	chart := in.Instance.Spec.Chart
	repository := &sourcev1.HelmRepository{
		TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmRepositoryKind},
		ObjectMeta: objectMeta(in, in.Instance.Spec.Release.Name+SourceSuffix),
		Spec: sourcev1.HelmRepositorySpec{
			URL:           strings.TrimSuffix(chart.URL, "/"),
			Interval:      metav1.Duration{Duration: interval},
			Provider:      sourcev1.GenericOCIProvider,
			SecretRef:     localReference(chart.SecretRef),
			CertSecretRef: localReference(chart.CertSecretRef),
		},
	}
	if usesRegistryAsRepository(chart) {
		// Flux never reconciles such a repository, so requests go to the HelmChart; see chartMetadata.
		repository.Spec.Type, repository.Spec.Insecure = sourcev1.HelmRepositoryTypeOCI, speaksPlainHTTP(in)
		return repository
	}
	// A version may be newer than the index that Flux holds.
	retry := in.Instance.Annotations[appsv1alpha1.RetryAnnotation]
	request(&repository.ObjectMeta, existing, Digest(retry, in.CredentialsRevision, chart.Version))
	return repository
}

// speaksPlainHTTP decides for a HelmRepository of type oci, which tries only one protocol. An OCIRepository
// falls back to plain HTTP where that is allowed, and unasked on loopback, where nobody can listen in.
func speaksPlainHTTP(in Input) bool {
	chart := in.Instance.Spec.Chart
	address, err := url.Parse(chart.URL)
	onLoopback := err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
	return (in.Insecure || onLoopback) && chart.CertSecretRef == nil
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
