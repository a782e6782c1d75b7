package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// webhook is a mutating webhook that answers one kind of request with a JSON patch.
type webhook struct {
	name, group, verb, resource, patch string
	// isHealthy, if set, has it answer 500 while it returns false.
	isHealthy func() bool
}

// addWebhook serves a webhook for one namespace. The server takes a moment to begin calling it.
func addWebhook(t *testing.T, env *harness.Env, namespace string, hook webhook) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || hook.isHealthy != nil && !hook.isHealthy() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(hook.patch),
		}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	ca, err := certutil.EncodeCertificates(server.Certificate())
	harness.Must(t, err)
	harness.Must(t, env.Apply(t.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: %[2]s
  clientConfig: {url: %[3]q, caBundle: %[4]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [%[5]s], apiVersions: ["*"], operations: [%[6]s], resources: [%[7]s]}]
  matchConditions: [{name: alive, expression: "!has(object.metadata.deletionTimestamp)"}]
  sideEffects: None
  admissionReviewVersions: [v1]
`, namespace, hook.name, server.URL, base64.StdEncoding.EncodeToString(ca), hook.group, hook.verb, hook.resource)))
}
