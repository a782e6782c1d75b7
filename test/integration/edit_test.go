package integration

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// awaitOutcomes waits until status.revisions has these outcomes, as in "Deployed Failed".
func (a *app) awaitOutcomes(want string) {
	a.t.Helper()
	a.env.Eventually(a.t, func() error {
		if got := a.kubectl("get", "appinst", a.Name, "-ojsonpath={.status.revisions[*].outcome}"); got != want {
			return fmt.Errorf("the revisions are %s, want %s", got, want)
		}
		return nil
	})
}

// patchAs returns what kubectl says on its standard error.
func (a *app) patchAs(user, patch string, flags ...string) (string, error) {
	a.t.Helper()
	args := []string{"-n", a.Namespace, "--as", user, "patch", "appinst", a.Name, "--type=merge", "-p", patch}
	result := a.env.TryKubectl(a.t, "", append(args, flags...)...)
	return result.Stderr, result.Err
}

// editAs changes the message, and returns the name of the Upgrade that then waits for approval.
func (a *app) editAs(user, message string) string {
	a.t.Helper()
	said, err := a.patchAs(user, `{"spec":{"values":{"inline":{"message":"`+message+`"}}}}`)
	harness.Must(a.t, err)
	name := a.expect("Ready=Unknown/AwaitingUpgrade", "AwaitingApproval").Status.HeldEdit.Operation
	if !strings.Contains(said, "it is held") || !strings.Contains(said, name) {
		a.t.Errorf("no warning that %s deploys the edit in %q", name, said)
	}
	return name
}

