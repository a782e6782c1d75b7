package chartrepo

import (
	"context"
	"io"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// index is a chart in a classic Helm repository.
type index struct {
	client             *http.Client
	address            *url.URL
	chart              string
	username, password string
}

func newIndex(r Repository, address *url.URL, client *http.Client) (*index, error) {
	username, password := r.Credentials[corev1.BasicAuthUsernameKey], r.Credentials[corev1.BasicAuthPasswordKey]
	if r.Credentials != nil && (len(username) == 0 || len(password) == 0) {
		return nil, problem("the Secret in spec.chart.secretRef must have the keys username and password")
	}
	return &index{
		client: client, address: address.JoinPath("index.yaml"), chart: r.Chart, username: string(username), password: string(password),
	}, nil
}

// get sends the credentials only to the repository itself, as an index may point anywhere.
func (i *index) get(ctx context.Context, address *url.URL) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if address != i.address {
		// Some servers call a .tgz file compressed content, which Go would then unpack.
		request.Header.Set("Accept-Encoding", "identity")
	}
	if i.username != "" && sameOrigin(address, i.address) {
		request.SetBasicAuth(i.username, i.password)
	}
	response, err := i.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, statusProblem(response.StatusCode)
	}
	return response.Body, nil
}

func (i *index) each(ctx context.Context, found func(indexItem)) error {
	body, err := i.get(ctx, i.address)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	hasChart := false
	err = scanIndex(body, i.chart, func(item indexItem) {
		hasChart = true
		found(item)
	})
	if err == nil && !hasChart {
		return problem("the repository's index.yaml has no chart of that name; check spec.chart.name")
	}
	return err
}

func (i *index) list(ctx context.Context, found func(appsv1alpha1.ChartVersion)) error {
	return i.each(ctx, func(item indexItem) {
		found(appsv1alpha1.ChartVersion{Version: item.Version, AppVersion: item.AppVersion})
	})
}

// fetch prefers the version as it is spelled, and otherwise takes an equal one, as Flux does.
func (i *index) fetch(ctx context.Context, version string, maxBytes int64) (Archive, error) {
	wanted, err := chartref.ParseVersion(version)
	if err != nil {
		return Archive{}, errNotFound
	}
	var match indexItem
	err = i.each(ctx, func(item indexItem) {
		listed, err := chartref.ParseVersion(item.Version)
		isBetter := match.Version == "" || item.Version == version && match.Version != version
		if err == nil && listed.Equal(wanted) && isBetter {
			match = item
		}
	})
	if err != nil {
		return Archive{}, err
	}
	if len(match.URLs) == 0 {
		return Archive{}, errNotFound
	}
	address, err := i.address.Parse(match.URLs[0])
	if err != nil || address.Scheme != "https" && address.Scheme != "http" {
		return Archive{}, problem("the repository's index.yaml gives no HTTP address for that version")
	}
	body, err := i.get(ctx, address)
	if err != nil {
		return Archive{}, err
	}
	defer func() { _ = body.Close() }()
	data, err := readAtMost(body, maxBytes, "the chart")
	return Archive{Data: data}, err
}
