package api

import (
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestAnAppliedEditIsHeldOnceAndActsForItsEditor(t *testing.T) {
	t.Parallel()
	const credential = "opaque-assertion"
	n := newTenant(t)
	n.Bind(t, n.namespace, "ann", "vworkspace:edit")
	ann := rest.CopyConfig(n.Config)
	ann.Impersonate = rest.ImpersonationConfig{UserName: "ann", Extra: map[string][]string{"user-assertion.cloud.google.com": {credential}}}
	wanted := n.Instance(n.namespace, "blog")
	wanted.Spec.UpgradePolicy = &appsv1alpha1.UpgradePolicy{}
	// apply returns the instance as it is stored afterwards.
	apply := func(query string) *appsv1alpha1.ApplicationInstance {
		t.Helper()
		answer := call{
			method: http.MethodPatch, path: collection(instances, n.namespace) + "/blog?fieldManager=git&force=true" + query,
			contentType: "application/apply-patch+yaml", body: manifest(t, n.Client, wanted),
		}.send(t, ann)
		if answer.code >= 300 || strings.Contains(answer.body, credential) {
			t.Fatalf("the apply gives %d: %s", answer.code, answer.body)
		}
		stored := &appsv1alpha1.ApplicationInstance{}
		harness.Must(t, n.Client.Get(t.Context(), client.ObjectKeyFromObject(wanted), stored))
		return stored
	}
	harness.Must(t, n.patchStatus(apply(""), `{"status":{"deployedVersion":"1.0.0"}}`))

	wanted.Spec.Chart.Version = "9.0.0"
	wanted.Status.Revisions = []appsv1alpha1.Revision{{Number: 7, Version: "9.0.0", By: "root", Outcome: appsv1alpha1.RevisionDeployed}}
	wantEqual(t, "revisions after a dry run", len(apply("&dryRun=All").Status.Revisions), 1)
	held := apply("")
	last := held.Status.Revisions[len(held.Status.Revisions)-1]
	wantEqual(t, "the edit", []any{last.Number, last.By, held.Status.HeldEdit.Revision}, []any{int64(2), "ann", int64(2)})
	wantEqual(t, "resourceVersion after the same apply", apply("").ResourceVersion, held.ResourceVersion)

	upgrade, controller := policy.UpgradeForEdit(held), n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	harness.Must(t, n.try(controller, upgrade))
	// Only an editor who is still stored with the credential is said to have lapsed.
	harness.Must(t, n.Client.DeleteAllOf(t.Context(), &rbacv1.RoleBinding{}, client.InNamespace(n.namespace)))
	n.awaitRefusal(controller, upgrade, `User "ann"`)
	wantCause(t, n.try(controller, upgrade), 403, opsv1alpha1.CauseRequesterLapsed)
	harness.Must(t, n.patchStatus(held, `{"status":{"heldEdit":{"operation":"`+upgrade.Name+`"}}}`))
	wantCause(t, n.try(controller, upgrade), 409, opsv1alpha1.CauseEditNotDue)
}