func (a *app) decide(operation string, decision opsv1alpha1.ApprovalDecision) {
	a.t.Helper()
	a.kubectl("patch", "operation", operation, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"approvals":{"decision":%q}}}`, decision))
}

func (a *app) awaitCancelled(operation string) {
	a.t.Helper()
	a.env.AwaitCondition(a.t, &opsv1alpha1.Operation{ObjectMeta: a.named(operation)}, opsv1alpha1.ConditionCancelled, metav1.ConditionTrue, "")
}

// This test changes the whole cluster, so it runs alone.
func TestGuardEditsBindsEveryEditToApproval(t *testing.T) {
	env := harness.Shared(t)
	env.CreateForTest(t, &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "guarded"}, Spec: opsv1alpha1.ClusterSpec{
		NamespacePolicies: []opsv1alpha1.NamespacePolicy{
			{Name: "all", AllowedOperationTemplates: []string{"*"}, RequireApproval: []string{"*"}, GuardEdits: true},
		},
	}})
	for name, story := range map[string]func(*app){
		"second edit": checkSecondEdit, "revert": checkRevertedEdit, "retry": checkRetriedEdit, "rights": checkEditorsRights,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := appIn(t, env).inline(`{"message":"old"}`)
			a.Annotations = nil
			env.UserWithRoles(t, a.Namespace, "ann", "vworkspace:admin")
			env.UserWithRoles(t, a.Namespace, "bob", "vworkspace:admin")
			story(a.create().ready())
		})
	}
}

func checkSecondEdit(a *app) {
	first := a.editAs("ann", "first")
	second := a.editAs("bob", "second")
	a.awaitCancelled(first)
	a.equal("what runs", []any{a.shown().Data["message"], a.revision(), a.Status.Health}, []any{"old", 1, appsv1alpha1.HealthHealthy})
	a.equal("the requester", a.kubectl("get", "operation", second, "-ojsonpath={.status.requestedBy.username}"), "bob")
	(&planned{opTarget: &opTarget{a.env, a.t, a.ApplicationInstance}}).awaitPlan(a.env.User, second, `"to":"\"second\""`)
	a.decide(second, opsv1alpha1.DecisionApproved)
	a.ready().awaitOutcomes("Deployed Superseded Deployed")
	a.equal("what runs then", []any{a.shown().Data["message"], a.revision(), a.Status.HeldEdit == nil}, []any{"second", 2, true})
	a.equal("ControllerRevisions", len(strings.Fields(a.kubectl("get", "controllerrevisions", "-oname"))), 3)
	a.remove()
	a.absent("controllerrevisions")
}

func checkRevertedEdit(a *app) {
	upgrade := a.editAs("ann", "new")
	a.edit(func() { a.inline(`{"message":"old"}`) }).ready().awaitCancelled(upgrade)
	a.decide(a.editAs("ann", "denied"), opsv1alpha1.DecisionDenied)
	a.expect("Ready=False/EditFailed", "Denied")
	a.edit(func() { a.inline(`{"message":"old"}`) }).ready().awaitOutcomes("Deployed Superseded Deployed Failed Deployed")
	a.equal("Helm's revision", a.revision(), 1)
}

func checkRetriedEdit(a *app) {
	a.kubectl("delete", "operation", a.editAs("ann", "new"))
	a.expect("Ready=False/EditFailed", "deleted", appsv1alpha1.RetryAnnotation)
	a.edit(func() { a.Spec.Suspend = true }).expect("Ready=False/EditFailed").absent("operations")
	_, err := a.patchAs("bob", `{"metadata":{"annotations":{"`+appsv1alpha1.RetryAnnotation+`":"now"}}}`)
	harness.Must(a.t, err)
	a.expect("Ready=Unknown/AwaitingUpgrade", "spec.suspend")
	held := a.edit(func() { a.Spec.Suspend = false }).expect("Ready=Unknown/AwaitingUpgrade", "AwaitingApproval").Status.HeldEdit
	a.equal("the requester, and Helm's revision", []any{held.RequestedBy.Username, a.revision()}, []any{"bob", 1})
	a.decide(held.Operation, opsv1alpha1.DecisionApproved)
	a.ready().awaitShown("new").awaitOutcomes("Deployed Deployed")
}

func checkEditorsRights(a *app) {
	a.kubectl("create", "role", "writer", "--verb=get,patch", "--resource=applicationinstances,applicationinstances/status")
	a.kubectl("create", "rolebinding", "writer", "--role=writer", "--user=cy")
	const newer = `{"spec":{"chart":{"version":"` + cluster.SampleNewVersion + `"}}}`
	a.env.Eventually(a.t, func() error {
		if said, err := a.patchAs("cy", newer, "--dry-run=server"); err == nil || !strings.Contains(said, "this edit is guarded") {
			return fmt.Errorf("a dry run without the right to upgrade: %s", said)
		}
		return nil
	})
	a.editAs("ann", "new")
	for _, status := range []string{`{"heldEdit":null,"revisions":null}`, `{"heldEdit":{"released":{"values":{"inline":{"message":"new"}}}}}`} {
		_, err := a.patchAs("cy", `{"status":`+status+`}`, "--subresource=status")
		harness.Must(a.t, err)
		a.refresh()
		a.equal("what is released", string(a.Status.HeldEdit.Released.Values.Inline.Raw), `{"message":"old"}`)
	}
}

func TestAFailedEditIsTriedOnceAndAnUnguardedOneIsARevision(t *testing.T) {
	t.Parallel()
	a := newApp(t).inline(`{"fail":{"render":"no good"}}`)
	a.Spec.UpgradePolicy = &appsv1alpha1.UpgradePolicy{}
	// What has never been deployed is mended without an Upgrade.
	a.create().expect("Ready=False/HelmReleaseFailed").edit(func() { a.inline(`{"message":"<old>","unset":null}`) }).ready().absent("operations")

	a.edit(func() { a.inline(`{"fail":{"apply":true}}`).Spec.UpgradePolicy = nil }).expect("Ready=False/EditFailed", "HelmUpgradeFailed")
	a.equal("what runs", []any{a.shown().Data["message"], a.Status.HeldEdit.ReleasedReady.Status}, []any{"<old>", metav1.ConditionTrue})
	a.equal("the spec", string(a.Spec.Values.Inline.Raw), `{"fail":{"apply":true}}`)
	revision := a.revision()
	a.edit(func() { a.inline(`{"message":"<old>","unset":null}`) }).ready()
	a.equal("Helm's revision after the edit was taken back", a.revision(), revision)

	a.edit(func() { a.inline(`{"message":"new"}`) }).ready().awaitOutcomes("Failed Deployed Failed Deployed Deployed")
	a.equal("Operations", len(strings.Fields(a.kubectl("get", "operations", "-oname"))), 1)
}

func TestAnInstanceThatTakesOverAReleaseKeepsItsDefaults(t *testing.T) {
	t.Parallel()
	a := newApp(t).inline(`{}`)
	entry := a.catalog(appsv1alpha1.CatalogEntrySpec{Values: &appsv1alpha1.CatalogValues{Defaults: a.sibling("x").inline(`{"message":"first"}`).Spec.Values.Inline}})
	a.Spec.DeletionPolicy = appsv1alpha1.DeletionPolicyOrphan
	again := &app{ApplicationInstance: a.DeepCopy(), t: t, env: a.env}
	a.create().ready().awaitShown("first").remove()
	a.kubectl("patch", "catalogentry", entry.Name, "--type=merge", "-p", `{"spec":{"values":{"defaults":{"message":"second"}}}}`)
	again.create().ready()
	again.equal("what runs", []any{again.shown().Data["message"], again.revision()}, []any{"first", 1})
}
