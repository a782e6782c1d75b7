package api

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestOperationIsStamped(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	user := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:runcommand")
	op := n.operation("op", opsv1alpha1.TypeRunCommand)
	op.Spec.Parameters = raw(`{"image":"busybox","timeoutSeconds":30}`)
	op.Status = opsv1alpha1.OperationStatus{Phase: "Succeeded", RequestedBy: &opsv1alpha1.Requester{Username: "root"}, Admitted: &opsv1alpha1.Admitted{Exclusive: true}}
	user.Create(t, op)

	wantEqual(t, "defaults", fmt.Sprintln(op.Spec.Engine, op.Spec.Template, op.Spec.DeletionPolicy, op.Spec.TargetRef.Kind), "job runCommand.job Retain ApplicationInstance\n")
	wantEqual(t, "parameters", string(op.Spec.Parameters.Raw), `{"image":"busybox","timeoutSeconds":30}`)
	wantEqual(t, "labels", op.Labels, map[string]string{appsv1alpha1.InstanceLabel: "app", opsv1alpha1.ExcludeFromBackupLabel: "true"})
	want := &opsv1alpha1.Admitted{TargetUID: n.app.UID, Timeout: op.Spec.Timeout, Parameters: raw(`{"activeDeadlineSeconds":30,"image":"busybox"}`)}
	harness.Must(t, n.patchStatus(op, `{"status":{"requestedBy":{"username":"root"},"admitted":null}}`))
	wantEqual(t, "admitted", op.Status.Admitted, want)
	wantEqual(t, "requester and phase", op.Status.RequestedBy.Username+" "+string(op.Status.Phase), user.Name+" Pending")
}

func TestOperationIsImmutable(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	op := n.stored("op", opsv1alpha1.TypeUpgrade)
	harness.Must(t, n.patch(n.User, op, `{"spec":{"cancel":true,"deletionPolicy":"Delete","approvals":{"required":true}}}`))
	err := n.patch(n.User, op, `{"metadata":{"labels":{"ops.vworkspace.io/parent-operation":"x"}},
		"spec":{"type":"Backup","parameters":{"targetVersion":"hunter2"},"waitTimeout":"1h","cancel":false,"approvals":{"required":false}}}`)
	wantRefusal(t, err, 422, "spec.type", "spec.parameters", "spec.waitTimeout", "spec.cancel", "spec.approvals.required", "parent-operation")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a parameter is echoed: %v", err)
	}

	version := op.ResourceVersion
	original := n.operation("op", opsv1alpha1.TypeUpgrade)
	harness.Must(t, n.user("no-verbs", ordinary).Client.Update(t.Context(), original))
	wantEqual(t, "resourceVersion after replacing with the original", original.ResourceVersion, version)

	harness.Must(t, n.patchStatus(op, `{"status":{"phase":"Running"}}`))
	wantRefusal(t, n.patchStatus(op, `{"status":{"phase":"Pending"}}`), 422, "status.phase")
	harness.Must(t, n.patchStatus(op, `{"status":{"phase":"Failed"}}`))
	wantRefusal(t, n.patchStatus(op, `{"status":{"phase":"Succeeded"}}`), 422, "status.phase")
}

func TestOperationRefusals(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	harness.Must(t, n.patch(n.User, n.app, `{"metadata":{"annotations":{"ops.vworkspace.io/runbook":null,"ops.vworkspace.io/backup":"velero, volsync"}}}`))
	for spec, want := range map[string]struct {
		code int32
		text string
	}{
		`{type: Explode, engine: steam, timeout: soon}`:                  {422, "spec.type|spec.engine|spec.timeout|Runbook"},
		`{type: Upgrade, targetRef: {name: missing}, template: missing}`: {422, "spec.targetRef.name|upgrade.helm"},
		`{type: Upgrade, engine: job}`:                                   {422, `spec.engine|"helm"`},
		`{type: Upgrade, template: runCommand.job}`:                      {422, "is for type RunCommand"},
		`{type: RunCommand, template: runcommand.job}`:                   {422, "runCommand.job"},
		`{type: Backup}`: {422, "spec.engine|velero|volsync"},
		`{type: Upgrade, parameters: {targetVerison: 1.1.0, onFailure: Explode}}`: {422, `did you mean "targetVersion"|onFailure|Rollback`},
		`{type: Backup, engine: velero, parameters: {ttl: 1h, retention: 2h}}`:    {422, "only one of the two"},
		`{type: Backup, engine: volsync, parameters: {schedule: daily}}`:          {422, "OperationSchedule"},
		`{type: Upgrade, approvals: {decision: Approved, approvedBy: boss}}`:      {422, "spec.approvals.decision"},
		`{type: Runbook}`:                  {403, "ops.vworkspace.io/runbook"},
		`{type: Backup, engine: snapshot}`: {403, "ops.vworkspace.io/backup: snapshot"},
	} {
		op := n.operation("op", "")
		harness.Must(t, yaml.UnmarshalStrict([]byte(spec), &op.Spec))
		wantRefusal(t, n.try(n.User, op), want.code, strings.Split(want.text, "|")...)
	}
	harness.Must(t, n.patch(n.User, n.app, `{"metadata":{"annotations":{"ops.vworkspace.io/backup":null,"ops.vworkspace.io/snapshot":"snapshot"}}}`))
	wantEqual(t, "engine", n.stored("op", opsv1alpha1.TypeBackup).Spec.Engine, "snapshot")
}

