package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// wantDeployed checks, without waiting, the spec and what Helm has rendered.
func (o *opTarget) wantDeployed(version, message string) {
	o.t.Helper()
	key, rendered := client.ObjectKeyFromObject(o.instance), &corev1.ConfigMap{}
	harness.Must(o.t, o.Client.Get(o.t.Context(), key, o.instance))
	harness.Must(o.t, o.Client.Get(o.t.Context(), key, rendered))
	if status := o.instance.Status; o.instance.Spec.Chart.Version != version || status.DeployedVersion != version ||
		!meta.IsStatusConditionTrue(status.Conditions, appsv1alpha1.ConditionReady) || rendered.Data["message"] != message {
		o.t.Errorf("want %s Ready with %q, got spec %s, status %+v and %v", version, message, o.instance.Spec.Chart.Version, status, rendered.Data)
	}
}

func TestOperationUpgrades(t *testing.T) {
	t.Parallel()
	o := newOpTarget(t)
	op := o.operation("up", opsv1alpha1.TypeUpgrade, `{"targetVersion":"1.1.0","valuesPatch":{"message":"new"}}`)
	o.wantWarnings(op)
	o.Create(t, op)
	o.await(op, "Succeeded/HelmUpgradeSucceeded")
	o.wantDeployed(cluster.SampleNewVersion, "new")
	if outputs := op.Status.Outputs; outputs["fromVersion"] != cluster.SampleVersion || outputs["toVersion"] != cluster.SampleNewVersion {
		t.Errorf("outputs = %v", outputs)
	}
	if steps := op.Status.Steps; len(steps) != 2 || steps[1].State != opsv1alpha1.StepSucceeded || op.Status.Execution != nil {
		t.Errorf("steps = %+v, execution = %+v", steps, op.Status.Execution)
	}
	o.Eventually(t, func() error {
		reasons := o.Kubectl(t, "get", "events", "-n", op.Namespace, "--field-selector=involvedObject.name=up", "-o=jsonpath={.items[*].reason}")
		if !strings.Contains(reasons, "Started") || !strings.Contains(reasons, "HelmUpgradeSucceeded") {
			return fmt.Errorf("Events: %s", reasons)
		}
		return nil
	})

	gitOps := `{"apiVersion":"apps.vworkspace.io/v1alpha1","kind":"ApplicationInstance","metadata":{"name":"blog"},"spec":{"chart":{"version":"1.1.0"}}}`
	harness.Must(t, o.TryKubectl(t, gitOps, "apply", "-n", op.Namespace, "--server-side", "--field-manager=kustomize-controller", "-f", "-").Err)
	o.wantWarnings(o.operation("down", opsv1alpha1.TypeUpgrade, `{"targetVersion":"1.0.0"}`), "kustomize-controller, which will revert")
}

func TestUpgradeThatHasWaitedIsJudgedAgain(t *testing.T) {
	t.Parallel()
	for want, meanwhile := range map[string]func(*opTarget){
		"is forbidden": func(o *opTarget) {
			entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: o.instance.Namespace}}
			entry.Spec.Versions = &appsv1alpha1.VersionRules{Forbidden: []string{cluster.SampleNewVersion}}
			o.CreateForTest(o.t, entry)
		},
		"catalogId has changed": func(o *opTarget) { o.patch(o.instance, `{"spec":{"appRef":{"catalogId":"another"}}}`) },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			o := newOpTarget(t, func(instance *appsv1alpha1.ApplicationInstance) {
				instance.Spec.AppRef.CatalogID, instance.Spec.Values.Inline.Raw = instance.Namespace, []byte(`{"message":"old"}`)
			})
			op := o.operation("up", opsv1alpha1.TypeUpgrade, `{"targetVersion":"1.1.0"}`)
			op.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true)}
			o.Create(t, op)
			o.await(op, "Blocked/AwaitingApproval")
			meanwhile(o)
			o.Kubectl(t, "patch", "operation/up", "-n", op.Namespace, "--as=approver", "--as-group=system:masters",
				"--type=merge", `--patch={"spec":{"approvals":{"decision":"Approved"}}}`)
			if message := o.await(op, "Failed/Stale"); !strings.Contains(message, want) {
				t.Errorf("message = %q", message)
			}
			o.wantDeployed(cluster.SampleVersion, "old")
		})
	}
}

