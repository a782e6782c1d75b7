package templates

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Resolved is an Operation's parameters, with each alias under its main key.
type Resolved struct {
	// Supplied is what the requester chose.
	Supplied *runtime.RawExtension
	// Merged is that with what the template fixes.
	Merged *runtime.RawExtension
}

// Resolve checks a spec's parameters against its template, and merges the two.
func (c *Catalog) Resolve(template *opsv1alpha1.OperationTemplate, spec *opsv1alpha1.OperationSpec) (Resolved, field.ErrorList) {
	builtIn, fieldErr := c.For(template.Spec.Type, template.Spec.Engine)
	if fieldErr != nil {
		return Resolved{}, field.ErrorList{fieldErr}
	}
	sent, err := freeform.Decode(spec.Parameters)
	if err != nil {
		return Resolved{}, broken(engines.ParametersPath(), err)
	}
	supplied, spelling, errs := builtIn.fold(sent, engines.ParametersPath())

	var merged freeform.Object
	if Reserved(template.Name) {
		errs = append(errs, dropUnknown(supplied, spelling, builtIn.keys(), builtIn.Aliases)...)
		merged = supplied
	} else {
		var narrowErrs field.ErrorList
		merged, narrowErrs = c.narrow(template, builtIn, supplied, spelling)
		errs = append(errs, narrowErrs...)
	}
	schemaErrs := builtIn.input.check(merged, spelling)
	errs = append(errs, schemaErrs...)

	var resolved Resolved
	if resolved.Supplied, err = freeform.Encode(supplied); err == nil {
		resolved.Merged, err = freeform.Encode(merged)
	}
	if err != nil {
		return Resolved{}, broken(engines.ParametersPath(), err)
	}
	if len(schemaErrs) == 0 && builtIn.Validate != nil {
		errs = append(errs, builtIn.Validate(spec, resolved.Merged)...)
	}
	return resolved, tidy(errs)
}

// narrow applies an administrator's template. It removes from supplied what it refuses.
func (c *Catalog) narrow(template *opsv1alpha1.OperationTemplate, builtIn *BuiltIn, supplied freeform.Object, spelling map[string]string) (freeform.Object, field.ErrorList) {
	input, schemaErr := c.schemaOf(template)
	written, fixedErr := freeform.Decode(template.Spec.Parameters)
	if err := errors.Join(schemaErr, fixedErr); err != nil {
		return nil, broken(field.NewPath("spec", "template"), err)
	}
	fixed, _, _ := builtIn.fold(written, nil)

	var errs field.ErrorList
	overlaps := freeform.Overlaps(fixed, supplied)
	declared := input.keysAt(nil)
	for key := range fixed {
		if _, set := supplied[key]; set && !builtIn.declares(declared, key) {
			overlaps = append(overlaps, []string{key})
		}
	}
	for _, keys := range overlaps {
		path := freeform.Path(freeform.Child(engines.ParametersPath(), spelling[keys[0]]), keys[1:])
		errs = append(errs, field.Forbidden(path, fmt.Sprintf("is fixed by template %q; remove it", template.Name)))
		delete(supplied, keys[0])
	}
	errs = append(errs, dropUnknown(supplied, spelling, declared, builtIn.Aliases)...)

	// The administrator's schema may know a key by its alias.
	asDeclared, declaredSpelling := freeform.Object{}, map[string]string{}
	for _, key := range declared {
		if value, set := supplied[builtIn.mainKey(key)]; set {
			asDeclared[key], declaredSpelling[key] = value, spelling[builtIn.mainKey(key)]
		}
	}
	return freeform.Merge(supplied, fixed), append(errs, input.check(asDeclared, declaredSpelling)...)
}

// fold moves each alias to its main key, and returns how each main key was spelled.
func (b *BuiltIn) fold(sent freeform.Object, path *field.Path) (freeform.Object, map[string]string, field.ErrorList) {
	folded, spelling := freeform.Object{}, map[string]string{}
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		main := b.mainKey(key)
		if reason, refused := b.Refused[key]; refused {
			errs = append(errs, field.Forbidden(path.Child(key), reason))
		} else if other, twice := spelling[main]; twice {
			errs = append(errs, field.Forbidden(path.Child(key), fmt.Sprintf("is another name for %s; set only one of the two", other)))
		} else {
			folded[main], spelling[main] = sent[key], key
		}
	}
	return folded, spelling, errs
}

// dropUnknown refuses and removes the keys that aren't known under any of their names.
func dropUnknown(supplied freeform.Object, spelling map[string]string, known []string, aliases map[string]string) field.ErrorList {
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(supplied)) {
		if slices.ContainsFunc(known, func(k string) bool { return k == key || aliases[k] == key && key != "" }) {
			continue
		}
		if len(errs) < maxErrors {
			errs = append(errs, unknownKey(engines.ParametersPath(), spelling[key], known))
		}
		delete(supplied, key)
	}
	return errs
}

func (b *BuiltIn) mainKey(key string) string {
	if main, ok := b.Aliases[key]; ok {
		return main
	}
	return key
}

func (b *BuiltIn) declares(declared []string, main string) bool {
	return slices.ContainsFunc(declared, func(key string) bool { return b.mainKey(key) == main })
}

// keys returns the main keys, then the aliases.
func (b *BuiltIn) keys() []string {
	return append(b.input.keysAt(nil), slices.Sorted(maps.Keys(b.Aliases))...)
}

func broken(path *field.Path, err error) field.ErrorList {
	return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
}
