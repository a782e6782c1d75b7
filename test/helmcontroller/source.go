package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	accessDenied   = "AccessDenied"
	sourceNotReady = "SourceNotReady"
)

// source is an OCIRepository or a HelmChart.
type source interface {
	conditions.Getter
	GetArtifact() *meta.Artifact
}

func sourceOf(hr *helmv2.HelmRelease) (kind string, key client.ObjectKey) {
	ref := hr.Spec.ChartRef
	if ref == nil {
		return sourcev1.HelmChartKind, client.ObjectKey{Namespace: hr.Spec.Chart.GetNamespace(hr.Namespace), Name: hr.GetHelmChartName()}
	}
	key = client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	if key.Namespace == "" {
		key.Namespace = hr.Namespace
	}
	return ref.Kind, key
}

func (r *reconciler) checkAccess(hr *helmv2.HelmRelease) error {
	if kind, key := sourceOf(hr); r.noCrossNamespaceRefs && key.Namespace != hr.Namespace {
		return fmt.Errorf("cross-namespace references are not allowed: cannot access %s %s", kind, key)
	}
	return nil
}

// readySource returns the release's source once it has an artifact for its
// current generation. Otherwise the Ready condition says why not.
func (r *reconciler) readySource(ctx context.Context, hr *helmv2.HelmRelease) (source, error) {
	if err := r.checkAccess(hr); err != nil {
		return nil, refuse(hr, accessDenied, err)
	}
	kind, key := sourceOf(hr)
	repository, chart := &sourcev1.OCIRepository{}, &sourcev1.HelmChart{}
	src, observed := source(chart), &chart.Status.ObservedGeneration
	if kind == sourcev1.OCIRepositoryKind {
		src, observed = repository, &repository.Status.ObservedGeneration
	}
	if err := r.client.Get(ctx, key, src); err != nil {
		return nil, notReady(hr, helmv2.ArtifactFailedReason, fmt.Errorf("could not get Source object: %w", err))
	}

	var why string
	switch behind := *observed != src.GetGeneration(); {
	case behind && conditions.IsFalse(src, meta.ReadyCondition):
		why = conditions.GetMessage(src, meta.ReadyCondition)
	case behind:
		why = "latest generation of object has not been reconciled"
	case conditions.IsStalled(src):
		why = conditions.GetMessage(src, meta.StalledCondition)
	case src.GetArtifact() == nil:
		why = "does not have an artifact"
	default:
		return src, nil
	}
	conditions.MarkFalse(hr, meta.ReadyCondition, sourceNotReady, "%s '%s' is not ready: %s", kind, key, why)
	return nil, errSourcePending
}

func download(ctx context.Context, artifact *meta.Artifact) (*chartv2.Chart, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, artifact.URL, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", artifact.URL, resp.Status)
	}
	archive, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if got := digest.FromBytes(archive).String(); got != artifact.Digest {
		return nil, fmt.Errorf("artifact has digest %s, not %s", got, artifact.Digest)
	}
	return loader.LoadArchive(bytes.NewReader(archive))
}

// stampVersion puts the start of an OCI digest in the chart version's build
// metadata, so that a tag pushed again is a new version. It returns what the
// status calls the digest, which is the whole revision unless the tag is semver.
func stampVersion(chart *chartv2.Metadata, src source) (string, error) {
	if _, ok := src.(*sourcev1.OCIRepository); !ok {
		return "", nil
	}
	version, err := semver.NewVersion(chart.Version)
	if err != nil {
		return "", fmt.Errorf("invalid chart version %s", chart.Version)
	}
	revision := src.GetArtifact().Revision
	tag, sum, _ := strings.Cut(revision, "@")
	if tagged, err := semver.NewVersion(strings.ReplaceAll(tag, "_", "+")); err == nil {
		if !tagged.Equal(version) {
			return "", fmt.Errorf("artifact revision %s does not match chart version %s", tag, chart.Version)
		}
		revision = sum
	}
	_, hex, _ := strings.Cut(revision, ":")
	if len(hex) < 12 {
		return "", fmt.Errorf("invalid artifact revision %s", revision)
	}
	stamped, err := version.SetMetadata(hex[:12])
	if err != nil {
		return "", err
	}
	chart.Version = stamped.String()
	return revision, nil
}
