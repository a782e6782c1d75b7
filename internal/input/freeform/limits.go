package freeform

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The limits on free-form fields.
const (
	MaxValuesBytes     = 512 << 10
	MaxParametersBytes = 256 << 10
	// MaxFleetParametersBytes is lower, since every instance gets a copy that no namespace's limit counts.
	MaxFleetParametersBytes = 32 << 10
	MaxSchemaBytes          = 64 << 10
	MaxFragmentBytes        = 64 << 10
	MaxDepth                = 64
)

// Validate checks that raw, if set, is an object within the limits. No error quotes its content.
func Validate(raw *runtime.RawExtension, maxBytes int, path *field.Path) field.ErrorList {
	switch {
	case raw == nil:
		return nil
	case len(raw.Raw) > maxBytes:
		return field.ErrorList{field.TooLong(path, nil, maxBytes)}
	case depth(raw.Raw) > MaxDepth:
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, fmt.Sprintf("must be nested at most %d deep", MaxDepth))}
	case !bytes.HasPrefix(raw.Raw, []byte("{")):
		return field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, "must be an object of keys and values")}
	}
	if _, err := Decode(raw); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be valid JSON whose numbers fit in 64 bits; quote larger ones")}
	}
	return nil
}

// depth measures JSON's nesting without decoding it.
func depth(data []byte) int {
	deepest, level, inString := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == '{' || c == '['):
			level++
			deepest = max(deepest, level)
		case !inString && (c == '}' || c == ']'):
			level--
		}
	}
	return deepest
}

var plainKey = regexp.MustCompile(`^[\w-]{1,64}$`)

// Child returns the path of a key that a user chose. An unusual key is cut short and
// quoted, so that it stays text in a message, a header or a terminal.
func Child(path *field.Path, key string) *field.Path {
	if plainKey.MatchString(key) {
		return path.Child(key)
	}
	if len(key) > 64 {
		key = key[:64] + "..."
	}
	return path.Key(strconv.QuoteToASCII(key))
}

// Path is Child for several keys.
func Path(path *field.Path, keys []string) *field.Path {
	for _, key := range keys {
		path = Child(path, key)
	}
	return path
}
