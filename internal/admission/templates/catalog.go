// Package templates checks an Operation's parameters against its template, and an
// administrator's template against the built-in one that it narrows.
package templates

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// BuiltIn is an engine's template, compiled.
type BuiltIn struct {
	engines.Template
	Engine engines.Engine
	// Object is the template as the API serves it. It is shared: don't change it.
	Object *opsv1alpha1.OperationTemplate
	input  *inputSchema
}

// Catalog holds the built-in templates.
type Catalog struct {
	builtIns []*BuiltIn
	compiled *lru.Cache
}

// cachedSchemas bounds the memory that administrators' compiled schemas take.
const cachedSchemas = 256

// NewCatalog compiles the engines' templates.
func NewCatalog(all []engines.Engine) (*Catalog, error) {
	catalog := &Catalog{compiled: lru.New(cachedSchemas)}
	for _, engine := range all {
		for _, template := range engine.Templates() {
			builtIn, err := newBuiltIn(engine, template)
			if err != nil {
				return nil, fmt.Errorf("template %s: %w", template.Name, err)
			}
			catalog.builtIns = append(catalog.builtIns, builtIn)
		}
	}
	slices.SortFunc(catalog.builtIns, func(a, b *BuiltIn) int { return strings.Compare(a.Name, b.Name) })
	return catalog, nil
}

func newBuiltIn(engine engines.Engine, template engines.Template) (*BuiltIn, error) {
	raw, err := yaml.YAMLToJSONStrict([]byte(template.Schema))
	if err != nil {
		return nil, err
	}
	input, err := compile(&runtime.RawExtension{Raw: raw})
	if err != nil {
		return nil, err
	}
	published, err := freeform.Encode(withAliases(input.document, template.Aliases))
	if err != nil {
		return nil, err
	}
	return &BuiltIn{Template: template, Engine: engine, input: input, Object: &opsv1alpha1.OperationTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: template.Name},
		Spec: opsv1alpha1.OperationTemplateSpec{
			Type: template.Type, Engine: engine.Name(), Description: template.Description,
			InputSchema: published, Timeout: template.Timeout,
		},
	}}, nil
}

func withAliases(document freeform.Object, aliases map[string]string) freeform.Object {
	added := freeform.Object{}
	for alias, main := range aliases {
		property, _ := properties(document)[main].(freeform.Object)
		added[alias] = freeform.Merge(property, freeform.Object{"description": "Another name for " + main + "; set only one of the two."})
	}
	return freeform.Merge(document, freeform.Object{"properties": added})
}

// Reserved reports whether a name is kept for built-in templates.
func Reserved(name string) bool {
	return strings.Contains(name, ".")
}

// BuiltIns returns the built-in templates, by name.
func (c *Catalog) BuiltIns() []*BuiltIn {
	return c.builtIns
}

// Named returns the built-in template of a name, or nil.
func (c *Catalog) Named(name string) *BuiltIn {
	for _, builtIn := range c.builtIns {
		if builtIn.Name == name {
			return builtIn
		}
	}
	return nil
}

// For returns the built-in template of a type and an engine. Without one, the error lists the type's engines.
func (c *Catalog) For(operationType opsv1alpha1.OperationType, engine opsv1alpha1.OperationEngine) (*BuiltIn, *field.Error) {
	var choices []opsv1alpha1.OperationEngine
	for _, builtIn := range c.builtIns {
		if builtIn.Type != operationType {
			continue
		}
		if builtIn.Engine.Name() == engine {
			return builtIn, nil
		}
		choices = append(choices, builtIn.Engine.Name())
	}
	return nil, field.Invalid(field.NewPath("spec", "engine"), engine, fmt.Sprintf("can't run type %s, whose engines are %q", operationType, choices))
}

// schemaOf compiles an administrator's schema, once for each content.
func (c *Catalog) schemaOf(template *opsv1alpha1.OperationTemplate) (*inputSchema, error) {
	var key string
	if raw := template.Spec.InputSchema; raw != nil {
		key = string(raw.Raw)
	}
	if cached, ok := c.compiled.Get(key); ok {
		return cached.(*inputSchema), nil
	}
	input, err := compile(template.Spec.InputSchema)
	if err == nil {
		c.compiled.Add(key, input)
	}
	return input, err
}
