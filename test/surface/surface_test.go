package surface

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/openapi"
)

const root = "../.."

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestOnlyAdditionsPass(t *testing.T) {
	const recorded = "a\n\tone int\n\ttwo int\nb\n\tone int\n"
	for current, gone := range map[string]string{
		recorded:                                 "",
		recorded + "\ttwo int\nc\n\tone int\n":   "",
		"a\n\tone int\n\ttwo bool\nb\n\tone int": "a\n\ttwo int\n",
		"a\n\tone int\n\ttwo int\n":              "b\n\tone int\n",
	} {
		if got := parse(recorded).without(parse(current)).String(); got != gone {
			t.Errorf("%q lacks %q, want %q", current, got, gone)
		}
	}
}

// addSchema adds a field and those inside it. The required ones share a line, so that one more is a change.
func (s Surface) addSchema(heading, path string, schema spec.Schema) {
	s.Add(heading, "%s %s%s", path, strings.Join(schema.Type, ","), schema.Ref.String())
	for _, value := range schema.Enum {
		s.Add(heading, "%s may be %v", path, value)
	}
	if value := schema.Default; value != nil && value != "" && !schema.Type.Contains("object") && schema.Ref.String() == "" {
		s.Add(heading, "%s defaults to %v", path, value)
	}
	for _, key := range []string{"x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type", "x-kubernetes-preserve-unknown-fields"} {
		if value, set := schema.Extensions[key]; set {
			s.Add(heading, "%s has %s %v", path, key, value)
		}
	}
	if len(schema.Properties) > 0 {
		s.Add(heading, "%s requires %s", path, slices.Sorted(slices.Values(schema.Required)))
	}
	for name, property := range schema.Properties {
		s.addSchema(heading, path+"."+name, property)
	}
	if schema.Items != nil {
		s.addSchema(heading, path+"[]", *schema.Items.Schema)
	}
	if values := schema.AdditionalProperties; values != nil && values.Schema != nil {
		s.addSchema(heading, path+".*", *values.Schema)
	}
}

func TestSurfaceOfTheAPI(t *testing.T) {
	s := Surface{}
	for name, definition := range openapi.Definitions(spec.MustCreateRef) {
		if strings.HasPrefix(name, "io.vworkspace.") {
			s.addSchema(name, "", definition.Schema)
		}
	}
	for _, builtIn := range must(templates.NewCatalog(all.Engines(engines.Options{})))(t).BuiltIns() {
		heading := "template " + builtIn.Name
		s.addSchema(heading, "parameters", builtIn.Parameters())
		for output := range builtIn.Outputs {
			s.Add(heading, "outputs.%s", output)
		}
	}
	s.Check(t, "openapi")
}

func TestSurfaceOfTheChart(t *testing.T) {
	var values spec.Schema
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(root, "artifacts", "chart", "values.schema.json")))(t), &values); err != nil {
		t.Fatal(err)
	}
	s := Surface{}
	s.addSchema("values", "", values)
	for name, definition := range values.Definitions {
		s.addSchema("definitions", name, definition)
	}
	s.Check(t, "chart")
}

func TestSurfaceOfTheMakefile(t *testing.T) {
	s := Surface{}
	for _, match := range regexp.MustCompile(`(?m)^([a-z0-9-]+):.*## `).FindAllSubmatch(must(os.ReadFile(filepath.Join(root, "Makefile")))(t), -1) {
		s.Add("make", "%s", match[1])
	}
	s.Check(t, "make")
}
