package yamlsize

import (
	"errors"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

func TestCheck(t *testing.T) {
	wide := badinput.WideAliases()
	third := "--- {a: &a " + strings.Repeat("x", Max/30) + ", b: [" + strings.Repeat("*a,", 10) + "]}\n"
	for name, c := range map[string]struct {
		content string
		want    error
	}{
		"a merge key":           {"a: &a {b: 1}\nc: {<<: *a}", nil},
		"large without aliases": {"a: " + strings.Repeat("x", Max), nil},
		"JSON":                  {`{"a":"&a *a ` + strings.Repeat("x", Max) + `"}`, nil},
		"wide":                  {wide, ErrTooLarge},
		"nested":                {badinput.NestedAliases(), ErrTooLarge},
		"a cycle":               {"a: &a [*a]", ErrTooLarge},
		"UTF-16LE":              {"\xff\xfe" + strings.Join(strings.Split(wide, ""), "\x00") + "\x00", ErrTooLarge},
		"UTF-16BE":              {"\xfe\xff\x00" + strings.Join(strings.Split(wide, ""), "\x00"), ErrTooLarge},
		"two documents":         {third + third, nil},
		"three documents":       {third + third + third, ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			content := []byte(c.content)
			badinput.Within(t, 8, func() {
				if err := Check(content, Max); !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}

func TestWhatIsNotBulkyIsCheapToParse(t *testing.T) {
	for _, shape := range [][3]string{{"[", "0,", "]"}, {"{", "a,", "}"}, {"", "-\n", ""}, {"", "?\n", ""}, {"", "a:\n", ""}, {"", "[", ""}, {"", "{", ""}} {
		document := func(count int) []byte { return []byte(shape[0] + strings.Repeat(shape[1], count) + shape[2]) }
		if Bulky(document(manyMarks-1)) || !Bulky(document(manyMarks+1)) {
			t.Errorf("%q is misjudged", shape)
		}
		badinput.Within(t, 8, func() { _, _ = yaml.YAMLToJSON(document(manyMarks - 1)) })
	}
}

// What passes is small for the converter too, which has a parser of its own.
func FuzzCheck(f *testing.F) {
	f.Add("a: &a {b: 1}\nc: {<<: *a}")
	f.Add("- &long " + strings.Repeat("x", 200) + strings.Repeat("\n- *long", 200))
	f.Add("a: &a [x, x]\nb: &b [*a, *a]\n---\nc: *b")
	f.Fuzz(func(t *testing.T, content string) {
		const limit, longestEscape = 256, len(`\u0000`)
		if Check([]byte(content), limit) != nil {
			return
		}
		if converted, _ := yaml.YAMLToJSON([]byte(content)); len(converted) > longestEscape*(limit+len(content)) {
			t.Errorf("%d bytes became %d", len(content), len(converted))
		}
	})
}
