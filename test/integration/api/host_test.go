package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// These tests cover what kube-apiserver and kube-controller-manager do for built-in kinds.

func TestQuota(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	const count = "count/operations.ops.vworkspace.io"
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "one"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{count: resource.MustParse("1")}},
	}
	n.Create(t, quota)
	n.Await(t, quota, func() error {
		if _, counted := quota.Status.Used[count]; !counted {
			return errors.New("not counted yet")
		}
		return nil
	})
	n.Eventually(t, func() error {
		op := n.operation("", opsv1alpha1.TypeUpgrade)
		op.GenerateName = "op-"
		if err := n.Client.Create(t.Context(), op); err == nil || !strings.Contains(err.Error(), "exceeded quota") {
			return fmt.Errorf("creating gave: %w", err)
		}
		return nil
	})
}

func TestGarbageCollectionAndNamespaceDeletion(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	release := func(object client.Object) {
		n.Await(t, object, func() error {
			if object.GetDeletionTimestamp() == nil {
				return errors.New("not being deleted")
			}
			return nil
		})
		harness.Must(t, n.patch(n.User, object, `{"metadata":{"finalizers":null}}`))
	}
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "owner"}}
	n.Create(t, owner)
	owned := n.operation("owned", opsv1alpha1.TypeUpgrade)
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	n.Create(t, owned)
	harness.Must(t, n.Client.Delete(t.Context(), owner))
	release(owned)

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
	harness.Must(t, n.Client.Delete(t.Context(), namespace))
	release(n.app)
	n.AwaitGone(t, namespace)
}

func TestValidatingAdmissionPolicy(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	harness.Must(t, n.Apply(t.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [apps.vworkspace.io], apiVersions: ["*"], operations: [CREATE], resources: [applicationinstances]}]
  validations: [{expression: "object.spec.chart.version != '1.0.0'", message: "not that version"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, n.namespace)))
	n.Eventually(t, func() error {
		if err := n.try(n.User, n.instance("new")); err == nil || !strings.Contains(err.Error(), "not that version") {
			return fmt.Errorf("creating gave: %w", err)
		}
		return nil
	})
}

// A webhook's change is made before our rules judge it, so it can't slip a type past them.
func TestMutatingWebhookRunsBeforeAuthorization(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"replace","path":"/spec/type","value":"Upgrade"}]`),
		}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	harness.Must(t, n.Apply(t.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: retype.example.com
  clientConfig: {url: %[2]q, caBundle: %[3]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [ops.vworkspace.io], apiVersions: ["*"], operations: [CREATE], resources: [operations]}]
  sideEffects: None
  admissionReviewVersions: [v1]
`, n.namespace, server.URL, base64.StdEncoding.EncodeToString(ca))))
	user := n.UserWithRoles(t, n.namespace, "bot", "vworkspace:operation:backup")
	n.Eventually(t, func() error {
		if err := n.try(user, n.operation("op", opsv1alpha1.TypeBackup)); err == nil || !strings.Contains(err.Error(), "operations/upgrade") {
			return fmt.Errorf("creating gave: %w", err)
		}
		return nil
	})
}

func TestDiscoveryAndOpenAPI(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	wantText(t, env.Kubectl(t, "api-resources", "--categories=vworkspace"), "appinst", "CatalogEntry", " op ", "OperationTemplate", "Cluster")
	if crds := env.Kubectl(t, "get", "crd", "-o", "name"); strings.Contains(crds, "vworkspace") {
		t.Errorf("a CRD of ours exists:\n%s", crds)
	}
	explain := func(path string) string { return strings.Join(strings.Fields(env.Kubectl(t, "explain", path)), " ") }
	wantText(t, explain("appinst.spec.release"), "Correct", "Defaults to 5m", "-required-", "Immutable")
	wantText(t, explain("operation.spec.parameters.targetVersion"), "<string>", "upgrade.helm")
	wantText(t, explain("operation.spec.parameters"), "csiSnapshotClassName", "hookName", "mounts")

	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/apps.vworkspace.io/v1alpha1", "/openapi/v3/apis/ops.vworkspace.io/v1alpha1"} {
		var body []byte
		env.Eventually(t, func() (err error) {
			body, err = env.Kube.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(t.Context())
			if err == nil && !bytes.Contains(body, []byte("io.vworkspace.")) {
				return errors.New("not aggregated yet")
			}
			return err
		})
		checkDocument(t, path, body)
	}
}

// checkDocument looks for what has broken other programs that read a cluster's OpenAPI.
func checkDocument(t *testing.T, path string, body []byte) {
	t.Helper()
	var document struct {
		Definitions map[string]json.RawMessage
		Components  struct{ Schemas map[string]json.RawMessage }
	}
	harness.Must(t, json.Unmarshal(body, &document))
	schemas := document.Definitions
	if schemas == nil {
		schemas = document.Components.Schemas
	}
	reference := regexp.MustCompile(`"\$ref":"#/[\w/]+/([^"]+)"`)
	for name, text := range schemas {
		if !strings.HasPrefix(name, "io.vworkspace.") {
			continue
		}
		for _, trap := range []string{`"anyOf"`, `"additionalProperties":true`, "__internal"} {
			if bytes.Contains(text, []byte(trap)) {
				t.Errorf("%s: %s holds %s", path, name, trap)
			}
		}
		for _, match := range reference.FindAllSubmatch(text, -1) {
			if schemas[string(match[1])] == nil {
				t.Errorf("%s: %s refers to the missing %s", path, name, match[1])
			}
		}
		var described struct {
			Properties map[string]struct{ Description string }
		}
		harness.Must(t, json.Unmarshal(text, &described))
		for field, property := range described.Properties {
			if property.Description == "" {
				t.Errorf("%s: %s.%s has no description", path, name, field)
			}
		}
	}
}
