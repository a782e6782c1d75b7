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
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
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
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "two"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{}}}
	namespaced := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.new(n, "any").GetNamespace() == "" })
	for _, k := range namespaced {
		quota.Spec.Hard[corev1.ResourceName("count/"+k.resource.GroupResource().String())] = resource.MustParse("2")
	}
	n.Create(t, quota)
	n.Await(t, quota, func() error {
		if len(quota.Status.Used) < len(namespaced) {
			return errors.New("not counted yet")
		}
		return nil
	})
	for _, k := range namespaced {
		n.Eventually(t, func() error { return n.Client.Create(t.Context(), k.new(n, "first")) })
		// The instance "app" is one of the two.
		if k.resource != instances {
			n.Create(t, k.new(n, "second"))
		}
		n.awaitRefusal(n.User, k.new(n, "third"), "exceeded quota")
	}
}

// The Cluster that this test creates holds no policy, so the other tests don't notice it.
func TestGarbageCollectionAndNamespaceDeletion(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	owner := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
	n.CreateForTest(t, owner)
	var owned, inside []client.Object
	for _, k := range kinds {
		object := k.new(n, n.namespace)
		object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: owner.Name, UID: owner.UID}})
		if owned = append(owned, object); object.GetNamespace() != "" {
			inside = append(inside, k.new(n, "inside"))
		}
	}
	n.Create(t, slices.Concat(owned, inside)...)
	harness.Must(t, n.Client.Delete(t.Context(), owner))
	for _, object := range owned {
		n.release(t, object)
	}

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
	harness.Must(t, n.Client.Delete(t.Context(), namespace))
	for _, object := range append(inside, n.app) {
		n.release(t, object)
	}
	n.AwaitGone(t, namespace)
}

// webhook serves one answer, and returns the clientConfig that reaches it.
func webhook(t *testing.T, response admissionv1.AdmissionResponse) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = response.DeepCopy()
		review.Response.UID = review.Request.UID
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, base64.StdEncoding.EncodeToString(ca))
}

func TestAdmissionPoliciesAndWebhooks(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	harness.Must(t, n.Apply(t.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {%[1]s: policy}}
    resourceRules: %[2]s
  validations: [{expression: "object.metadata.name != 'new' || !has(object.spec)", message: "the policy says no"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- {name: refuse.example.com, clientConfig: %[3]s, objectSelector: {matchLabels: {%[1]s: webhook}}, rules: %[2]s, sideEffects: None, admissionReviewVersions: [v1]}
`, n.namespace, `[{apiGroups: [apps.vworkspace.io, ops.vworkspace.io], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]`,
		webhook(t, admissionv1.AdmissionResponse{Result: &metav1.Status{Message: "the webhook says no"}}))))
	for _, k := range kinds {
		for _, judge := range []string{"policy", "webhook"} {
			object := k.new(n, "new")
			object.SetLabels(map[string]string{n.namespace: judge})
			n.awaitRefusal(n.User, object, "the "+judge+" says no")
		}
	}
}

// A webhook's change is made before our rules judge it, so it can't slip a type past them.
func TestMutatingWebhookRunsBeforeAuthorization(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	retype := webhook(t, admissionv1.AdmissionResponse{
		Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(`[{"op":"replace","path":"/spec/type","value":"Upgrade"}]`),
	})
	harness.Must(t, n.Apply(t.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: retype.example.com
  clientConfig: %[2]s
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [ops.vworkspace.io], apiVersions: ["*"], operations: [CREATE], resources: [operations]}]
  sideEffects: None
  admissionReviewVersions: [v1]
`, n.namespace, retype)))
	user := n.UserWithRoles(t, n.namespace, "bot", "vworkspace:operation:backup")
	n.awaitRefusal(user, n.operation("op", opsv1alpha1.TypeBackup), "operations/upgrade")
}

func TestDiscoveryAndOpenAPI(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	harness.WantText(t, env.Kubectl(t, "api-resources", "--categories=vworkspace"), "appinst", "CatalogEntry", " op ", "OperationTemplate", "Cluster")
	if crds := env.Kubectl(t, "get", "crd", "-o", "name"); strings.Contains(crds, "vworkspace") {
		t.Errorf("a CRD of ours exists:\n%s", crds)
	}
	explain := func(path string) string { return strings.Join(strings.Fields(env.Kubectl(t, "explain", path)), " ") }
	harness.WantText(t, explain("appinst.spec.release"), "Correct", "Defaults to 5m", "-required-", "Immutable")
	harness.WantText(t, explain("operation.spec.parameters.targetVersion"), "<string>", "upgrade.helm")
	harness.WantText(t, explain("operation.spec.parameters"), "csiSnapshotClassName", "hookName", "mounts")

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
