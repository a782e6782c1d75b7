package templates

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

const schemaURL = "vworkspace:///inputSchema"

// inputSchema is a JSON Schema as it was written and as it is enforced.
type inputSchema struct {
	document freeform.Object
	compiled *jsonschema.Schema
}

func compile(raw *runtime.RawExtension) (*inputSchema, error) {
	document, err := freeform.Decode(raw)
	if err != nil {
		return nil, err
	}
	if _, err := (&measure{root: document, sizes: map[string]int{}}).size(document); err != nil {
		return nil, err
	}
	closeObjects(document)

	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.AssertFormat()
	compiler.UseRegexpEngine(compilePattern)
	// A loader that knows no scheme reads neither files nor the network.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, fmt.Errorf("must be a valid JSON Schema: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return &inputSchema{document: document, compiled: compiled}, nil
}

// closeObjects has each object that lists its properties refuse others, unless it says otherwise.
func closeObjects(node any) {
	object, ok := node.(freeform.Object)
	if !ok {
		return
	}
	if _, decided := object["additionalProperties"]; !decided && properties(object) != nil {
		object["additionalProperties"] = false
	}
	for _, property := range properties(object) {
		closeObjects(property)
	}
	closeObjects(object["items"])
	closeObjects(object["additionalProperties"])
}

func properties(node freeform.Object) freeform.Object {
	listed, _ := node["properties"].(freeform.Object)
	return listed
}

// keysAt returns the keys that the schema lists for the object at a location.
func (s *inputSchema) keysAt(location []string) []string {
	node := s.document
	for _, step := range location {
		next, ok := properties(node)[step].(freeform.Object)
		if !ok {
			next, _ = node["items"].(freeform.Object)
		}
		node = next
	}
	return slices.Sorted(maps.Keys(properties(node)))
}
