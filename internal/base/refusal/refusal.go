// Package refusal makes the server's refusals, each with a cause that a program can read,
// and tells a cluster's final refusal of a request from an error that will pass.
package refusal

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Final reports whether the same request would be refused again.
func Final(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// Confirm wraps a transport so that a 403 reaches its caller only from a cluster that is
// ready. From any other it is an error, such as an outage causes.
//
// Until kube-apiserver has read its roles, it answers everyone with 403. Controllers take
// that as final: they would fail an Operation, skip a tick or roll an upgrade back.
func Confirm(next http.RoundTripper) http.RoundTripper {
	return confirming{next}
}

type confirming struct {
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the connections.
func (c confirming) WrappedRoundTripper() http.RoundTripper {
	return c.next
}

// RoundTrip implements http.RoundTripper.
func (c confirming) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	hasBody := request.Body != nil && request.Body != http.NoBody
	if err != nil || response.StatusCode != http.StatusForbidden || hasBody && request.GetBody == nil {
		return response, err
	}
	discard(response)
	if err := c.checkReady(request); err != nil {
		return nil, fmt.Errorf("the request was forbidden, but the cluster may only be starting: %w", err)
	}
	// It may have become ready only since. What was forbidden was not carried out, so this repeats nothing.
	again := request.Clone(request.Context())
	if hasBody {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return c.next.RoundTrip(again)
}

func (c confirming) checkReady(refused *http.Request) error {
	// The server's URL may have a path of its own, as behind a gateway.
	prefix, _, _ := strings.Cut(refused.URL.Path, "/apis/")
	prefix, _, _ = strings.Cut(prefix, "/api/v1/")
	if prefix == refused.URL.Path {
		prefix = ""
	}
	address := *refused.URL
	address.Path, address.RawPath, address.RawQuery = prefix+"/readyz", "", ""
	probe, err := http.NewRequestWithContext(refused.Context(), http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	// Impersonation is left out, as it may be what was refused.
	for _, name := range []string{"Authorization", "User-Agent"} {
		probe.Header[name] = refused.Header[name]
	}
	response, err := c.next.RoundTrip(probe)
	if err != nil {
		return err
	}
	discard(response)
	// A gateway that hides the path has no opinion.
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
		return fmt.Errorf("/readyz answers %s", response.Status)
	}
	return nil
}

// discard leaves the connection fit for another request.
func discard(response *http.Response) {
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
}

// ByQuota reports whether a request was refused for lack of room in a ResourceQuota. Kubernetes says that only in words.
func ByQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota: ")
}
