// Package frontproxy spares the requests that kube-apiserver forwards the work that it has already done.
// Any other request is authenticated and authorized by the library alone.
package frontproxy

import (
	"context"
	"crypto/x509"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/utils/clock"
)

// maxRemembered is more than a cluster has kube-apiservers.
const maxRemembered = 64

type forwardedKey struct{}

func forwarded(ctx context.Context) bool {
	return ctx.Value(forwardedKey{}) != nil
}

// Recognizer tells the front proxy by its certificate, whose signature it checks once and not for each request.
type Recognizer struct {
	config *authenticatorfactory.RequestHeaderConfig
	clock  clock.PassiveClock

	mu       sync.RWMutex
	verified map[string]verdict
}

// verdict holds while the authorities are the same, and until the first certificate of the chain expires.
type verdict struct {
	roots *x509.CertPool
	until time.Time
}

// NewRecognizer returns a Recognizer of the front proxy that config describes.
func NewRecognizer(config *authenticatorfactory.RequestHeaderConfig, clock clock.PassiveClock) *Recognizer {
	return &Recognizer{config: config, clock: clock, verified: map[string]verdict{}}
}

// Mark marks the front proxy's requests. It must come before authentication.
func (r *Recognizer) Mark(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.TLS != nil && len(request.TLS.PeerCertificates) > 0 && r.recognizes(request.TLS.PeerCertificates) {
			request = request.WithContext(context.WithValue(request.Context(), forwardedKey{}, true))
		}
		next.ServeHTTP(w, request)
	})
}

func (r *Recognizer) recognizes(sent []*x509.Certificate) bool {
	leaf, names := sent[0], r.config.AllowedClientNames.Value()
	options, known := r.config.CAContentProvider.VerifyOptions()
	if !known || len(names) > 0 && !slices.Contains(names, leaf.Subject.CommonName) {
		return false
	}
	options.CurrentTime = r.clock.Now()
	r.mu.RLock()
	last, seen := r.verified[string(leaf.Raw)]
	r.mu.RUnlock()
	if seen && last.roots == options.Roots && options.CurrentTime.Before(last.until) {
		return true
	}

	options.Intermediates = x509.NewCertPool()
	for _, intermediate := range sent[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := leaf.Verify(options)
	if err != nil {
		return false
	}
	first := slices.MinFunc(chains[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.verified) >= maxRemembered {
		clear(r.verified)
	}
	r.verified[string(leaf.Raw)] = verdict{options.Roots, first.NotAfter}
	return true
}

// Authenticator reads the user from a marked request's headers, and leaves other requests to full.
func (r *Recognizer) Authenticator(full authenticator.Request) authenticator.Request {
	headers := group.NewAuthenticatedGroupAdder(headerrequest.NewDynamic(
		r.config.UsernameHeaders, r.config.UIDHeaders, r.config.GroupHeaders, r.config.ExtraHeaderPrefixes))
	return authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		if forwarded(request.Context()) {
			if response, ok, err := headers.AuthenticateRequest(request); ok {
				return response, ok, err
			}
		}
		return full.AuthenticateRequest(request)
	})
}

// Authorizer asks about a marked request for the whole cluster, then for its namespace, and only then
// exactly, so that one remembered answer serves many objects. That would miss a rule which denies
// by name, but kube-apiserver has asked exactly before it forwarded the request.
//
// Broad should remember refusals too, which only lead to the next question.
func Authorizer(broad, exact authorizer.UnconditionalAuthorizer) authorizer.AuthorizerFunc {
	return func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if !forwarded(ctx) || !a.IsResourceRequest() || a.GetVerb() == "impersonate" {
			return exact.Authorize(ctx, a)
		}
		for _, namespace := range slices.Compact([]string{"", a.GetNamespace()}) {
			decision, reason, err := broad.Authorize(ctx, authorizer.AttributesRecord{
				User: a.GetUser(), Verb: a.GetVerb(), ResourceRequest: true, Namespace: namespace,
				APIGroup: a.GetAPIGroup(), APIVersion: a.GetAPIVersion(), Resource: a.GetResource(), Subresource: a.GetSubresource(),
			})
			if decision == authorizer.DecisionAllow || err != nil {
				return decision, reason, err
			}
		}
		return exact.Authorize(ctx, a)
	}
}
