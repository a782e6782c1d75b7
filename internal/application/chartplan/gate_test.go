package chartplan

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestGatePassesOnlyReadsAndDryRunsAsTheDeployer(t *testing.T) {
	arrived := make(chan http.Header, 1)
	cluster := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived <- r.Header }))
	defer cluster.Close()
	gate, err := openGate(&rest.Config{Host: cluster.URL, BearerToken: "controller"}, "team")
	if err != nil {
		t.Fatal(err)
	}
	defer gate.close()

	const pods = "/api/v1/namespaces/team/pods"
	for _, tc := range []struct {
		method, path, body, token string
		passes                    bool
	}{
		{"GET", "/version", "", gate.token, true},
		{"GET", pods, "", gate.token, true},
		{"POST", pods + "?dryRun=All", "{}", gate.token, true},
		{"PATCH", pods + "/a?dryRun=All", "{}", gate.token, true},
		{"DELETE", pods + "/a?dryRun=All", "", gate.token, true},
		{"GET", pods, "", "another", false},
		{"GET", pods + "?watch=true", "", gate.token, false},
		{"GET", pods + "/a/log", "", gate.token, false},
		{"POST", pods, "{}", gate.token, false},
		{"POST", pods + "/a/eviction?dryRun=All", "{}", gate.token, false},
		{"PATCH", pods + "/a?dryRun=", "{}", gate.token, false},
		{"PUT", pods + "/a", "{}", gate.token, false},
		{"DELETE", pods + "/a?dryRun=All", "{}", gate.token, false},
		{"DELETE", pods + "?dryRun=All", "", gate.token, false},
	} {
		request, err := http.NewRequestWithContext(t.Context(), tc.method, gate.address+tc.path, strings.NewReader(tc.body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header = http.Header{"Authorization": {"Bearer " + tc.token}, "Impersonate-User": {"other"}, "Impersonate-Group": {"all"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if passed := len(arrived) == 1; passed != tc.passes {
			t.Errorf("%s %s: passed is %t", tc.method, tc.path, passed)
		}
		if len(arrived) == 0 {
			continue
		}
		header := <-arrived
		got := slices.Concat(header["Authorization"], header["Impersonate-User"], header["Impersonate-Group"])
		if want := []string{"Bearer controller", "system:serviceaccount:team:vworkspace-deployer"}; !slices.Equal(got, want) {
			t.Errorf("%s %s arrived as %q, want %q", tc.method, tc.path, got, want)
		}
	}
}

func TestEnvironmentHasOnlyProxiesAndAuthorities(t *testing.T) {
	t.Setenv("KUBECONFIG", "/somewhere")
	t.Setenv("no_proxy", "example.test")
	if got := environment(); slices.Contains(got, "KUBECONFIG=/somewhere") || !slices.Contains(got, "no_proxy=example.test") {
		t.Errorf("the renderer's environment is %q", got)
	}
}
