package templates

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type exampleEngine struct{ engines.Engine }

func (exampleEngine) Name() opsv1alpha1.OperationEngine { return "job" }

func (exampleEngine) Templates() []engines.Template {
	return []engines.Template{{
		Name: "runCommand.job", Type: "RunCommand",
		Aliases: map[string]string{"timeoutSeconds": "deadline"},
		Refused: map[string]string{"schedule": "use a schedule"},
		Schema: `
type: object
required: [image]
properties:
  image: {type: string, pattern: "^[a-z]+$", description: The image.}
  deadline: {type: integer, minimum: 1, description: The deadline.}
  arguments: {type: object, additionalProperties: {type: string}}
  mounts: {type: array, items: {type: object, properties: {path: {type: string, enum: [/a]}}}}`,
	}}
}

func setUp(t *testing.T, spec string) (*Catalog, *opsv1alpha1.OperationTemplate) {
	t.Helper()
	catalog, err := NewCatalog([]engines.Engine{exampleEngine{}})
	if err != nil {
		t.Fatal(err)
	}
	if spec == "" {
		return catalog, catalog.BuiltIns()[0].Object
	}
	template := &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: opsv1alpha1.OperationTemplateSpec{Type: "RunCommand", Engine: "job"}}
	if err := yaml.Unmarshal([]byte(spec), &template.Spec); err != nil {
		t.Fatal(err)
	}
	return catalog, template
}

func TestResolve(t *testing.T) {
	const narrow = `{parameters: {image: fixed, arguments: {a: x}}, inputSchema: {properties: {timeoutSeconds: {maximum: 10}, arguments: {}}}}`
	for _, c := range []struct{ template, parameters, want string }{
		{"", `{"image":"a","timeoutSeconds":5}`, `{"deadline":5,"image":"a"}`},
		{"", `{}`, "spec.parameters.image: Required"},
		{"", `{"image":"hunter2"}`, "spec.parameters.image: Invalid value: must match"},
		{"", `{"image":"a","timeoutSeconds":"hunter2"}`, "spec.parameters.timeoutSeconds: Invalid value: must be of type integer, not string"},
		{"", `{"image":"a","timeoutSeconds":1,"deadline":1}`, "only one of the two"},
		{"", `{"image":"a","daedline":1}`, `did you mean "deadline"`},
		{"", `{"image":"a","quiesce":1}`, `unknown parameter; the valid keys are`},
		{"", `{"image":"a","":1}`, "unknown parameter"},
		{"", `{"image":"a","mounts":[{"pth":"hunter2"}]}`, `spec.parameters.mounts[0].pth: Forbidden: unknown parameter; did you mean "path"`},
		{"", `{"image":"a","mounts":[{"path":"hunter2"}]}`, `must be one of ["/a"]`},
		{"", `{"image":"a","schedule":1}`, "use a schedule"},
		{narrow, `{"deadline":5,"arguments":{"b":"y"}}`, `{"arguments":{"a":"x","b":"y"},"deadline":5,"image":"fixed"}`},
		{narrow, `{"deadline":11}`, "spec.parameters.deadline: Invalid value: must be at most 10"},
		{narrow, `{"timeoutSeconds":0}`, "must be at least 1"},
		{narrow, `{"image":"other"}`, "spec.parameters.image: Forbidden: is fixed"},
		{narrow, `{"arguments":{"a":"y"}}`, "spec.parameters.arguments.a: Forbidden: is fixed"},
		{narrow, `{"mounts":[]}`, "spec.parameters.mounts: Forbidden: unknown parameter"},
		{`{parameters: {image: a}, inputSchema: {properties: {mounts: {minItems: 1}}}}`, `{"mounts":[]}`, "must have at least 1 item]"},
		{`{parameters: {image: a}, inputSchema: {additionalProperties: true}}`, `{"mounts":[]}`, "takes none"},
		{`{parameters: {image: a, arguments: {a: x}}}`, `{"arguments":{"b":"y"}}`, "is fixed"},
	} {
		catalog, template := setUp(t, c.template)
		resolved, errs := catalog.Resolve(template, &opsv1alpha1.OperationSpec{Parameters: &runtime.RawExtension{Raw: []byte(c.parameters)}})
		got := fmt.Sprint(errs)
		if len(errs) == 0 {
			got = string(resolved.Merged.Raw)
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s under %q:\n got %s\nwant %s", c.parameters, c.template, got, c.want)
		}
	}
}

func TestValidateNarrowing(t *testing.T) {
	for spec, want := range map[string]string{
		`{parameters: {image: a}}`: "[]",
		`{inputSchema: {$defs: {s: {type: string}}, properties: {image: {$ref: "#/$defs/s"}}}}`: "[]",
		`{parameters: {deadline: 1}}`:                                    "spec.parameters.image: Required",
		`{parameters: {image: a, deadline: 0}}`:                          "at least 1",
		`{parameters: {imgae: a}}`:                                       `did you mean "image"`,
		`{inputSchema: {properties: {database: {}}}}`:                    "spec.inputSchema.properties.database",
		`{inputSchema: {type: 7}}`:                                       "valid JSON Schema",
		`{inputSchema: {$ref: "https://schemas.example/a"}}`:             "no remote references",
		`{inputSchema: {$schema: "file:///schema.json"}}`:                "valid JSON Schema",
		`{inputSchema: {$defs: {a: {$ref: "#/$defs/a"}}}}`:               "recursive",
		`{inputSchema: {properties: {image: {$dynamicRef: "#anchor"}}}}`: "$dynamicRef",
		`{engine: helm}`: "spec.engine",
	} {
		catalog, template := setUp(t, spec)
		if got := fmt.Sprint(catalog.ValidateNarrowing(template)); !strings.Contains(got, want) {
			t.Errorf("%.80s:\n got %s\nwant %s", spec, got, want)
		}
	}
}

func TestProperties(t *testing.T) {
	catalog, _ := setUp(t, "")
	described, err := catalog.Properties()
	if err != nil {
		t.Fatal(err)
	}
	if alias := described["timeoutSeconds"]; alias.Type[0] != "integer" || alias.Description != "Another name for deadline; set only one of the two. Taken by runCommand.job." {
		t.Errorf("timeoutSeconds: %+v", alias.SchemaProps)
	}
}