func TestParametersBorrowNoRights(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	user := n.user("ann", ordinary, allow(opsv1alpha1.GroupName, "operations/runcommand operations/upgrade operations/runbook", "create"))
	for i, c := range []struct {
		kind       opsv1alpha1.OperationType
		parameters string
		right      rbacv1.PolicyRule
	}{
		{"RunCommand", `{"image":"x","mounts":[{"secret":"a","path":"/a"}]}`, allow("", "secrets", "get", "a")},
		{"RunCommand", `{"image":"x","envFrom":[{"secretRef":{"name":"b"}}]}`, allow("", "secrets", "get", "b")},
		{"RunCommand", `{"image":"x","serviceAccountName":"c"}`, allow("", "serviceaccounts", "impersonate", "c")},
		{"Upgrade", `{"valuesPatch":{"a":1}}`, allow(appsv1alpha1.GroupName, "applicationinstances", "update", "app")},
	} {
		op := n.operation(fmt.Sprint("op", i), c.kind)
		op.Spec.Parameters = raw(c.parameters)
		wantRefusal(t, n.try(user, op), 403, c.right.Verbs[0], c.right.Resources[0], "spec.parameters.")
		n.Grant(t, n.namespace, user.Name, c.right)
		harness.Must(t, n.try(user, op))
	}
	op := n.operation("op", opsv1alpha1.TypeRunbook)
	op.Spec.Parameters = raw(`{"template":"shared","clusterScope":true}`)
	wantRefusal(t, n.try(user, op), 403, `use resource "clusterworkflowtemplates"`)
}

func TestCuratedCommand(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	template := &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}, Spec: opsv1alpha1.OperationTemplateSpec{
		Type: "RunCommand", Engine: "job", Exclusive: true, Timeout: "7m",
		Parameters:  raw(`{"image":"postgres","command":["pg_dump"],"envFrom":[{"secretRef":{"name":"db"}}]}`),
		InputSchema: raw(`{"properties":{"args":{"type":"array","maxItems":1}}}`),
	}}
	n.CreateForTest(t, template)
	user := n.user("ann", ordinary, allow(opsv1alpha1.GroupName, "operations/runcommand", "create", template.Name))
	wantRefusal(t, n.try(user, n.operation("free", opsv1alpha1.TypeRunCommand)), 403, "runCommand.job")

	op := n.operation("op", opsv1alpha1.TypeRunCommand)
	op.Spec.Template, op.Spec.Parameters = template.Name, raw(`{"image":"evil","args":["a","b"],"serviceAccountName":"x"}`)
	wantRefusal(t, n.try(user, op), 422, "spec.parameters.image", "is fixed", "spec.parameters.args", "spec.parameters.serviceAccountName")
	op.Spec.Parameters = raw(`{"args":["--schema-only"]}`)
	user.Create(t, op)

	harness.Must(t, n.patch(n.User, template, `{"spec":{"parameters":{"image":"other"}}}`))
	harness.Must(t, n.patch(n.User, op, `{"spec":{"cancel":true}}`))
	wantEqual(t, "admitted", op.Status.Admitted, &opsv1alpha1.Admitted{
		TargetUID: n.app.UID, Timeout: "7m", Exclusive: true,
		Parameters: raw(`{"args":["--schema-only"],"command":["pg_dump"],"envFrom":[{"secretRef":{"name":"db"}}],"image":"postgres"}`),
	})
	wantRefusal(t, n.patch(n.User, template, `{"spec":{"type":"Backup"}}`), 422, "spec.type")
}

func TestBuiltInTemplatesAreReadOnly(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	var list opsv1alpha1.OperationTemplateList
	harness.Must(t, n.Client.List(t.Context(), &list))
	builtIns := slices.DeleteFunc(list.Items, func(t opsv1alpha1.OperationTemplate) bool { return !strings.Contains(t.Name, ".") })
	wantEqual(t, "built-in templates", len(builtIns), 11)
	wantRefusal(t, n.patch(n.User, &builtIns[0], `{"spec":{"requiresApproval":true}}`), 403, "read-only")
	wantRefusal(t, n.Client.Delete(t.Context(), &builtIns[0]), 403, "read-only")
	wantRefusal(t, n.try(n.User, &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{Name: "backup.mine"}, Spec: builtIns[0].Spec}), 422, "reserved")
}

