package input

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// untyped is a flag's text, until the schema has been asked what it is.
type untyped string

// Parameters reads flags of the form PATH=VALUE. A path has Helm's syntax, and the schema gives each value its type.
func Parameters(flags []string, schema Schema) (freeform.Object, error) {
	parameters := freeform.Object{}
	for _, flag := range flags {
		path, text, found := strings.Cut(flag, "=")
		if !found || path == "" {
			return nil, errors.New("--param takes KEY=VALUE, such as ttl=30d")
		}
		// Helm's parser sees only the path, so that nothing in the value is syntax.
		used := false
		err := strvals.ParseIntoFile(path+"=_", parameters, func([]rune) (any, error) {
			used = true
			return untyped(text), nil
		})
		if err != nil || !used || slices.Contains(strings.Split(path, "."), "") {
			return nil, fmt.Errorf("--param %s is no path such as a.b[0].c, or leads into the value of an earlier --param", path)
		}
	}
	_, err := typed(parameters, schema, nil)
	return parameters, err
}

// typed replaces each untyped value within value.
func typed(value any, schema Schema, path *field.Path) (any, error) {
	var err error
	switch value := value.(type) {
	case untyped:
		return convert(string(value), schema, path)
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = typed(value[i], schema.under("items"), path.Index(i))
		}
	case freeform.Object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if value[key], err = typed(value[key], schema.property(key), path.Child(key)); err != nil {
				break
			}
		}
	}
	return value, err
}

func convert(text string, schema Schema, path *field.Path) (any, error) {
	var wanted string
	switch schema.kind() {
	case "string":
		return text, nil
	case "boolean":
		if value, err := strconv.ParseBool(text); err == nil {
			return value, nil
		}
		wanted = "true or false"
	case "integer":
		if value, err := strconv.ParseInt(text, 10, 64); err == nil {
			return value, nil
		}
		wanted = "a whole number"
	case "number":
		if value, err := strconv.ParseInt(text, 10, 64); err == nil {
			return value, nil
		}
		if value, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(value) < math.MaxInt64 {
			return value, nil
		}
		wanted = "a number"
	case "object":
		var value freeform.Object
		if json.Unmarshal([]byte(text), &value) == nil && value != nil {
			return value, checkNumbers(value, path)
		}
		wanted = fmt.Sprintf("a JSON object; or set one key, as in %s.KEY=VALUE", path)
	case "array":
		if !strings.HasPrefix(text, "[") {
			return typed(split(text), schema, path)
		}
		var value []any
		if json.Unmarshal([]byte(text), &value) == nil {
			return value, checkNumbers(value, path)
		}
		wanted = `a list: a,b or, in JSON, ["a","b"]`
	default:
		return guess(text), nil
	}
	return nil, fmt.Errorf("--param %s must be %s", path, wanted)
}

// split reads a,b and Helm's {a,b}.
func split(text string) []any {
	if strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
		text = text[1 : len(text)-1]
	}
	items := []any{}
	if text == "" {
		return items
	}
	for item := range strings.SplitSeq(text, ",") {
		items = append(items, untyped(item))
	}
	return items
}

// guess types what no schema describes, as --set does: 1.10 and 007 stay text.
func guess(text string) any {
	switch strings.ToLower(text) {
	case "true":
		return true
	case "false":
		return false
	case "null":
		return nil
	}
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(number, 10) == text {
		return number
	}
	return text
}
