package templates

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// maxSchemaNodes bounds a schema's size with every reference written out, and so the cost of using it.
const maxSchemaNodes = 20000

var errTooManyNodes = fmt.Errorf("must have at most %d nodes with every $ref, and every repeat in a pattern, written out", maxSchemaNodes)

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
			size, err := measurePattern(pattern)
			if err != nil {
				return 0, err
			}
			if total += size.nodes; total > maxSchemaNodes {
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
