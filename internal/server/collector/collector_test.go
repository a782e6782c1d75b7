package collector

import "testing"

func TestOnlyLargeObjectsGetLessHeadroom(t *testing.T) {
	for _, c := range []struct {
		liveMiB, largeMiB int64
		want              int
	}{{0, 0, 100}, {30, 0, 100}, {400, 0, 100}, {400, 50, 75}, {64, 30, 25}, {1000, 600, 12}} {
		if got := gcPercentFor(c.liveMiB<<20, c.largeMiB<<20); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
