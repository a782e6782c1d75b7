package bundle

import (
	"bytes"
	"regexp"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuesfile"
)

// classKey matches the keys under which charts take a StorageClass: storageClass, storageClassName, defaultStorageClass, class.
var classKey = regexp.MustCompile(`(?i)storage_?class(_?name)?$|^class(name)?$`)

// MapClasses replaces the names of StorageClasses in a chart's values, and reports whether it has replaced any.
// A claim's class can't change, so Helm would fail on a restored claim if the values still named the backup's.
func MapClasses(values freeform.Object, mapping map[string]string) (isChanged bool) {
	return mapClasses(values, mapping, false)
}

func mapClasses(value any, mapping map[string]string, isOfStorage bool) (isChanged bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			isChanged = mapClasses(item, mapping, isOfStorage) || isChanged
		}
	case freeform.Object:
		for key, item := range value {
			// A bare "class" beside a size is a volume's. Elsewhere it may be an Ingress's.
			isAboutStorage := isOfStorage || storageKey.MatchString(key) || value["size"] != nil
			if name, isText := item.(string); isText && isAboutStorage && classKey.MatchString(key) && mapping[name] != "" {
				value[key], isChanged = mapping[name], isChanged || mapping[name] != name
			}
			isChanged = mapClasses(item, mapping, isOfStorage || storageKey.MatchString(key)) || isChanged
		}
	}
	return isChanged
}

var storageKey = regexp.MustCompile(`(?i)storage|persist|volume|pvc`)

// MoveAddresses makes the addresses of one namespace's Services, as in db.team.svc or db.team:5432, those of another's.
// A copy of an application would otherwise write to the original's database.
func MoveAddresses(text []byte, from, to string) []byte {
	if from == to || from == "" {
		return text
	}
	address := regexp.MustCompile(`([a-z0-9])\.` + regexp.QuoteMeta(from) + `(\.svc\b|:[0-9])`)
	return address.ReplaceAll(text, []byte("${1}."+to+"${2}"))
}

// Rewrite passes each of an object's values through a function, and reports whether one has changed.
func (o *Object) Rewrite(change func(key string, value []byte) []byte) (isChanged bool) {
	for key, value := range o.Data {
		o.Data[key] = change(key, value)
		isChanged = isChanged || !bytes.Equal(o.Data[key], value)
	}
	for key, value := range o.Text {
		o.Text[key] = string(change(key, []byte(value)))
		isChanged = isChanged || o.Text[key] != value
	}
	return isChanged
}

// WithClasses returns a values document in which MapClasses has been applied. One that needs no change keeps its comments.
func WithClasses(document []byte, mapping map[string]string) []byte {
	values, _ := valuesfile.Parse(document)
	if !MapClasses(values, mapping) {
		return document
	}
	mapped, err := yaml.Marshal(values)
	if err != nil {
		return document
	}
	return mapped
}

// minTelling is the length below which a text could be part of a generated password by chance.
const minTelling = 5

// TextsOnlyIn lists the texts that are values in one document and not in another.
func TextsOnlyIn(document, other []byte) []string {
	return sets.List(textsIn(document).Difference(textsIn(other)))
}

func textsIn(document []byte) sets.Set[string] {
	texts := sets.New[string]()
	var collect func(value any)
	collect = func(value any) {
		switch value := value.(type) {
		case string:
			if len(value) >= minTelling {
				texts.Insert(value)
			}
		case []any:
			for _, item := range value {
				collect(item)
			}
		case freeform.Object:
			for _, item := range value {
				collect(item)
			}
		}
	}
	values, _ := valuesfile.Parse(document)
	collect(values)
	return texts
}
