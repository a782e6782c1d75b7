// Package chartrepo reaches a chart's repository, an OCI registry or an index.yaml: it lists the versions of one
// chart, and fetches one. It bounds all that it reads, and no error quotes an answer or a Secret.
package chartrepo

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Repository says where a chart is, and how to get in.
type Repository struct {
	// URL and Chart are as spec.chart.url and spec.chart.name.
	URL   string
	Chart string
	// AllowPlainHTTP permits an http:// address, and lets a registry that doesn't speak HTTPS be asked without it.
	AllowPlainHTTP bool
	// Credentials is the data of the Secret in spec.chart.secretRef, or nil.
	Credentials map[string][]byte
	// TLS is the data of the Secret in spec.chart.certSecretRef, or nil.
	TLS map[string][]byte
}

// Archive is one version of a chart.
type Archive struct {
	// Data is the .tgz file.
	Data []byte
	// Digest is that of the manifest in a registry, such as sha256:1a2b..., and empty for an index.
	Digest string
}

// source is one of the two kinds of repository.
type source interface {
	list(ctx context.Context, found func(appsv1alpha1.ChartVersion)) error
	fetch(ctx context.Context, version string, maxBytes int64) (Archive, error)
}

// Client is a Repository that is being read. It is for one goroutine, and must be closed.
type Client struct {
	source    source
	transport *transport
}

// Open checks the address and the Secrets. It sends nothing.
func (r Repository) Open() (*Client, error) {
	if _, err := chartref.ParseURL(r.URL); err != nil {
		return nil, fmt.Errorf("spec.chart.url %w", err)
	}
	address, err := url.Parse(strings.TrimSuffix(r.URL, "/"))
	if err != nil {
		return nil, err
	}
	client := &Client{}
	if client.transport, err = newTransport(r, address); err != nil {
		return nil, err
	}
	if address.Scheme == "oci" {
		client.source, err = newRegistry(r, address, client.transport.client())
	} else {
		client.source, err = newIndex(r, address, client.transport.client())
	}
	if err != nil {
		return nil, err
	}
	return client, nil
}

// Close ends the client's connections.
func (c *Client) Close() {
	c.transport.close()
}

// Versions returns the chart's newest versions, the newest first. A registry's have no appVersion; see AppVersion.
func (c *Client) Versions(ctx context.Context) ([]appsv1alpha1.ChartVersion, error) {
	var kept newest
	if err := c.source.list(ctx, kept.add); err != nil {
		return nil, explain(ctx, err)
	}
	return kept.result(), nil
}

// ListsAppVersions reports whether Versions gives each appVersion that there is.
func (c *Client) ListsAppVersions() bool {
	_, isRegistry := c.source.(*registry)
	return !isRegistry
}

// AppVersion asks a registry for one version's appVersion, which may be empty.
func (c *Client) AppVersion(ctx context.Context, version string) (string, error) {
	registry, isRegistry := c.source.(*registry)
	if !isRegistry {
		return "", nil
	}
	appVersion, err := registry.appVersion(ctx, version)
	return printable(appVersion), explain(ctx, err)
}

// Fetch downloads one version of the chart, unless its file is larger than maxBytes.
func (r Repository) Fetch(ctx context.Context, version string, maxBytes int64) (Archive, error) {
	client, err := r.Open()
	if err != nil {
		return Archive{}, err
	}
	defer client.Close()
	archive, err := client.source.fetch(ctx, version, maxBytes)
	return archive, explain(ctx, err)
}
