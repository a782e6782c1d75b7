package engines

import "testing"

func TestMessageParts(t *testing.T) {
	names := []string{"a", "b", "c"}
	for _, c := range []struct{ got, want string }{
		{Count(0, "volume"), "0 volumes"},
		{Count(1, "volume"), "1 volume"},
		{Count(int64(2), "volume"), "2 volumes"},
		{Abridge(names, 3), "a, b, c"},
		{Abridge(names, 2), "a, b and 1 more"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
