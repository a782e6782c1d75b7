package forwardedauthz

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"

	"github.com/vworkspace-io/vworkspace-apiserver/test/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnlyTheFrontProxysUsersAreMarked(t *testing.T) {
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
	direct := &user.DefaultInfo{Name: "bob"}
	users := must(MarkUsers(config, authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: direct}, true, nil
	})))

	proxy := issue(ours, "proxy")
	for _, c := range []struct {
		name, header string
		sent         []*x509.Certificate
		marked       bool
	}{
		{"the proxy", "alice", proxy, true},
		{"the proxy, naming no user", "", proxy, false},
		{"no certificate", "alice", nil, false},
		{"another name", "alice", issue(ours, "someone"), false},
		{"another authority", "alice", issue(other, "proxy"), false},
		{"another authority, with the proxy's certificate behind it", "alice", append(issue(other, "proxy"), proxy...), false},
	} {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.TLS = &tls.ConnectionState{PeerCertificates: c.sent}
		request.Header.Set("X-Remote-User", c.header)
		response, ok, err := users.AuthenticateRequest(request)
		if err != nil || !ok {
			t.Fatalf("%s: authenticated %t, %v", c.name, ok, err)
		}
		got := response.User
		_, marked := got.(forwardedUser)
		isAlice := got.GetName() == "alice" && slices.Contains(got.GetGroups(), user.AllAuthenticated)
		if marked != c.marked || marked && !isAlice || !marked && got != direct {
			t.Errorf("%s: got %#v, want it marked: %t", c.name, got, c.marked)
		}
	}
}

func TestBroadQuestionsComeFirstOnlyForForwardedRequests(t *testing.T) {
	direct := &user.DefaultInfo{Name: "alice"}
	marked := forwardedUser{direct}
	for _, c := range []struct {
		name, verb, allowed string
		user                user.Info
		err                 error
		asked               []string
		decision            authorizer.Decision
	}{
		{"cluster-wide right", "get", "/", marked, nil, []string{"/"}, authorizer.DecisionAllow},
		{"right in the namespace", "get", "team/", marked, nil, []string{"/", "team/"}, authorizer.DecisionAllow},
		{"right by name", "get", "team/blog", marked, nil, []string{"/", "team/", "team/blog"}, authorizer.DecisionAllow},
		{"no right", "get", "", marked, nil, []string{"/", "team/", "team/blog"}, authorizer.DecisionDeny},
		{"no answer", "get", "", marked, errors.New("unreachable"), []string{"/"}, authorizer.DecisionDeny},
		{"direct request", "get", "/", direct, nil, []string{"team/blog"}, authorizer.DecisionDeny},
		{"impersonation", "impersonate", "/", marked, nil, []string{"team/blog"}, authorizer.DecisionDeny},
		{"constrained impersonation", "impersonate:user-info", "/", marked, nil, []string{"team/blog"}, authorizer.DecisionDeny},
	} {
		var asked []string
		host := authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
			if asked = append(asked, a.GetNamespace()+"/"+a.GetName()); asked[len(asked)-1] == c.allowed {
				return authorizer.DecisionAllow, "", nil
			}
			return authorizer.DecisionDeny, "", c.err
		})
		decision, _, err := Authorizer(host, host)(t.Context(), authorizer.AttributesRecord{
			User: c.user, Verb: c.verb, ResourceRequest: true, Namespace: "team", Name: "blog",
		})
		if decision != c.decision || !errors.Is(err, c.err) || !slices.Equal(asked, c.asked) {
			t.Errorf("%s: decided %v, %v after %q", c.name, decision, err, asked)
		}
	}
}
