package command

import "testing"

func TestOnlyPlainBytesGetLessHeadroom(t *testing.T) {
	for _, c := range []struct {
		liveMiB, scannableMiB uint64
		want                  int
	}{{0, 0, 100}, {30, 5, 100}, {200, 120, 100}, {200, 40, 40}, {1000, 20, 25}} {
		if got := gcPercentFor(c.liveMiB<<20, c.scannableMiB<<20); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
