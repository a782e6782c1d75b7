// Package collector keeps large objects from costing twice their size in memory.
//
// By default Go lets garbage grow as large as all that is live, so that collections don't take too much time.
// But a large object is mostly plain bytes, on which a collection spends next to none.
package collector

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	interval = 100 * time.Millisecond
	// heapPerLargeByte allows for what comes with a large object: its old versions, etcd's copy, and the request under way.
	heapPerLargeByte = 2
	// minHeadroom keeps a small heap from being collected all the time.
	minHeadroom                = 16 << 20
	minGCPercent, maxGCPercent = 12, 100
)

// Pace lets garbage grow only as large as the part of the heap that is not due to large objects. Without any, that is
// Go's default. It returns when the context ends, or at once if the environment sets GOGC.
func Pace(ctx context.Context, largeBytes func() int64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := maxGCPercent
	wait.Until(func() {
		metrics.Read(samples)
		if percent := gcPercentFor(int64(samples[0].Value.Uint64()), largeBytes()); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}, interval, ctx.Done())
}

func gcPercentFor(live, large int64) int {
	headroom := max(live-heapPerLargeByte*large, minHeadroom)
	return int(min(max(100*headroom/max(live, 1), minGCPercent), maxGCPercent))
}
