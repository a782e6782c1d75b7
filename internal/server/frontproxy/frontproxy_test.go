package frontproxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnlyTheFrontProxyIsBelieved(t *testing.T) {
	ours, other := must(pki.NewAuthority("ours")), must(pki.NewAuthority("other"))
	issue := func(authority *pki.Authority, name string) []*x509.Certificate {
		return must(cert.ParseCertsPEM(must(authority.Client(name)).Cert))
	}
	none := headerrequest.StaticStringSlice{}
	config := &authenticatorfactory.RequestHeaderConfig{
		CAContentProvider:  must(dynamiccertificates.NewStaticCAContent("ours", ours.Cert)),
		AllowedClientNames: headerrequest.StaticStringSlice{"proxy"}, UsernameHeaders: headerrequest.StaticStringSlice{"X-Remote-User"},
		UIDHeaders: none, GroupHeaders: none, ExtraHeaderPrefixes: none,
	}
	clock := clocktesting.NewFakePassiveClock(time.Now())
	recognizer := NewRecognizer(config, clock)
	users := recognizer.Authenticator(authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) { return nil, false, nil }))
	expect := func(what string, sent []*x509.Certificate, want bool) {
		t.Helper()
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.TLS = &tls.ConnectionState{PeerCertificates: sent}
		request.Header.Set("X-Remote-User", "alice")
		var believed bool
		recognizer.Mark(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			response, ok, _ := users.AuthenticateRequest(r)
			believed = ok && response.User.GetName() == "alice" && slices.Contains(response.User.GetGroups(), "system:authenticated")
		})).ServeHTTP(nil, request)
		if believed != want {
			t.Errorf("%s: believed %t, want %t", what, believed, want)
		}
	}

	proxy := issue(ours, "proxy")
	expect("the proxy", proxy, true)
	expect("the proxy again", proxy, true)
	expect("no certificate", nil, false)
	expect("another name", issue(ours, "someone"), false)
	expect("another authority", issue(other, "proxy"), false)
	expect("another authority, with the proxy's certificate behind it", append(issue(other, "proxy"), proxy...), false)

	now := clock.Now()
	clock.SetTime(proxy[0].NotAfter.Add(time.Second))
	expect("expired since it was verified", proxy, false)
	clock.SetTime(now)
	config.CAContentProvider = must(dynamiccertificates.NewStaticCAContent("other", other.Cert))
	expect("its authority has been replaced", proxy, false)
}

func TestBroadQuestionsComeFirstOnlyForForwardedRequests(t *testing.T) {
	marked := context.WithValue(t.Context(), forwardedKey{}, true)
	for _, c := range []struct {
		name, verb, allowed string
		ctx                 context.Context
		err                 error
		asked               []string
		decision            authorizer.Decision
	}{
		{"cluster-wide right", "get", "/", marked, nil, []string{"/"}, authorizer.DecisionAllow},
		{"right in the namespace", "get", "team/", marked, nil, []string{"/", "team/"}, authorizer.DecisionAllow},
		{"right by name", "get", "team/blog", marked, nil, []string{"/", "team/", "team/blog"}, authorizer.DecisionAllow},
		{"no right", "get", "", marked, nil, []string{"/", "team/", "team/blog"}, authorizer.DecisionDeny},
		{"no answer", "get", "", marked, errors.New("unreachable"), []string{"/"}, authorizer.DecisionDeny},
		{"direct request", "get", "/", t.Context(), nil, []string{"team/blog"}, authorizer.DecisionDeny},
		{"impersonation", "impersonate", "/", marked, nil, []string{"team/blog"}, authorizer.DecisionDeny},
	} {
		var asked []string
		host := authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
			if asked = append(asked, a.GetNamespace()+"/"+a.GetName()); asked[len(asked)-1] == c.allowed {
				return authorizer.DecisionAllow, "", nil
			}
			return authorizer.DecisionDeny, "", c.err
		})
		decision, _, err := Authorizer(host, host)(c.ctx, authorizer.AttributesRecord{Verb: c.verb, ResourceRequest: true, Namespace: "team", Name: "blog"})
		if decision != c.decision || !errors.Is(err, c.err) || !slices.Equal(asked, c.asked) {
			t.Errorf("%s: decided %v, %v after %q", c.name, decision, err, asked)
		}
	}
}
