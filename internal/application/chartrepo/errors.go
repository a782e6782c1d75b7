package chartrepo

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// problem is an error in our own words.
type problem string

func (p problem) Error() string {
	return string(p)
}

const (
	errPlainHTTP problem = "it would take plain HTTP, which is allowed only under a prefix of the Cluster's spec.chartSources.insecure"
	errNotFound  problem = "the repository doesn't have it; check the url, name and version in spec.chart"
	errDenied    problem = "the repository refuses access; check spec.chart's url and name, and the credentials in spec.chart.secretRef"
	errMalformed problem = "the answer is cut short, too large or not that of a chart repository; check spec.chart.url"
)

func tooLarge(what string, maxBytes int64) error {
	if maxBytes < 1<<20 {
		return problem(fmt.Sprintf("%s is larger than %d bytes", what, maxBytes))
	}
	return problem(fmt.Sprintf("%s is larger than %d MiB", what, maxBytes>>20))
}

func statusProblem(code int) error {
	switch code {
	case http.StatusNotFound:
		return errNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return errDenied
	default:
		return problem(fmt.Sprintf("the repository answers with HTTP status %d", code))
	}
}

// explain replaces a library's error. That may quote the answer of a server which its reader
// could not reach, an echo of the credentials, or a signed address.
func explain(ctx context.Context, err error) error {
	var (
		own         problem
		response    *errcode.ErrorResponse
		certificate *tls.CertificateVerificationError
		name        *net.DNSError
		network     *net.OpError
		timeout     net.Error
	)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case ctx.Err() != nil, errors.As(err, &timeout) && timeout.Timeout():
		return problem("the repository did not answer in time")
	case errors.As(err, &own):
		return own
	case errors.As(err, &response):
		return statusProblem(response.StatusCode)
	case errors.Is(err, errdef.ErrNotFound):
		return errNotFound
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return errDenied
	case errors.Is(err, errdef.ErrTooManyPages):
		return problem(fmt.Sprintf("the list of tags has more than %d pages", maxTagPages))
	case errors.Is(err, http.ErrSchemeMismatch):
		return errPlainHTTP
	case errors.As(err, &certificate):
		return problem("the repository's certificate is not trusted, has expired or is for another name; spec.chart.certSecretRef can name its CA")
	case errors.As(err, &network) && network.Op == "proxyconnect":
		return problem("the controller's HTTP proxy can't be reached")
	case errors.As(err, &name):
		return problem("the repository's host name can't be resolved")
	case errors.Is(err, syscall.ECONNREFUSED):
		return problem("the repository refuses the connection")
	case network != nil && network.Op == "remote error":
		return problem("the repository refuses the TLS handshake; spec.chart.certSecretRef can name a client certificate")
	case network != nil:
		return problem("the connection to the repository failed")
	default:
		return errMalformed
	}
}
