package valuesfile

import (
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

func TestParseDocument(t *testing.T) {
	for _, tc := range []struct{ name, document, problem string }{
		{"mapping", "key: hunter2", ""},
		{"Windows", "\ufeff---\r\nkey: hunter2\r\n", ""},
		{"UTF-16", "\xff\xfek\x00:\x00 \x001\x00", ""},
		{"anchors", "a: &a {b: 1}\nc: {<<: *a}", ""},
		{"only comments", "# none\n", ""},
		{"trailing separator", "key: 1\n---\n", ""},
		{"two documents", "a: 1\n---\nb: hunter2", "several"},
		{"scalar", "hunter2", "not a YAML mapping"},
		{"list", "- hunter2", "not a YAML mapping"},
		{"syntax", "a: 1\nb: hunter2: x", "not valid YAML (line 2)"},
		{"no values", "{}", ""},
		{"empty", "", "is empty"},
		{"blank", "\ufeff\r\n", "is empty"},
		{"blank UTF-16", "\xff\xfe\r\x00\n\x00", "is empty"},
		{"Windows-1252", "key: hunter2\xe9", "save it as UTF-8"},
		{"syntax in UTF-16", "\xff\xfe[\x00", "not valid YAML"},
		{"code fence", "```yaml\nkey: hunter2\n```", "code fence"},
		{"tab", "a:\n\tb: hunter2", "(line 2); indent with spaces"},
		{"no-break space", "a:\u00a0hunter2\nb: 1", "no-break spaces"},
		{"unknown alias", "a: *hunter2", "not valid YAML"},
		{"key that JSON can't hold", "? [hunter2]\n: 1", "not valid YAML"},
		{"many aliases", badinput.NestedAliases(), "aliases"},
		{"large aliases", badinput.WideAliases(), "aliases"},
		{"cycle", "a: &a [*a]", "aliases"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var problem string
			badinput.Within(t, 8, func() { _, problem = Parse([]byte(tc.document)) })
			if (problem == "") != (tc.problem == "") || !strings.Contains(problem, tc.problem) || strings.Contains(problem, "hunter2") {
				t.Errorf("problem %q, want %q", problem, tc.problem)
			}
		})
	}
}

// A document is read as Flux reads it and is within the limits, or else its problem quotes nothing of it.
func FuzzParseDocument(f *testing.F) {
	for _, seed := range []string{"\ufeff---\r\nhunter2: [1, ~]\r\n", "a: &hunter2 {b: 1}\nc: {<<: *hunter2}\n---\n", "a: *hunter2", "a: !hunter2 b\n\tc", "? [hunter2]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		values, problem := Parse(content)
		if strings.Contains(problem, "hunter2") {
			t.Errorf("the problem quotes the document: %s", problem)
		}
		if problem != "" {
			return
		}
		var want freeform.Object
		if err := yaml.Unmarshal(content, &want); err != nil || !reflect.DeepEqual(values, want) {
			t.Fatalf("read %v, but Flux reads %v, %v", values, want, err)
		}
		if raw, err := freeform.Encode(values); err != nil || values != nil && len(freeform.Validate(raw, 6*yamlsize.Max, nil)) > 0 {
			t.Errorf("%v passed, but is past a limit or can't be encoded: %v", values, err)
		}
	})
}
