package api

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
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
		if !k.byController {
			owned = append(owned, object)
		}
		if object.GetNamespace() != "" {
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

// mutateOperations has a webhook apply a JSON patch to each new Operation of the namespace.
func (n *tenant) mutateOperations(patch string) {
	n.t.Helper()
	config := webhook(n.t, admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(patch)})
	harness.Must(n.t, n.Apply(n.t.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: mutate.example.com
  clientConfig: %[2]s
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [ops.vworkspace.io], apiVersions: ["*"], operations: [CREATE], resources: [operations]}]
  sideEffects: None
  admissionReviewVersions: [v1]
`, n.namespace, config)))
}

// A webhook's change is made before our rules judge it, so it can't slip a type past them.
func TestMutatingWebhookRunsBeforeAuthorization(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.mutateOperations(`[{"op":"replace","path":"/spec/type","value":"Upgrade"}]`)
	user := n.UserWithRoles(t, n.namespace, "bot", "vworkspace:operation:backup")
	n.awaitRefusal(user, n.operation("op", opsv1alpha1.TypeBackup), "operations/upgrade")
}

func TestMutatingWebhookLeavesTicksAndChildrenWorking(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann := n.user("ann", allow(opsv1alpha1.GroupName, "operations operationschedules operations/backup", "create"))
	controller := n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	schedule, parent := n.schedule("s", opsv1alpha1.TypeBackup), n.operation("parent", opsv1alpha1.TypeBackup)
	ann.Create(t, schedule, parent)
	harness.Must(t, n.patchStatus(parent, `{"status":{"phase":"Running"}}`))

	n.mutateOperations(`[{"op":"add","path":"/spec/ttlSecondsAfterFinished","value":3600},
		{"op":"add","path":"/metadata/labels","value":{"team":"a"}}]`)
	n.awaitRefusal(ann, n.operation("own", opsv1alpha1.TypeBackup), "ttlSecondsAfterFinished")
	for _, op := range []*opsv1alpha1.Operation{tick(schedule, 1), n.child(parent)} {
		controller.Create(t, op)
		wantEqual(t, op.Name, fmt.Sprintln(*op.Spec.TTLSecondsAfterFinished, op.Labels["team"], op.Status.RequestedBy.Username), "3600 a ann\n")
	}
	outdated := tick(schedule, 2)
	outdated.Spec.Timeout = "1m"
	wantCause(t, n.try(controller, outdated), 409, opsv1alpha1.CauseTickOutdated)
}

// child returns a Backup that is labelled as a parent's child.
func (n *tenant) child(parent *opsv1alpha1.Operation) *opsv1alpha1.Operation {
	op := n.operation("child", opsv1alpha1.TypeBackup)
	op.Labels = map[string]string{opsv1alpha1.ParentOperationLabel: string(parent.UID)}
	return op
}
