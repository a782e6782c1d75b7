package refusal

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestOnlyAReadyClusterRefuses(t *testing.T) {
	const create, ready = "/gateway/api/v1/namespaces/a/configmaps as deployer with a body", "/gateway/readyz"
	for name, tc := range map[string]struct {
		answers   []int
		requests  []string
		forbidden bool
		fails     bool
	}{
		"allowed":              {answers: []int{201}, requests: []string{create}},
		"refused":              {answers: []int{403, 200, 403}, requests: []string{create, ready, create}, fails: true, forbidden: true},
		"refused by a gateway": {answers: []int{403, 404, 403}, requests: []string{create, ready, create}, fails: true, forbidden: true},
		"no roles yet":         {answers: []int{403, 403}, requests: []string{create, ready}, fails: true},
		"some roles":           {answers: []int{403, 500}, requests: []string{create, ready}, fails: true},
		"ready a moment later": {answers: []int{403, 200, 201}, requests: []string{create, ready, create}},
	} {
		t.Run(name, func(t *testing.T) {
			var requests []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				request := r.URL.Path
				if user := r.Header.Get("Impersonate-User"); user != "" {
					request += " as " + user
				}
				if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "wanted") {
					request += " with a body"
				}
				if r.Header.Get("Authorization") != "Bearer token" {
					request += " from nobody"
				}
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(tc.answers[len(requests)])
				requests = append(requests, request)
				_, _ = io.WriteString(w, "{}")
			}))
			config := &rest.Config{Host: server.URL + "/gateway", BearerToken: "token", Impersonate: rest.ImpersonationConfig{UserName: "deployer"}}
			config.Wrap(Confirm)
			_, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps("a").Create(t.Context(),
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "wanted"}}, metav1.CreateOptions{})
			server.Close()
			if (err != nil) != tc.fails || apierrors.IsForbidden(err) != tc.forbidden || !slices.Equal(requests, tc.requests) {
				t.Errorf("got %v after %q", err, requests)
			}
		})
	}
}
