package templates

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/freeform"
)

// maxSchemaNodes bounds a schema's size with every reference written out, and so the cost of using it.
const maxSchemaNodes = 20000

var errTooManyNodes = fmt.Errorf("must have at most %d nodes with every $ref, and every repeat in a pattern, written out", maxSchemaNodes)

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

// measure sizes a schema with its references written out. A few nested references can
// otherwise make validation take exponential time.
type measure struct {
	root  freeform.Object
	sizes map[string]int
}

func (m *measure) size(node any) (int, error) {
	total := 1
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case freeform.Object:
		children = slices.Collect(maps.Values(node))
		for _, keyword := range []string{"$dynamicRef", "$recursiveRef"} {
			if _, used := node[keyword].(string); used {
				return 0, fmt.Errorf("must not use %s; use $ref", keyword)
			}
		}
		if ref, ok := node["$ref"].(string); ok {
			size, err := m.follow(ref)
			if err != nil {
				return 0, err
			}
			total += size
		}
		for _, pattern := range patternsOf(node) {
			size, err := patternNodes(pattern)
			if err != nil {
				return 0, err
			}
			if total += size; total > maxSchemaNodes {
				return 0, errTooManyNodes
			}
		}
	}
	for _, child := range children {
		// An inner $id would move what the references below it point to.
		if object, _ := child.(freeform.Object); object["$id"] != nil {
			return 0, errors.New("must have $id only at its top")
		}
		size, err := m.size(child)
		if err != nil {
			return 0, err
		}
		if total += size; total > maxSchemaNodes {
			return 0, errTooManyNodes
		}
	}
	return total, nil
}

func patternsOf(node freeform.Object) []string {
	keyed, _ := node["patternProperties"].(freeform.Object)
	patterns := slices.Collect(maps.Keys(keyed))
	if pattern, ok := node["pattern"].(string); ok {
		patterns = append(patterns, pattern)
	}
	return patterns
}

func (m *measure) follow(ref string) (int, error) {
	if size, seen := m.sizes[ref]; seen {
		if size == 0 {
			return 0, fmt.Errorf("must not be recursive, but $ref %q leads back to itself", ref)
		}
		return size, nil
	}
	pointer, local := strings.CutPrefix(ref, "#/")
	if !local || strings.ContainsAny(pointer, "%~") {
		return 0, fmt.Errorf(`must have no remote references: $ref %q is not a plain pointer such as "#/$defs/name"`, ref)
	}
	node := m.root
	for step := range strings.SplitSeq(pointer, "/") {
		if node, _ = node[step].(freeform.Object); node == nil {
			return 0, fmt.Errorf("has no schema at $ref %q", ref)
		}
	}
	m.sizes[ref] = 0
	size, err := m.size(node)
	m.sizes[ref] = size
	return size, err
}
