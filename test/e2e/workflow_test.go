//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// stepsTemplate prints its text, then does what its mode says. It has every field that the engine copies.
func stepsTemplate(kind, name, more string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: %s
metadata: {name: %s}
spec:
  %s
  ttlStrategy: {secondsAfterCompletion: 0, secondsAfterSuccess: 0, secondsAfterFailure: 0}
  arguments:
    parameters:
      - {name: text, default: ""}
      - {name: mode, value: succeed, enum: [succeed, fail, hang]}
  entrypoint: main
  templates:
    - name: main
      steps: [[{name: work, template: work}]]
    - name: work
      container:
        image: %[4]s
        command: [sh, -c, 'echo "$TARGET says $TEXT"; case $MODE in fail) exit 3;; hang) %[5]s;; esac']
        env:
          - {name: TARGET, value: "{{workflow.parameters.targetName}}"}
          - {name: TEXT, value: "{{workflow.parameters.text}}"}
          - {name: MODE, value: "{{workflow.parameters.mode}}"}
    - name: tidy
      container: {image: %[4]s, command: [echo, tidied up]}
`, kind, name, more, node.ShellImage, untilStopped)
}

func (p podTenant) wantInLog(user *harness.User, op *opsv1alpha1.Operation, want string) {
	p.t.Helper()
	p.Eventually(p.t, func() error {
		got, err := p.logRequest(user, op, nil).DoRaw(p.t.Context())
		if err == nil && !strings.Contains(string(got), want) {
			err = fmt.Errorf("the log lacks %q:\n%s", want, got)
		}
		return err
	})
}

func TestWorkflow(t *testing.T) {
	t.Parallel()
	tenant := newPodTenant(t, nil).withPlaceholder()
	tenant.apply(stepsTemplate("WorkflowTemplate", "steps", "") + "---\n" + stepsTemplate("WorkflowTemplate", "tidy", "onExit: tidy"))
	user := tenant.UserWithRoles(t, tenant.namespace, "runner", "vworkspace:operation:runbook")
	runbook := func(p podTenant, parameters string) *opsv1alpha1.Operation {
		p.t.Helper()
		op := p.operation(opsv1alpha1.TypeRunbook, parameters)
		user.Create(p.t, op)
		return op
	}
	for name, test := range map[string]func(podTenant){
		"arguments stay text": func(p podTenant) {
			const text = `"a" \n; $(id) ${HOME} {"b": {"c": 1}} é`
			op := runbook(p, fmt.Sprintf("{workflowTemplate: steps, arguments: {text: %q}}", text))
			p.wantEnd(op, "Succeeded", "WorkflowSucceeded", "")
			p.wantInLog(user, op, "blog says "+text+"\n")
			if got := op.Status.Progress; got == nil || *got != (opsv1alpha1.Progress{Completed: 1, Total: 1}) || op.Status.ServiceAccountName != "" {
				p.t.Errorf("progress %v, account %q", got, op.Status.ServiceAccountName)
			}
		},
		"a failed step": func(p podTenant) {
			p.wantEnd(runbook(p, "{template: steps, arguments: {mode: fail}}"), "Failed", "WorkflowFailed", "step work: main: Error (exit code 3)")
		},
		"a deadline": func(p podTenant) {
			p.wantEnd(runbook(p, "{template: steps, timeoutSeconds: 10, arguments: {mode: hang}}"), "Failed", "WorkflowFailed", "deadline")
		},
		"a cancellation runs the exit handler": func(p podTenant) {
			op := runbook(p, "{template: tidy, arguments: {mode: hang}}")
			p.wantInLog(user, op, "blog says")
			p.cancel(op)
			p.wantEnd(op, "Cancelled", "", "was stopped")
			p.wantInLog(user, op, "tidied up")
		},
		"no such template": func(p podTenant) {
			p.wantEnd(runbook(p, "template: absent"), "Failed", "WorkflowTemplateNotFound", "absent")
		},
		"the declarations are enforced": func(p podTenant) {
			for arguments, want := range map[string]string{
				"{mode: other}": `"succeed", "fail", "hang"`, "{other: x}": "it takes text, mode", `{text: "{{workflow.uid}}"}`: "expression",
				`{text: "$(TARGET)"}`: "$(NAME)", "{targetName: x}": "can't be set",
			} {
				err := user.Client.Create(p.t.Context(), p.operation(opsv1alpha1.TypeRunbook, "{template: steps, arguments: "+arguments+"}"))
				if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want) {
					p.t.Errorf("%s: got %v, want Invalid with %q", arguments, err, want)
				}
			}
		},
		"a cluster template needs use": func(p podTenant) {
			p.apply(stepsTemplate("ClusterWorkflowTemplate", p.namespace, ""))
			op := p.operation(opsv1alpha1.TypeRunbook, "{clusterScope: true, template: "+p.namespace+"}")
			if err := user.Client.Create(p.t.Context(), op); !apierrors.IsForbidden(err) {
				p.t.Fatalf("got %v, want Forbidden", err)
			}
			p.Bind(p.t, p.namespace, "trusted", "vworkspace:operation:runbook")
			p.UserWithRules(p.t, p.namespace, "trusted", rbacv1.PolicyRule{
				APIGroups: []string{"argoproj.io"}, Resources: []string{"clusterworkflowtemplates"}, ResourceNames: []string{p.namespace}, Verbs: []string{"use"},
			}).Create(p.t, op)
			p.wantEnd(op, "Succeeded", "WorkflowSucceeded", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(tenant.in(t))
		})
	}
}

func TestMigrationWithBackupExample(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil)
	instance := p.Instance(p.namespace, "blog")
	instance.Annotations = map[string]string{"ops.vworkspace.io/migration": "workflow", "ops.vworkspace.io/backup": "velero"}
	p.Create(t, instance)
	p.AwaitCondition(t, instance, "Ready", metav1.ConditionTrue, "")
	p.apply(p.example("migration-with-backup.yaml", "docker.io/library/busybox:1.37", node.ShellImage))

	parent := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "migrate-blog"}}
	p.wantEnd(parent, "Succeeded", "WorkflowSucceeded", "")
	p.wantInLog(p.User, parent, "migrating to 2.0.0, and on a failure: stop")

	children := &opsv1alpha1.OperationList{}
	harness.Must(t, p.Client.List(t.Context(), children, client.InNamespace(p.namespace), client.MatchingLabels{opsv1alpha1.ParentOperationLabel: string(parent.UID)}))
	if len(children.Items) != 1 {
		t.Fatalf("%d children, want one", len(children.Items))
	}
	child := children.Items[0]
	if child.Spec.Type != opsv1alpha1.TypeBackup || child.Status.Phase != opsv1alpha1.PhaseSucceeded || child.Status.Outputs["backupName"] == "" {
		t.Errorf("the child is no finished Backup: %+v", child.Status)
	}
	if len(child.OwnerReferences) > 0 {
		t.Errorf("the Backup would be deleted with its owners %v", child.OwnerReferences)
	}
}
