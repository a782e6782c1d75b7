//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// hookManifest is a hook that Helm itself runs only on an upgrade.
func hookManifest(name, script, morePodSpec string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata:
  name: %s
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: OnFailure
      containers: [{name: hook, image: %s, command: [sh, -c, %q]}]
      %s
`, name, node.ShellImage, script, morePodSpec)
}

func TestHelmHookJob(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil)
	instance := p.Instance(p.namespace, "blog")
	instance.Annotations["ops.vworkspace.io/migration"] = "helmHookJob"
	instance.Spec.Chart.Name, instance.Spec.Chart.Version = "hooks", "1.0.0"
	instance.Spec.Chart.URL = p.Registry().Push(t, p.ChartFromFiles(t, "hooks", "1.0.0", map[string]string{
		"templates/migrate.yaml": hookManifest("{{ .Release.Name }}-migrate", "echo migrating {{ .Values.schema }}", ""),
		"templates/broken.yaml":  hookManifest("broken", "echo no database; exit 4", ""),
	})).URL
	instance.Spec.Values.Inline.Raw = []byte(`{"schema":"posts"}`)
	p.Create(t, instance)
	p.AwaitCondition(t, instance, "Ready", metav1.ConditionTrue, "")
	run := func(hook, phase, reason, inMessage string) *opsv1alpha1.Operation {
		t.Helper()
		op := p.submit(p.operation(opsv1alpha1.TypeMigration, "hookName: "+hook))
		p.wantEnd(op, phase, reason, inMessage)
		return op
	}

	if got := p.log(p.User, run("blog-migrate", "Succeeded", "JobSucceeded", "")); got != "migrating posts\n" {
		t.Errorf("got %q", got)
	}
	if got := p.log(p.User, run("broken", "Failed", "JobFailed", "exit code 4")); got != "no database\n" {
		t.Errorf("got %q", got)
	}
	run("migrate", "Failed", "HookNotFound", "blog-migrate, broken")

	// A rule that binds the deployer alone shows whose rights create the Job.
	p.apply(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}]
  validations: [{expression: "!request.userInfo.username.endsWith(':vworkspace-deployer')", message: the deployer may create no Job}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, p.namespace))
	deployer := p.ServiceAccount(t, p.namespace, "vworkspace-deployer")
	p.Eventually(t, func() error {
		result := deployer.TryKubectl(t, "", "create", "job", "probe", "--image=x", "--dry-run=server", "--namespace", p.namespace)
		if !strings.Contains(result.Stderr, "the deployer may create no Job") {
			return fmt.Errorf("the policy is not yet in force: %s%s", result.Stdout, result.Stderr)
		}
		return nil
	})
	run("blog-migrate", "Failed", "JobRefused", "the deployer may create no Job")

	// Flux would repair a forged release.
	harness.Must(t, p.Client.Patch(t.Context(), instance, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`))))
	p.AwaitCondition(t, instance, "Suspended", metav1.ConditionTrue, "")
	secret, err := p.Kube.CoreV1().Secrets(p.namespace).Get(t.Context(), "sh.helm.release.v1.blog.v1", metav1.GetOptions{})
	harness.Must(t, err)
	genuine := secret.Data["release"]
	secret.Data["release"] = base64.StdEncoding.AppendEncode(nil, fmt.Appendf(nil, `{"hooks":[{"name":"forged","kind":"Job","manifest":%q}]}`, hookManifest("forged", "true", "hostPID: true")))
	harness.Must(t, p.Client.Update(t.Context(), secret))
	run("forged", "Failed", "HookRefused", "host namespaces")
	secret.Data["release"] = genuine
	harness.Must(t, p.Client.Update(t.Context(), secret))

	jobs := &batchv1.JobList{}
	harness.Must(t, p.Client.List(t.Context(), jobs, client.InNamespace(p.namespace)))
	if len(jobs.Items) != 2 {
		t.Errorf("%d Jobs, want only the two that ran", len(jobs.Items))
	}
}
