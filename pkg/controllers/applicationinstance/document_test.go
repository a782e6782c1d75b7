package applicationinstance

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseDocument(t *testing.T) {
	laughs := "a0: &a0 [x]\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	// The parser's own guard counts nodes, and lets this one through.
	wide := "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, 0, ", 100) + "]"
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
		{"many aliases", laughs, "aliases"},
		{"large aliases", wide, "aliases"},
		{"cycle", "a: &a [*a]", "aliases"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, problem := parseDocument([]byte(tc.document))
			if (problem == "") != (tc.problem == "") || !strings.Contains(problem, tc.problem) || strings.Contains(problem, "hunter2") {
				t.Errorf("problem %q, want %q", problem, tc.problem)
			}
		})
	}
}
