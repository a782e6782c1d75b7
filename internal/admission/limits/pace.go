package limits

import (
	"math"
	"time"
)

// The watch cache and etcd hold the versions that an object has had in the last minutes. So a namespace that stays
// within storedBytes could still fill the server, by writing its large objects again and again. Here the
// old versions count too: they may take the room that the namespace doesn't use, and an allowance beyond it.
const (
	// allowanceShare is the part of storedBytes that makes the allowance.
	allowanceShare = 16
	minAllowance   = 4 << 20
	// agingTime is how long it takes for one allowance of old versions to stop counting.
	agingTime = time.Minute
)

// oldVersions counts the bytes that rewrites and deletions have lately left behind.
type oldVersions struct {
	bytes int64
	// allowance follows from the limit that the last request was held to.
	allowance int64
	agedAt    time.Time
}

func (v *oldVersions) add(bytes int64) {
	v.bytes += bytes
}

func (v *oldVersions) bytesPerSecond() float64 {
	return float64(max(v.allowance, minAllowance)) / agingTime.Seconds()
}

func (v *oldVersions) age(now time.Time) {
	v.bytes = int64(max(float64(v.bytes)-now.Sub(v.agedAt).Seconds()*v.bytesPerSecond(), 0))
	v.agedAt = now
}

// secondsToWait says how long a write of a large object must wait, in a namespace that uses so much of its limit.
func (a *account) secondsToWait(used, limit int64) int {
	versions := &a.oldVersions
	versions.allowance = max(limit/allowanceShare, minAllowance)
	held := min(used, limit) + versions.bytes
	for _, r := range a.reservations {
		held += r.replaced
	}
	excess := max(held-limit-versions.allowance, 0)
	return int(math.Ceil(float64(excess) / versions.bytesPerSecond()))
}
