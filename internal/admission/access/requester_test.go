package access

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
)

func TestCredentialsAreToldFromNames(t *testing.T) {
	for key, c := range map[string]struct {
		value      string
		credential bool
	}{
		"iam.gke.io/user-assertion":                  {"opaque", true},
		"user-assertion.cloud.google.com":            {"opaque", true},
		"example.com/accessToken":                    {"opaque", true},
		"example.com/blob":                           {strings.Repeat("x", 200), true},
		"authentication.kubernetes.io/credential-id": {"JTI=d5b17f2b", false},
		"authentication.kubernetes.io/node-name":     {strings.Repeat("x", 200), false},
		"scopes.authorization.openshift.io":          {"user:full", false},
		"arn":                                        {"arn:aws:sts::111122223333:assumed-role/admin/ann", false},
	} {
		requester := Record(&user.DefaultInfo{Name: "ann", Extra: map[string][]string{key: {c.value}, "team": {"a"}}})
		shown := WithoutCredentials(requester)
		if _, isShown := shown.Extra[key]; HasCredentials(requester) != c.credential || isShown == c.credential || shown.Extra["team"] == nil {
			t.Errorf("%s: shown as %v", key, shown)
		}
		if got := Recorded(requester).GetExtra()[key]; !slices.Equal(got, []string{c.value}) {
			t.Errorf("%s: the authorizer would get %q", key, got)
		}
	}
}
