package velero

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

// A valid TTL is within the bounds, and a number of days means that many, however large it is.
func FuzzParseTTL(f *testing.F) {
	for _, seed := range []string{"720h", "30d", "0d", "3651d", "213504d", "-1d", "1h1d", "1.5d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ttl, valid := parseTTL(text)
		if !valid {
			return
		}
		if ttl < time.Minute || ttl > maxTTL {
			t.Errorf("%q passed as %s", text, ttl)
		}
		if number, inDays := strings.CutSuffix(text, "d"); inDays && strings.TrimLeft(number, "0") != strconv.Itoa(int(ttl/day)) {
			t.Errorf("%q was read as %s", text, ttl)
		}
	})
}