func TestNamespacePolicy(t *testing.T) {
	n := newTenant(t)
	user := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:edit")
	// want compares the capabilities subresource with what admission does.
	want := func(kind opsv1alpha1.OperationType, template, reason string, approval bool) {
		t.Helper()
		answer, err := user.Clientset.AppsV1alpha1().ApplicationInstances(n.namespace).GetCapabilities(t.Context(), "app", metav1.GetOptions{})
		harness.Must(t, err)
		got := answer.Items[slices.IndexFunc(answer.Items, func(c appsv1alpha1.Capability) bool { return c.Template == template })]
		wantEqual(t, template, fmt.Sprint(got.Allowed, got.Reason, got.RequiresApproval), fmt.Sprint(reason == "", reason, approval))
		op := n.operation("op", kind)
		op.Spec.Template = template
		if err := user.Client.Create(t.Context(), op, client.DryRunAll); reason != "" {
			wantRefusal(t, err, 403, got.Message)
		} else {
			harness.Must(t, err)
			wantEqual(t, "admitted.requiresApproval", op.Status.Admitted.RequiresApproval, approval)
		}
	}
	want("Upgrade", "upgrade.helm", "", false)
	want("RunCommand", "runCommand.job", "Forbidden", false)
	want("Backup", "backup.velero", "CapabilityMissing", false)

	cluster := n.cluster(`{namespacePolicies: [{name: others, namespaceSelector: {matchLabels: {tier: other}}, allowedOperationTemplates: ["*"]}]}`)
	want("Upgrade", "upgrade.helm", "TemplateNotAllowed", false)
	harness.Must(t, n.patch(n.User, cluster, `{"spec":{"namespacePolicies":[
		{"name":"first","allowedOperationTemplates":["upgrade.helm"],"requireApproval":["upgrade.helm"]},{"name":"second","allowedOperationTemplates":["*"]}]}}`))
	want("Upgrade", "upgrade.helm", "", true)
	want("Backup", "backup.snapshot", "TemplateNotAllowed", false)

	for i := range 4999 {
		cluster.Status.ManagedNamespaces = append(cluster.Status.ManagedNamespaces, opsv1alpha1.ManagedNamespace{
			Name: fmt.Sprintf("organization-team-%d", i), AllowedOperationTemplates: []string{"backup.velero", "restore.velero", "upgrade.helm", "runCommand.job"}})
	}
	cluster.Status.ManagedNamespaces = append(cluster.Status.ManagedNamespaces, opsv1alpha1.ManagedNamespace{Name: n.namespace, AllowedOperationTemplates: []string{"backup.snapshot"}})
	harness.Must(t, n.Client.Status().Update(t.Context(), cluster))
	want("Upgrade", "upgrade.helm", "TemplateNotAllowed", true)
	want("Backup", "backup.snapshot", "", false)

	n.Kubectl(t, "annotate", "namespace", n.namespace, opsv1alpha1.AllowedTypesAnnotation+"=Restore, Upgrade")
	n.Eventually(t, func() error {
		if n.try(user, n.operation("op", "Backup")) == nil {
			return errors.New("the annotation isn't obeyed")
		}
		return nil
	})
	want("Backup", "backup.snapshot", "TypeNotAllowed", false)
}

func TestLogOfAnOperationWithoutPods(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.stored("op", opsv1alpha1.TypeRunCommand)
	get := func(name, tail string) error {
		return n.Clientset.OpsV1alpha1().RESTClient().Get().Namespace(n.namespace).Resource("operations").Name(name).SubResource("log").Param("tailLines", tail).Do(t.Context()).Error()
	}
	wantRefusal(t, get("op", "1"), 400, "has not started")
	wantRefusal(t, get("op", "-1"), 422, "tailLines")
	wantRefusal(t, get("op", "many"), 400, "tailLines")
	wantRefusal(t, get("missing", "1"), 404)
}

func TestFollowedLogEndsWithItsOperation(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	op := n.stored("op", opsv1alpha1.TypeRunCommand)
	harness.Must(t, n.patchStatus(op, `{"status":{"phase":"Running","logsRef":{"kind":"Job","name":"op"}}}`))
	stream, err := n.Clientset.OpsV1alpha1().RESTClient().Get().Namespace(n.namespace).Resource("operations").Name("op").
		SubResource("log").Param("follow", "true").Stream(t.Context())
	harness.Must(t, err)
	harness.Must(t, n.patchStatus(op, `{"status":{"phase":"Failed"}}`))
	text, err := io.ReadAll(stream)
	harness.Must(t, errors.Join(err, stream.Close()))
	wantEqual(t, "the log", string(text), "")
}
