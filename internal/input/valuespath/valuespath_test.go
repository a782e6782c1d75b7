package valuespath

import (
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for path, want := range map[string]string{
		`password`:                     `["password"]`,
		`auth.päss-word`:               `["auth" "päss-word"]`,
		`labels.example\.com/a,b={c}`:  `["labels" "example.com/a,b={c}"]`,
		`a\\.b\[0\]`:                   `["a\\" "b[0]"]`,
		``:                             "one dot between",
		`.a`:                           "one dot between",
		`a..b`:                         "one dot between",
		`a.`:                           "one dot between",
		`env[0].value`:                 "into a list",
		`a\`:                           "backslash only",
		`a\b`:                          "backslash only",
		`a. b`:                         "no spaces",
		"a\x1b[31m":                    "control characters",
		"a\xff":                        "control characters",
		strings.Repeat("a", 251):       "250 bytes",
		strings.Repeat("a.", 32) + "a": "32 keys",
	} {
		keys, err := Parse(path)
		if got := fmt.Sprintf("%q %v", keys, err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", path, got, want)
		}
	}
}
