// Package fielddiff lists the fields in which two decoded JSON documents differ.
package fielddiff

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Change is one field that differs.
type Change struct {
	// Path is such as spec.containers[name=web].image, or data["app.conf"].
	Path string
	// From and To are nil where the field is absent. For a list whose items have changed places, they list the items' keys.
	From, To any
}

// mergeKeys names the field that tells the items of a list apart, where Kubernetes has another than name for that.
var mergeKeys = map[string][]string{
	"ports":                     {"containerPort", "port"},
	"volumeMounts":              {"mountPath"},
	"volumeDevices":             {"devicePath"},
	"hostAliases":               {"ip"},
	"topologySpreadConstraints": {"topologyKey"},
	"ownerReferences":           {"uid"},
}

var plainKey = regexp.MustCompile(`^[\w-]+$`)

// Between returns the changes in the order of their paths. It goes down to the single keys
// of a map that only one side has, while an item that only one list has is one change.
func Between(from, to map[string]any) []Change {
	var found changes
	found.inMaps("", from, to)
	return found
}

// Within reports whether a path is another, or leads into it.
func Within(path, outer string) bool {
	rest, isBelow := strings.CutPrefix(path, outer)
	return isBelow && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

type changes []Change

func (c *changes) inMaps(path string, from, to map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		below := fmt.Sprintf("%s[%q]", path, key)
		if plainKey.MatchString(key) {
			below = strings.TrimPrefix(path+"."+key, ".")
		}
		c.inValues(below, key, from[key], to[key])
	}
}

func (c *changes) inValues(path, field string, from, to any) {
	fromMap, fromIsMap := from.(map[string]any)
	toMap, toIsMap := to.(map[string]any)
	fromList, fromIsList := from.([]any)
	toList, toIsList := to.([]any)
	switch {
	case reflect.DeepEqual(from, to):
	case (fromIsMap || from == nil) && (toIsMap || to == nil) && len(fromMap)+len(toMap) > 0:
		c.inMaps(path, fromMap, toMap)
	case (fromIsList || from == nil) && (toIsList || to == nil) && len(fromList)+len(toList) > 0:
		if !c.inLists(path, field, fromList, toList) {
			*c = append(*c, Change{path, from, to})
		}
	default:
		*c = append(*c, Change{path, from, to})
	}
}

// inLists compares two lists item by item, and returns false if their items can't be paired.
func (c *changes) inLists(path, field string, from, to []any) bool {
	for _, key := range append(slices.Clip(mergeKeys[field]), "name") {
		fromItems, fromOrder := byKey(from, key)
		toItems, toOrder := byKey(to, key)
		if fromItems == nil || toItems == nil {
			continue
		}
		onlyIn := func(others map[string]any) func(string) bool {
			return func(name string) bool { return others[name] == nil }
		}
		staying := slices.DeleteFunc(slices.Clone(fromOrder), onlyIn(toItems))
		if !slices.Equal(staying, slices.DeleteFunc(slices.Clone(toOrder), onlyIn(fromItems))) {
			*c = append(*c, Change{path, fromOrder, toOrder})
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(fromOrder, toOrder)))) {
			below := fmt.Sprintf("%s[%s=%s]", path, key, name)
			if fromItems[name] == nil || toItems[name] == nil {
				*c = append(*c, Change{below, fromItems[name], toItems[name]})
			} else {
				c.inValues(below, "", fromItems[name], toItems[name])
			}
		}
		return true
	}
	isNoMap := func(item any) bool { _, isMap := item.(map[string]any); return !isMap }
	if len(from) != len(to) || slices.ContainsFunc(from, isNoMap) || slices.ContainsFunc(to, isNoMap) {
		return false
	}
	for i := range from {
		c.inValues(fmt.Sprintf("%s[%d]", path, i), "", from[i], to[i])
	}
	return true
}

// byKey returns a list's items under their keys, and the keys in order. It returns nil unless each item has a key of its own.
func byKey(list []any, key string) (items map[string]any, order []string) {
	items = map[string]any{}
	for _, item := range list {
		fields, _ := item.(map[string]any)
		switch fields[key].(type) {
		case string, int64, float64:
		default:
			return nil, nil
		}
		name := fmt.Sprint(fields[key])
		if items[name] != nil {
			return nil, nil
		}
		items[name], order = item, append(order, name)
	}
	return items, order
}
