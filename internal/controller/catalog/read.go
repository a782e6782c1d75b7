package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartrepo"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	readTimeLimit = time.Minute
	// A registry is asked for each appVersion on its own, and may count that as a pull. So one read asks for few, the newest first.
	maxLookups       = 25
	maxFailedLookups = 3
	maxErrorText     = 512
)

// listing is what one read has found. It is never changed afterwards.
type listing struct {
	versions []appsv1alpha1.ChartVersion
	// withoutAppVersion holds the versions that are known to have none.
	withoutAppVersion sets.Set[string]
	// at is zero for versions that have yet to be confirmed by a read.
	at time.Time
}

// reader reads repositories. Its errors are fit for a status that every user can read.
type reader struct {
	secrets   client.Reader
	namespace string
	timeLimit time.Duration
}

func (r reader) read(ctx context.Context, wanted target, before listing) (listing, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeLimit)
	defer cancel()
	repository := chartrepo.Repository{URL: wanted.url, Chart: wanted.chart, AllowPlainHTTP: wanted.allowPlainHTTP}
	var err error
	if repository.Credentials, err = r.secret(ctx, wanted.secret, "spec.chart.secretRef"); err != nil {
		return listing{}, err
	}
	if repository.TLS, err = r.secret(ctx, wanted.certSecret, "spec.chart.certSecretRef"); err != nil {
		return listing{}, err
	}
	open, err := repository.Open()
	if err != nil {
		return listing{}, err
	}
	defer open.Close()
	found := listing{withoutAppVersion: sets.New[string]()}
	if found.versions, err = open.Versions(ctx); err != nil {
		return listing{}, err
	}
	if len(found.versions) == 0 {
		return listing{}, errors.New("the repository has no version of it that is SemVer")
	}
	if !open.ListsAppVersions() {
		found.addAppVersions(ctx, open, before)
	}
	return found, nil
}

// secret returns nil only where no Secret is named.
func (r reader) secret(ctx context.Context, name, field string) (map[string][]byte, error) {
	if name == "" {
		return nil, nil
	}
	var secret corev1.Secret
	switch err := r.secrets.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: name}, &secret); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s names Secret %s, which namespace %s doesn't have", field, name, r.namespace)
	case err != nil:
		return nil, fmt.Errorf("%s names Secret %s, which can't be read: %s", field, name, oneline.Of(err.Error(), maxErrorText))
	case secret.Data == nil:
		return map[string][]byte{}, nil
	}
	return secret.Data, nil
}

// addAppVersions asks only for what no earlier read has found. What it can't get is left for the next.
func (l *listing) addAppVersions(ctx context.Context, repository *chartrepo.Client, before listing) {
	known := map[string]string{}
	for _, version := range before.versions {
		if version.AppVersion != "" || before.withoutAppVersion.Has(version.Version) {
			known[version.Version] = version.AppVersion
		}
	}
	lookups, failures := 0, 0
	for i := range l.versions {
		version := &l.versions[i]
		appVersion, isKnown := known[version.Version]
		if !isKnown && lookups < maxLookups && failures < maxFailedLookups {
			var err error
			lookups++
			if appVersion, err = repository.AppVersion(ctx, version.Version); err != nil {
				failures++
				continue
			}
			isKnown = true
		}
		if version.AppVersion = appVersion; isKnown && appVersion == "" {
			l.withoutAppVersion.Insert(version.Version)
		}
	}
}
