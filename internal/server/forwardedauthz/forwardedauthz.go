// Package forwardedauthz authorizes the requests that kube-apiserver forwards with fewer SubjectAccessReviews.
//
// The library asks about each object by name, so a controller that works through many objects
// sends a review for nearly every request. kube-apiserver has already asked that exact question
// before it forwards a request, so for these a cached answer about the whole resource is enough.
package forwardedauthz

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// forwardedUser is a user whom the front proxy vouched for. No header or token can produce this type.
type forwardedUser struct {
	user.Info
}

// MarkUsers returns an authenticator that lets Authorizer recognize forwarded requests.
// It checks nothing itself: it tries the library's front-proxy authenticator alone, and marks the user
// if that accepts. Any other request gets the answer of standard, the library's whole chain.
func MarkUsers(config *authenticatorfactory.RequestHeaderConfig, standard authenticator.Request) (authenticator.Request, error) {
	frontProxy, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{RequestHeaderConfig: config}.New()
	if err != nil {
		return nil, err
	}
	return authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		response, ok, err := frontProxy.AuthenticateRequest(request)
		if err != nil || !ok {
			return standard.AuthenticateRequest(request)
		}
		response.User = forwardedUser{response.User}
		return response, true, nil
	}), nil
}

// Authorizer asks broad whether a forwarded user has the right in the whole cluster, and then in the
// whole namespace. It asks exact if neither is so, and for all other requests.
// Broad should cache refusals too, since they only lead to the next question.
//
// A broad answer misses a rule that denies one name. docs/security.md says where that matters.
func Authorizer(broad, exact authorizer.UnconditionalAuthorizer) authorizer.AuthorizerFunc {
	return func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		_, forwarded := a.GetUser().(forwardedUser)
		// Constrained impersonation adds verbs such as impersonate:user-info and impersonate-on:user-info:get.
		impersonation := strings.HasPrefix(a.GetVerb(), "impersonate")
		if !forwarded || !a.IsResourceRequest() || impersonation {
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
