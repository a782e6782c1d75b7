package oneline

import "testing"

func TestOf(t *testing.T) {
	for _, c := range [][2]string{
		{"", ""},
		{" a\r\n\tb  c\n", "a b c"},
		{"a\x1b[2J\u202eb", "a [2J b"},
		{"0123456789", "0123456789"},
		{"0123456789a", "0123456..."},
		{"éééééé", "ééé..."},
	} {
		text, want := c[0], c[1]
		if got := Of(text, 10); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
