package freeform

import (
	"fmt"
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
