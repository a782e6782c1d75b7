package oneline

import "testing"

func TestOf(t *testing.T) {
	for text, want := range map[string]string{
		"":                "",
		" a\r\n\tb  c\n":  "a b c",
		"a\x1b[2J\u202eb": "a [2J b",
		"0123456789":      "0123456789",
		"0123456789a":     "0123456...",
		"éééééé":          "ééé...",
	} {
		if got := Of(text, 10); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
