package freeform

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func object(t *testing.T, text string) Object {
	t.Helper()
	decoded, err := Decode(&runtime.RawExtension{Raw: []byte(text)})
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestMerges(t *testing.T) {
	const baseText = `{"a":{"b":1,"c":2},"keep":null,"list":[1],"x":1}`
	base, over := object(t, baseText), object(t, `{"a":{"b":null,"d":3},"list":[2],"x":{"y":null}}`)
	for name, c := range map[string]struct{ got, want any }{
		"Merge":      {Merge(base, over), object(t, `{"a":{"b":null,"c":2,"d":3},"keep":null,"list":[2],"x":{"y":null}}`)},
		"MergePatch": {MergePatch(base, over), object(t, `{"a":{"c":2,"d":3},"keep":null,"list":[2],"x":{}}`)},
		"Overlaps":   {Overlaps(base, over), [][]string{{"a", "b"}, {"list"}, {"x"}}},
		"the base":   {base, object(t, baseText)},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestValidate(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	for text, want := range map[string]string{
		`{}`:       "",
		nested(64): "",
		`{"a":"\"` + strings.Repeat("[", 100) + `"}`: "",
		nested(65):          "nested at most 64",
		`["hunter2"]`:       "must be an object",
		`{"hunter2":1e999}`: "64 bits",
		`{"a":"` + strings.Repeat("hunter2", 200) + `"}`: "1000 bytes",
	} {
		raw := &runtime.RawExtension{Raw: []byte(text)}
		Normalize(raw, nil)
		got := fmt.Sprint(Validate(raw, 1000, field.NewPath("f")))
		if want == "" && got != "[]" || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.40s: got %s, want %q", text, got, want)
		}
	}
}

func TestPathQuotesOddKeys(t *testing.T) {
	if got, want := Path(field.NewPath("v"), []string{"a", "b.c\x1b[0m"}).String(), `v.a["b.c\x1b[0m"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Normalizing keeps the meaning and settles at once, and the depth that is measured is that of the decoded object.
func FuzzNormalize(f *testing.F) {
	f.Add(`{ "b": [1, {"c": null}], "a": "\\\"[{<", "n": 9223372036854775807 }`)
	f.Add(`{"a":{},"a":[[]],"f":0.5}`)
	f.Fuzz(func(t *testing.T, text string) {
		raw := &runtime.RawExtension{Raw: []byte(text)}
		before, err := Decode(raw)
		if err != nil {
			return
		}
		Normalize(raw, nil)
		// A whole number in another notation, such as 1e3, becomes an integer.
		sameNumber := cmp.FilterValues(func(a, _ any) bool { _, is := a.(float64); return is }, cmp.Ignore())
		if diff := cmp.Diff(before, object(t, string(raw.Raw)), sameNumber); diff != "" {
			t.Errorf("(-sent +normal):\n%s", diff)
		}
		again := raw.DeepCopy()
		if Normalize(again, nil); string(again.Raw) != string(raw.Raw) {
			t.Errorf("%s became %s", raw.Raw, again.Raw)
		}
		if got, want := depth(raw.Raw), levels(before); got != want {
			t.Errorf("%s has depth %d, want %d", raw.Raw, got, want)
		}
	})
}

func levels(value any) int {
	parts, isList := value.([]any)
	if object, ok := value.(Object); ok {
		parts = slices.Collect(maps.Values(object))
	} else if !isList {
		return 0
	}
	deepest := 0
	for _, part := range parts {
		deepest = max(deepest, levels(part))
	}
	return 1 + deepest
}
