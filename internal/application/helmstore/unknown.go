package helmstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuekeys"
)

// The most that is kept of a chart's values, or of those that it was given, while their keys are compared.
const (
	maxKeys     = 20_000
	maxKeyDepth = 32
	maxItems    = 5000
)

var errTooManyKeys = errors.New("it has too many keys to compare")

// UnknownValues returns the keys of a revision's values that look mistyped. A revision that can't be read,
// or is past a limit, has none. A key can come from a Secret.
func UnknownValues(secret *corev1.Secret) []valuekeys.Unknown {
	payload, err := Payload(secret)
	var stored struct {
		Given keyTree `json:"config"`
		Chart struct {
			Defaults  keyTree       `json:"values"`
			Templates templateReads `json:"templates"`
			Metadata  struct {
				Dependencies dependencies `json:"dependencies"`
			} `json:"metadata"`
		} `json:"chart"`
	}
	if err != nil || json.Unmarshal(payload, &stored) != nil {
		return nil
	}
	chart := valuekeys.Chart{Defaults: stored.Chart.Defaults, Reads: stored.Chart.Templates.Reads, Subcharts: map[string]*valuekeys.Chart{}}
	for _, subchart := range stored.Chart.Metadata.Dependencies {
		// Helm doesn't store a subchart.
		chart.Subcharts[cmp.Or(subchart.Alias, subchart.Name)] = nil
		for path := range strings.SplitSeq(subchart.Condition, ",") {
			chart.Reads.AddPath(strings.TrimSpace(path))
		}
	}
	return valuekeys.UnknownValues(chart, stored.Given)
}

// keyTree is the keys of nested objects. Every other value is nil.
type keyTree map[string]any

func (t *keyTree) UnmarshalJSON(data []byte) error {
	decoder, room := json.NewDecoder(bytes.NewReader(data)), maxKeys
	decoder.UseNumber()
	tree, err := readKeys(decoder, 0, &room)
	*t, _ = tree.(map[string]any)
	return err
}

// readKeys reads one value, and returns nil unless that is an object.
func readKeys(decoder *json.Decoder, depth int, room *int) (any, error) {
	first, err := decoder.Token()
	if _, isNested := first.(json.Delim); !isNested {
		return nil, err
	}
	isObject, object := first == json.Delim('{'), map[string]any{}
	for decoder.More() {
		var key json.Token
		if isObject {
			if key, err = decoder.Token(); err != nil {
				return nil, err
			}
		}
		if *room--; *room < 0 || depth > maxKeyDepth {
			return nil, errTooManyKeys
		}
		value, err := readKeys(decoder, depth+1, room)
		if err != nil {
			return nil, err
		}
		if name, isKey := key.(string); isKey {
			object[name] = value
		}
	}
	if _, err = decoder.Token(); !isObject {
		return nil, err
	}
	return object, err
}

// templateReads takes in a chart's templates one at a time.
type templateReads struct {
	valuekeys.Reads
}

func (r *templateReads) UnmarshalJSON(data []byte) error {
	type template struct {
		Data []byte `json:"data"`
	}
	return eachItem(data, func(t template) { r.AddTemplate(t.Data) })
}

type dependency struct {
	Name      string `json:"name"`
	Alias     string `json:"alias"`
	Condition string `json:"condition"`
}

type dependencies []dependency

func (d *dependencies) UnmarshalJSON(data []byte) error {
	return eachItem(data, func(item dependency) { *d = append(*d, item) })
}

// eachItem visits the items of a JSON list, which may be null.
func eachItem[T any](data []byte, visit func(T)) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || first != nil && first != json.Delim('[') {
		return ErrMalformed
	}
	for count := 0; decoder.More(); count++ {
		var item T
		if count == maxItems || decoder.Decode(&item) != nil {
			return ErrMalformed
		}
		visit(item)
	}
	return nil
}
