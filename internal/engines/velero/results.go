package velero

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	// linkPatience is how long Velero may take to sign a link. It takes a moment, and never says that it has given up.
	linkPatience    = 30 * time.Second
	downloadTimeout = 10 * time.Second
	maxResultsBytes = 4 << 20
)

var downloadRequestKind = v1.WithKind("DownloadRequest")

// Why results can't be read. These go to tenants, so they name neither the store nor the signed link.
var (
	errNoLink       = errors.New("no link to them came from Velero")
	errUnreachable  = errors.New("the controller can't reach the storage location")
	errUnreadable   = errors.New("they are too large, or in an unknown format")
	errStoreRefused = errors.New("the storage location refused the controller")
)

type downloadRequest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Target struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"target"`
	} `json:"spec"`
	Status struct {
		DownloadURL string `json:"downloadURL,omitempty"`
	} `json:"status"`
}

// judge adds Velero's warnings and errors to the result of a finished Backup or Restore, and fails a success that they belie.
// The status has only their number, and the text is in the storage location; so it reports Running until Velero has signed a link.
// Namespaces are those whose entries the requester may see.
func (v velero) judge(
	ctx context.Context, run engines.Run, kind schema.GroupVersionKind, object metav1.ObjectMeta, state status,
	result engines.Result, namespaces ...string,
) (engines.Result, error) {
	hasResults := state.Phase == phaseCompleted || state.Phase == phasePartiallyFailed
	if result.Outcome == engines.Running || !hasResults || state.Errors+state.Warnings == 0 {
		return result, nil
	}
	request, err := v.requestLink(ctx, run, kind, object.Name)
	if err != nil {
		return engines.Result{}, err
	}
	if left := linkPatience - run.Clock.Since(request.CreationTimestamp.Time); request.Status.DownloadURL == "" && left > 0 {
		waiting := engines.Report(engines.Running, reason(kind, "InProgress"), "reading the warnings and errors of Velero %s %s", kind.Kind, object.Name)
		waiting.WakeOn = []engines.Watch{{Kind: downloadRequestKind, Namespace: v.namespace, NamePrefix: request.Name}}
		waiting.RecheckAfter = left
		return waiting, nil
	}
	of, err := v.subjectOf(ctx, run.Client, kind, object.Name)
	if err != nil {
		return engines.Result{}, err
	}
	if stored, err := download(ctx, request.Status.DownloadURL, of.authorities); err != nil {
		result = of.unread(result, state, err)
	} else {
		result = of.weigh(result, stored, namespaces)
	}
	return result, engines.Delete(ctx, run.Client, engines.Partial(downloadRequestKind, request.ObjectMeta))
}

// requestLink returns the request for a link to an object's results, which it creates if need be.
func (v velero) requestLink(ctx context.Context, run engines.Run, kind schema.GroupVersionKind, name string) (*downloadRequest, error) {
	request, err := find[downloadRequest](ctx, v, run.Client, downloadRequestKind, name)
	if err != nil || request != nil {
		return request, err
	}
	request = &downloadRequest{ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: name, Labels: run.Labels()}}
	request.Spec.Target.Kind, request.Spec.Target.Name = kind.Kind+"Results", name
	if err := engines.Create(ctx, run.Client, downloadRequestKind, request); err != nil {
		return nil, fmt.Errorf("creating DownloadRequest %s: %w", name, err)
	}
	request.CreationTimestamp = metav1.NewTime(run.Clock.Now())
	return request, nil
}

// subjectOf reads what it takes to fetch and to weigh the results of a Backup or a Restore.
func (v velero) subjectOf(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, name string) (subject, error) {
	of, backupName := subject{kind: kind, name: name}, name
	if kind == restoreKind {
		restore, err := find[restoreObject](ctx, v, reader, restoreKind, name)
		if restore == nil {
			return of, err
		}
		of.updates, backupName = restore.Spec.ExistingResourcePolicy == "update", restore.Spec.BackupName
	}
	backup, err := find[backupObject](ctx, v, reader, backupKind, backupName)
	if backup == nil || backup.Spec.StorageLocation == "" {
		return of, err
	}
	of.authorities, err = v.authoritiesOf(ctx, reader, backup.Spec.StorageLocation)
	return of, err
}

// authoritiesOf returns the certificates, in PEM, that a storage location trusts beside the system's.
func (v velero) authoritiesOf(ctx context.Context, reader client.Reader, name string) ([]byte, error) {
	location, err := find[struct {
		Spec struct {
			ObjectStorage struct {
				CACert    []byte                    `json:"caCert"`
				CACertRef *corev1.SecretKeySelector `json:"caCertRef"`
			} `json:"objectStorage"`
		} `json:"spec"`
	}](ctx, v, reader, locationKind, name)
	if location == nil {
		return nil, err
	}
	storage := location.Spec.ObjectStorage
	if storage.CACertRef == nil {
		return storage.CACert, nil
	}
	var secret corev1.Secret
	if err := reader.Get(ctx, client.ObjectKey{Namespace: v.namespace, Name: storage.CACertRef.Name}, &secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the certificates of storage location %s: %w", name, err)
	}
	return secret.Data[storage.CACertRef.Key], nil
}

// download fetches results from a signed link. Its errors are fit for a tenant.
func download(ctx context.Context, link string, authorities []byte) (*results, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, http.NoBody)
	if err != nil || link == "" {
		return nil, errNoLink
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(authorities)
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true, DisableCompression: true,
	}
	// A transport, unlike a client, follows no redirect.
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, errUnreachable
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%w with status %d", errStoreRefused, response.StatusCode)
	}
	text, err := gzip.NewReader(io.LimitReader(response.Body, maxResultsBytes))
	if err != nil {
		return nil, errUnreadable
	}
	var stored results
	if err := json.NewDecoder(io.LimitReader(text, maxResultsBytes)).Decode(&stored); err != nil {
		return nil, errUnreadable
	}
	return &stored, nil
}
