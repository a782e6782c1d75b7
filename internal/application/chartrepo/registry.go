package chartrepo

import (
	"context"
	_ "crypto/sha256" // The digests of manifests and layers need it linked.
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	chartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	maxTagPages    = 1000
	// maxDocumentBytes bounds a page of tags, a manifest and a config.
	maxDocumentBytes = 1 << 20
)

// registry is a chart in an OCI registry, where a version's tag has _ for +.
type registry struct {
	remote         *remote.Repository
	allowPlainHTTP bool
}

func newRegistry(r Repository, address *url.URL, client *http.Client) (*registry, error) {
	repository, err := remote.NewRepository(address.Host + address.Path + "/" + r.Chart)
	if err != nil {
		return nil, problem("spec.chart's url and name must make a registry path, which has no capital letters")
	}
	credential, err := registryCredential(r.Credentials, repository.Reference.Host())
	if err != nil {
		return nil, err
	}
	repository.Client = &auth.Client{
		Client: client, Cache: auth.NewCache(), Credential: auth.StaticCredential(repository.Reference.Host(), credential),
	}
	repository.MaxMetadataBytes, repository.TagListMaxPages = maxDocumentBytes, maxTagPages
	return &registry{remote: repository, allowPlainHTTP: r.AllowPlainHTTP && r.TLS == nil}, nil
}

// registryCredential reads a Secret of type kubernetes.io/dockerconfigjson. One that doesn't list the host gives no credential.
func registryCredential(data map[string][]byte, host string) (auth.Credential, error) {
	if data == nil {
		return auth.EmptyCredential, nil
	}
	const errUnusable problem = "the Secret in spec.chart.secretRef must be of type kubernetes.io/dockerconfigjson, with a valid .dockerconfigjson"
	store, err := credentials.NewMemoryStoreFromDockerConfig(data[corev1.DockerConfigJsonKey])
	if err != nil {
		return auth.EmptyCredential, errUnusable
	}
	names := []string{host}
	if dockerHub := []string{"registry-1.docker.io", "index.docker.io", "docker.io"}; slices.Contains(dockerHub, host) {
		names = dockerHub
	}
	for _, name := range names {
		if credential, err := store.Get(context.Background(), name); err == nil && credential != auth.EmptyCredential {
			return credential, nil
		}
	}
	return auth.EmptyCredential, nil
}

// ask runs a request over HTTPS and then, if that is allowed and the registry doesn't speak it, over plain HTTP.
func (r *registry) ask(request func() error) error {
	err := request()
	var network *net.OpError
	lacksHTTPS := errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, &network) && network.Op == "dial"
	if !lacksHTTPS || !r.allowPlainHTTP || r.remote.PlainHTTP {
		return err
	}
	r.remote.PlainHTTP = true
	return request()
}

func (r *registry) list(ctx context.Context, found func(appsv1alpha1.ChartVersion)) error {
	return r.ask(func() error {
		return r.remote.Tags(ctx, "", func(tags []string) error {
			for _, tag := range tags {
				found(appsv1alpha1.ChartVersion{Version: strings.ReplaceAll(tag, "_", "+")})
			}
			return nil
		})
	})
}

func (r *registry) manifest(ctx context.Context, version string) (manifest ocispec.Manifest, digest string, err error) {
	err = r.ask(func() error {
		descriptor, body, err := r.remote.FetchReference(ctx, strings.ReplaceAll(version, "+", "_"))
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		if descriptor.Size > maxDocumentBytes {
			return tooLarge("the chart's manifest", maxDocumentBytes)
		}
		data, err := content.ReadAll(body, descriptor)
		if err != nil {
			return err
		}
		digest = descriptor.Digest.String()
		return json.Unmarshal(data, &manifest)
	})
	return manifest, digest, err
}

// blob checks the size and the digest of what it reads.
func (r *registry) blob(ctx context.Context, descriptor ocispec.Descriptor, maxBytes int64, what string) ([]byte, error) {
	if descriptor.Size > maxBytes {
		return nil, tooLarge(what, maxBytes)
	}
	if err := descriptor.Digest.Validate(); err != nil {
		return nil, err
	}
	return content.FetchAll(ctx, r.remote.Blobs(), descriptor)
}

func (r *registry) appVersion(ctx context.Context, version string) (string, error) {
	manifest, _, err := r.manifest(ctx, version)
	if err != nil {
		return "", err
	}
	data, err := r.blob(ctx, manifest.Config, maxDocumentBytes, "the chart's config")
	if err != nil {
		return "", err
	}
	var config struct {
		AppVersion string `json:"appVersion"`
	}
	err = json.Unmarshal(data, &config)
	return config.AppVersion, err
}

func (r *registry) fetch(ctx context.Context, version string, maxBytes int64) (Archive, error) {
	manifest, digest, err := r.manifest(ctx, version)
	if err != nil {
		return Archive{}, err
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType == chartMediaType {
			data, err := r.blob(ctx, layer, maxBytes, "the chart")
			return Archive{Data: data, Digest: digest}, err
		}
	}
	return Archive{}, problem("what the registry has under that name and version is not a Helm chart")
}
