package workflow

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

// withTemplate returns a fixture whose parameters name a WorkflowTemplate with this spec.
func withTemplate(t *testing.T, spec, parameters string) *podruntest.Fixture {
	f := podruntest.New(t, "{template: steps, "+parameters+"}")
	f.Add(&unstructured.Unstructured{}, `{apiVersion: argoproj.io/v1alpha1, kind: WorkflowTemplate,
  metadata: {name: steps, labels: {workflows.argoproj.io/controller-instanceid: second}}, spec: {`+spec+`}}`)
	return f
}

func wantError(t *testing.T, errs field.ErrorList, want string) {
	t.Helper()
	got := fmt.Sprint(errs)
	if want == "" && len(errs) > 0 || want != "" && len(errs) != 1 || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
		t.Errorf("got %s, want %q and no value", got, want)
	}
}

func TestValidate(t *testing.T) {
	for parameters, want := range map[string]string{
		`arguments: {a: '{"x": {"y": 1}} $(id); "q"'}, failureAction: ""`: "",
		`arguments: {a: "{{=hunter2}}"}`:                                  "arguments[a]: Invalid",
		`arguments: {a: "hunter2{"}`:                                      "arguments[a]: Invalid",
		`targetChartVersion: "{{workflow.uid}}"`:                          "parameters.targetChartVersion: Invalid",
		`arguments: {"a b": x}`:                                           "a name consists of",
		`arguments: {targetName: x}`:                                      "can't be set",
		`arguments: {targetNamespace: x}`:                                 "can't be set",
		`arguments: {operationUID: x}`:                                    "can't be set",
		`arguments: {snapshotClassName: a}, snapshotClassName: b`:         "set only one",
	} {
		t.Run(parameters, func(t *testing.T) {
			wantError(t, Engine{}.Templates()[0].Validate(nil, podruntest.Raw(t, "{template: steps, "+parameters+"}")), want)
		})
	}
}

func TestArgumentsAreHeldToTheTemplate(t *testing.T) {
	const declaresA = `arguments: {parameters: [{name: a}]}, `
	tests := []struct{ name, spec, parameters, want string }{
		{"declared", declaresA, `arguments: {a: ""}`, ""},
		{"undeclared", `arguments: {parameters: [{name: a, value: x}, {name: targetName}]}`, `arguments: {b: hunter2}`, "arguments[b]: Forbidden: WorkflowTemplate steps declares no such parameter; it takes a"},
		{"an undeclared short form", ``, `failureAction: x`, "parameters.failureAction: Forbidden"},
		{"missing", declaresA, ``, "arguments[a]: Required"},
		{"from a ConfigMap", `arguments: {parameters: [{name: a, valueFrom: {configMapKeyRef: {name: c}}}]}`, ``, ""},
		{"in an enum of numbers", `arguments: {parameters: [{name: a, value: 1, enum: [1, 2, true]}]}`, `arguments: {a: "2"}`, ""},
		{"outside the enum", `arguments: {parameters: [{name: a, enum: [dry, wet]}]}`, `arguments: {a: hunter2}`, `"dry", "wet"`},
		{"another target", `arguments: {parameters: [{name: targetName, enum: [wiki]}]}`, ``, "spec.targetRef.name"},
		{"a name that is no variable", declaresA + `templates: [{container: {env: [{name: TOKEN}]}}]`, `arguments: {a: "$(id)"}`, ""},
		{"a step's variable", declaresA + `templates: [{steps: [[{inline: {script: {env: [{name: TOKEN}]}}}]]}]`, `arguments: {a: "$(x $(TOKEN)"}`, "$(NAME)"},
		{"a variable from envFrom", declaresA + `templateDefaults: {container: {envFrom: [{}]}}`, `arguments: {a: "$(id)"}`, "$(NAME)"},
		{"a variable of another template", declaresA + `hooks: {exit: {templateRef: {name: t}}}`, `arguments: {a: "$(id)"}`, "$(NAME)"},
		{"the deployer", `serviceAccountName: vworkspace-deployer`, ``, "for Helm alone"},
		{"the deployer in a step", `templates: [{executor: {serviceAccountName: vworkspace-deployer}}]`, ``, "for Helm alone"},
		{"the deployer in a patch", `podSpecPatch: "serviceAccountName: vworkspace-deployer"`, ``, "for Helm alone"},
		{"the deployer behind an alias", `podSpecPatch: "{hostname: &a vworkspace-deployer, serviceAccountName: *a}"`, ``, "for Helm alone"},
		{"an alias bomb in a patch", `podSpecPatch: "` + badinput.WideAliases() + `"`, ``, "expand too far"},
		{"a dense patch", `podSpecPatch: '` + badinput.Dense(10_000) + `'`, ``, "thousands of keys"},
		{"an account from an argument", declaresA + `templates: [{serviceAccountName: "{{workflow.parameters.a}}"}]`, `arguments: {a: x}`, "from an expression"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := withTemplate(t, test.spec, test.parameters)
			wantError(t, f.Admit(Engine{}, "{}").Errors, test.want)
			if test.want != "" {
				f.Want(Engine{}.Prepare, engines.Failed, "WorkflowRefused", test.want)
				f.Want(Engine{}.Start, engines.Failed, "WorkflowRefused", test.want)
			}
		})
	}
}