func TestOperationRollsBack(t *testing.T) {
	t.Parallel()
	const values = `{"big":9007199254740993,"message":"old","unset":null}`
	tests := []struct{ name, version, patch, want string }{
		{"a refused object", "1.1.0", `"fail":{"apply":true}`, "HelmUpgradeFailed"},
		{"a template error", "1.1.0", `"fail":{"render":"no good"}`, "HelmUpgradeFailed"},
		{"a missing version", "9.9.9", `"big":null`, "ChartUnreachable"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			o := newOpTarget(t, func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Values.Inline.Raw = []byte(values) })
			op := o.operation("up", opsv1alpha1.TypeUpgrade, fmt.Sprintf(`{"targetVersion":%q,"valuesPatch":{"message":"new","unset":1,%s}}`, test.version, test.patch))
			o.Create(t, op)
			if message := o.await(op, "Failed/"+test.want); !strings.HasSuffix(message, "back at version 1.0.0 and Ready") {
				t.Errorf("message = %q", message)
			}
			o.wantDeployed(cluster.SampleVersion, "old")
			if got := string(o.instance.Spec.Values.Inline.Raw); got != values {
				t.Errorf("values = %s, want %s", got, values)
			}
		})
	}
}

func TestCommandRunsOnARolledBackInstance(t *testing.T) {
	t.Parallel()
	o := newOpTarget(t)
	o.patch(o.instance, `{"spec":{"values":{"inline":{"fail":{"apply":true}}}}}`)
	o.AwaitCondition(t, o.instance, appsv1alpha1.ConditionReady, metav1.ConditionFalse, appsv1alpha1.ReasonRolledBack)
	op := o.command("look")
	o.Create(t, op)
	o.await(op, "Running")
}

func TestUpgradeWaitsForAStoppedInstance(t *testing.T) {
	t.Parallel()
	o := newOpTarget(t)
	o.patch(o.instance, `{"spec":{"stopped":true}}`)
	op := o.operation("up", opsv1alpha1.TypeUpgrade, `{"valuesPatch":{"message":"new"}}`)
	o.wantWarnings(op, "spec.stopped")
	o.Create(t, op)
	o.await(op, "Blocked/TargetStopped")
	o.patch(o.instance, `{"spec":{"stopped":false}}`)
	harness.WantText(t, o.await(op, "Succeeded"), "Ready with the new values")
	o.wantDeployed(cluster.SampleVersion, "new")
}

func TestUpgradeRollsBackThroughAWebhook(t *testing.T) {
	t.Parallel()
	o := newOpTarget(t, func(instance *appsv1alpha1.ApplicationInstance) {
		instance.Spec.Values.Inline.Raw = []byte(`{"message":"old"}`)
	})
	addWebhook(t, o.Env, o.instance.Namespace, webhook{
		name: "team.example.com", group: appsv1alpha1.GroupName, verb: "UPDATE", resource: "applicationinstances",
		patch: `[{"op":"add","path":"/spec/values/inline/team","value":"blue"}]`,
	})
	o.Eventually(t, func() error {
		probe := o.instance.DeepCopy()
		harness.Must(t, o.Client.Patch(t.Context(), probe, client.RawPatch("application/merge-patch+json", []byte("{}")), client.DryRunAll))
		if !strings.Contains(string(probe.Spec.Values.Inline.Raw), "blue") {
			return errors.New("the webhook isn't called yet")
		}
		return nil
	})
	op := o.operation("up", opsv1alpha1.TypeUpgrade, `{"targetVersion":"1.1.0","valuesPatch":{"message":"new","fail":{"apply":true}}}`)
	o.Create(t, op)
	harness.WantText(t, o.await(op, "Failed/HelmUpgradeFailed"), "back at version 1.0.0 and Ready")
	o.wantDeployed(cluster.SampleVersion, "old")
}

func TestOperationsRunInOrderOfCreation(t *testing.T) {
	t.Parallel()
	o := newOpTarget(t)
	changes, err := o.Clientset.OpsV1alpha1().Operations(o.instance.Namespace).Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(240))})
	harness.Must(t, err)
	defer changes.Stop()
	// Within one second, and against the alphabet.
	var want []string
	for _, name := range []string{"d", "c", "b", "a"} {
		o.Create(t, o.operation(name, opsv1alpha1.TypeUpgrade, fmt.Sprintf(`{"valuesPatch":{"message":%q}}`, name)))
		want = append(want, name+" Running", name+" Succeeded")
	}
	var got []string
	for change := range changes.ResultChan() {
		op, ok := change.Object.(*opsv1alpha1.Operation)
		if ok && op.Status.Phase != opsv1alpha1.PhasePending {
			got = slices.Compact(append(got, op.Name+" "+string(op.Status.Phase)))
		}
		if len(got) == len(want) {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	o.wantDeployed(cluster.SampleVersion, "a")
}
