package chartrepo

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	connectTimeout = 10 * time.Second
	maxHeaderBytes = 64 << 10
	maxRedirects   = 10
	caKey          = "ca.crt"
)

// transport holds every request to the repository's rules, also one that a redirect, a link or an index asks for.
type transport struct {
	host           string
	allowPlainHTTP bool
	// own is for the repository's host. Only it presents the client certificate.
	own, others *http.Transport
}

func newTransport(r Repository, address *url.URL) (*transport, error) {
	roots, certificates, err := readTLS(r.TLS)
	if err != nil {
		return nil, err
	}
	others := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	own := others.Clone()
	own.TLSClientConfig.Certificates = certificates
	return &transport{host: hostAndPort(address), allowPlainHTTP: r.AllowPlainHTTP, own: own, others: others}, nil
}

// readTLS adds the Secret's CA to the system's, since a registry may redirect to public storage.
func readTLS(data map[string][]byte) (roots *x509.CertPool, certificates []tls.Certificate, err error) {
	if data == nil {
		return nil, nil, nil
	}
	ca, certificate, key := data[caKey], data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
	if len(ca)+len(certificate)+len(key) == 0 {
		return nil, nil, problem("the Secret in spec.chart.certSecretRef must have the key ca.crt, or tls.crt and tls.key")
	}
	if len(ca) > 0 {
		if roots, err = x509.SystemCertPool(); err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(ca) {
			return nil, nil, problem("ca.crt of the Secret in spec.chart.certSecretRef must be a PEM certificate")
		}
	}
	if len(certificate)+len(key) > 0 {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, nil, problem("tls.crt and tls.key of the Secret in spec.chart.certSecretRef must be a PEM certificate and its key")
		}
		certificates = append(certificates, pair)
	}
	return roots, certificates, nil
}

// RoundTrip implements http.RoundTripper.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case request.URL.Scheme == "http" && !t.allowPlainHTTP:
		return nil, errPlainHTTP
	case hostAndPort(request.URL) == t.host:
		return t.own.RoundTrip(request)
	default:
		return t.others.RoundTrip(request)
	}
}

func (t *transport) client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return problem("the repository redirects too often")
		}
		// Go itself would keep the header for another port or scheme, and for a subdomain.
		if !sameOrigin(next.URL, earlier[0].URL) {
			next.Header.Del("Authorization")
		}
		return nil
	}}
}

func (t *transport) close() {
	t.own.CloseIdleConnections()
	t.others.CloseIdleConnections()
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && hostAndPort(a) == hostAndPort(b)
}

func hostAndPort(address *url.URL) string {
	usualPort := "443"
	if address.Scheme == "http" {
		usualPort = "80"
	}
	return net.JoinHostPort(strings.ToLower(address.Hostname()), cmp.Or(address.Port(), usualPort))
}

// readAtMost reads all of a body. What says what that is, for the error.
func readAtMost(body io.Reader, maxBytes int64, what string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, maxBytes+1))
	if int64(len(data)) > maxBytes {
		return nil, tooLarge(what, maxBytes)
	}
	return data, err
}