func TestAMissingTemplateIsAWarningAndThenAFailure(t *testing.T) {
	f := podruntest.New(t, "template: steps")
	if admission := f.Admit(Engine{}, "{}"); len(admission.Errors) > 0 || len(admission.Warnings) != 1 {
		t.Errorf("got %+v", admission)
	}
	f.Want(Engine{}.Prepare, engines.Failed, "WorkflowTemplateNotFound", "WorkflowTemplate steps")
}

func TestChoosingAClusterTemplateNeedsUse(t *testing.T) {
	const use = "use argoproj.io clusterworkflowtemplates steps"
	tests := []struct{ merged, supplied, want string }{
		{"clusterScope: true", "clusterScope: true", use},
		{"clusterScope: true", "template: steps", use},
		{"clusterScope: true", "timeoutSeconds: 5", ""},
		{"clusterScope: false", "template: steps", ""},
	}
	for _, test := range tests {
		var got string
		for _, right := range podruntest.New(t, "template: steps\n"+test.merged).Admit(Engine{}, test.supplied).Rights {
			got += strings.Join([]string{right.Verb, right.Group, right.Resource, right.Name}, " ")
		}
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestStart(t *testing.T) {
	f := withTemplate(t, `ttlStrategy: {secondsAfterSuccess: 0, secondsAfterFailure: 9000},
  arguments: {parameters: [{name: failureAction}, {name: fixed, value: x}, {name: size, default: 3}]}`, "failureAction: stop")
	f.Want(Engine{}.Start, engines.Running, "WorkflowPending", "")
	got, err := get(t.Context(), f.Run)
	f.Must(err)
	want := workflowSpec{
		WorkflowTemplateRef: templateRef{Name: "steps"},
		Arguments: arguments{Parameters: []argument{
			{"targetName", "app"}, {"targetNamespace", "tenant"}, {"operationUID", "work-uid"}, {"failureAction", "stop"}, {"size", "3"},
		}},
		ServiceAccountName:    "vworkspace-operation-runner",
		PodMetadata:           &podMetadata{Labels: podrun.Labels(f.Run)},
		ActiveDeadlineSeconds: new(int64(3660)),
		TTLStrategy:           &ttlStrategy{new(int32(math.MaxInt32)), new(int32(600)), new(int32(9000))},
	}
	if diff := cmp.Diff(want, got.Spec); diff != "" || got.Labels[instanceLabel] != "second" {
		t.Errorf("labels %v, and spec (-want +got):\n%s", got.Labels, diff)
	}
}

func TestOnlyAnAccountOfItsOwnMayCreateChildren(t *testing.T) {
	for account, want := range map[string]string{"": "", "vworkspace-operation-runner": "", "migrator": "migrator"} {
		wanted, result, err := build(t.Context(), withTemplate(t, fmt.Sprintf("serviceAccountName: %q", account), "").Run)
		if err != nil {
			t.Fatal(err)
		}
		if result.ServiceAccountName != want {
			t.Errorf("account %q: got %q, want %q", account, result.ServiceAccountName, want)
		}
		if account != "" && (wanted.Spec.ServiceAccountName != "" || wanted.Spec.PodMetadata != nil) {
			t.Errorf("account %q: strict template referencing would refuse %+v", account, wanted.Spec)
		}
	}
}

func TestAnAccountThatChangesAtTheStartIsRefused(t *testing.T) {
	f := withTemplate(t, "", "")
	f.Operation.Status.ServiceAccountName = "migrator"
	f.Want(Engine{}.Start, engines.Failed, "WorkflowRefused", "changed")
}

func TestNoTTLIsLeftToArgosDefaults(t *testing.T) {
	const never = math.MaxInt32
	for template, want := range map[*ttlStrategy][3]int32{
		nil: {never, never, never},
		{SecondsAfterCompletion: new(int32(700)), SecondsAfterFailure: new(int32(1))}: {700, 700, 600},
	} {
		ttl := template.lengthened()
		if got := [3]int32{*ttl.SecondsAfterCompletion, *ttl.SecondsAfterSuccess, *ttl.SecondsAfterFailure}; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
