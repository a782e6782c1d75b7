package command

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// collectorInterval is short because the runtime's count of scannable bytes is exact only just after a collection.
	collectorInterval = 100 * time.Millisecond
	// minHeadroom keeps a small heap from being collected more often than by default.
	minHeadroom = 32 << 20
	// headroomPerScannedByte leaves Go's default to a heap of which half or more must be scanned.
	headroomPerScannedByte     = 2
	minGCPercent, maxGCPercent = 25, 100
)

// PaceCollector keeps large values from doubling their cost in memory. By default Go lets garbage grow as large as all that
// is live, although a collection spends next to no time on plain bytes. Here garbage grows only with the part that holds
// pointers. It returns when the context ends, or at once if the environment sets GOGC.
func PaceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	var seenCycles uint64
	current := maxGCPercent
	wait.Until(func() {
		metrics.Read(samples)
		cycles, live, scannable := samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64()
		if percent := gcPercentFor(live, scannable); cycles != seenCycles && percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
		seenCycles = cycles
	}, collectorInterval, ctx.Done())
}

func gcPercentFor(live, scannable uint64) int {
	headroom := max(headroomPerScannedByte*scannable, minHeadroom)
	return int(min(max(100*headroom/max(live, 1), minGCPercent), maxGCPercent))
}
