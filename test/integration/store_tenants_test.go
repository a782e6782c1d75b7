package integration

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const (
	tenantsSecret = "only-for-the-first-tenant"
	tenantsKinds  = "applicationinstances,operations,operationschedules,restorepoints"
	tenantsWork   = `
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata: {name: work, namespace: %[1]s}
spec: {targetRef: {name: app}, type: Upgrade, engine: helm, approvals: {required: true}, parameters: {targetVersion: %[2]s}}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: OperationSchedule
metadata: {name: work, namespace: %[1]s}
spec:
  schedule: "@yearly"
  operation: {targetRef: {name: app}, type: Upgrade, engine: helm, parameters: {targetVersion: %[2]s}}
`
)

func (s storeSite) newNamespace(name string) types.UID {
	s.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue},
	}}
	s.Create(s.t, namespace)
	return namespace.UID
}

// tenant returns an instance, beside an Operation and a schedule, in a new namespace.
func (s storeSite) tenant(namespace string) (*app, types.UID) {
	s.t.Helper()
	uid := s.newNamespace(namespace)
	a := (&app{s.Instance(namespace, "app"), s.t, s.Env}).inline(`{"message":"` + tenantsSecret + `"}`).create().ready()
	harness.Must(s.t, s.Apply(s.t.Context(), fmt.Sprintf(tenantsWork, namespace, cluster.SampleNewVersion)))
	stamps := a.kubectl("get", tenantsKinds, "-ojsonpath={.items[*].status.namespaceUID}")
	a.equal("status.namespaceUID", strings.Fields(stamps), []string{string(uid), string(uid), string(uid)})
	return a, uid
}

// wantNothingOf reads a namespace in every way, from a resource version at which a former tenant's instance was there.
func (s storeSite) wantNothingOf(former *app, version string) {
	s.t.Helper()
	user := s.UserWithRoles(s.t, former.Namespace, "newcomer", "admin")
	former.equal("what the new tenant lists", user.Kubectl(s.t, "-n", former.Namespace, "get", tenantsKinds, "-oname"), "")
	path := "/apis/apps.vworkspace.io/v1alpha1/namespaces/" + former.Namespace + "/applicationinstances"
	for _, query := range []string{"/app", "/app/report", "/app/capabilities", "/app?resourceVersion=0"} {
		harness.WantText(s.t, user.TryKubectl(s.t, "", "get", "--raw", path+query).Stderr, "NotFound")
	}
	for _, query := range []string{"?resourceVersion=0", "?resourceVersionMatch=Exact&resourceVersion=" + version,
		"?watch=true&timeoutSeconds=1&resourceVersion=" + version,
	} {
		if answer := user.Kubectl(s.t, "get", "--raw", path+query); strings.Contains(answer, tenantsSecret) {
			s.t.Errorf("%s shows the former tenant's values", query)
		}
	}
}

func (s storeSite) keepsTenantsApart() {
	taken, takenUID := s.tenant("taken")
	gone, goneUID := s.tenant("gone")
	taken.kubectl("patch", "applicationinstance/app", "--subresource=status", "--type=merge", `--patch={"status":{"namespaceUID":"another"}}`)
	taken.refresh()
	taken.equal("status.namespaceUID after a status write", taken.Status.NamespaceUID, takenUID)
	saved := s.save()
	s.Kubectl(s.t, "delete", "namespace", "taken", "gone", "--timeout=3m")
	newUID := s.newNamespace("taken")

	s.restore(saved)
	all := s.Kubectl(s.t, "get", tenantsKinds, "--all-namespaces", "-oyaml")
	taken.equal("the controller can see them", strings.Contains(all, tenantsSecret) || strings.Contains(all, "name: work"), false)
	s.StartComponent(s.t, cluster.Controller)
	s.newNamespace("gone")
	list, err := s.Clientset.AppsV1alpha1().ApplicationInstances("").List(s.t.Context(), metav1.ListOptions{})
	harness.Must(s.t, err)
	s.wantNothingOf(taken, list.ResourceVersion)
	s.wantNothingOf(gone, list.ResourceVersion)
	harness.WantText(s.t, s.check(), "Former namespace taken", "applicationinstances: 1, operations: 1, operationschedules: 1",
		"annotate namespace gone "+policy.InheritsAnnotation+"="+string(goneUID))

	own := taken.sibling("app").create().ready()
	own.equal("the new tenant's own instance", []any{own.Status.NamespaceUID, own.revision()}, []any{newUID, 1})

	s.Kubectl(s.t, "annotate", "namespace", "gone", policy.InheritsAnnotation+"="+string(goneUID))
	s.Eventually(s.t, func() error {
		if report := s.check(); strings.Contains(report, "Former namespace gone") {
			return fmt.Errorf("its objects are still set aside: %s", report)
		}
		return nil
	})
	gone.expect(storeRestored, "has no release")
	gone.equal("inherited values", string(gone.Spec.Values.Inline.Raw), `{"message":"`+tenantsSecret+`"}`)
	gone.equal("inherited Operation", gone.kubectl("get", "operation/work", "-ojsonpath={.status.phase}"), "Failed")
}

// outlivesNamespace has a namespace go, while the server runs, with its objects still in the store.
func (s storeSite) outlivesNamespace() {
	former, _ := s.tenant("forced")
	s.StopComponent(s.t, cluster.KubeControllerManager)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "forced"}}
	harness.Must(s.t, s.Client.Delete(s.t.Context(), namespace))
	harness.Must(s.t, s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(namespace), namespace))
	namespace.Spec.Finalizers = nil
	harness.Must(s.t, s.Client.SubResource("finalize").Update(s.t.Context(), namespace))
	s.AwaitGone(s.t, namespace)
	s.newNamespace("forced")

	s.wantNothingOf(former, former.ResourceVersion)
	s.Eventually(s.t, func() error {
		if report := s.check(); !strings.Contains(report, "Former namespace forced") {
			return fmt.Errorf("its objects are not set aside: %s", report)
		}
		return nil
	})
}
