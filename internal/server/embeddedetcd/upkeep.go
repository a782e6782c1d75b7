package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"k8s.io/klog/v2"
)

const (
	upkeepInterval = 5 * time.Second
	// Work stalls requests, so a rest this many times as long follows: a store that stays full still serves reads.
	restFactor = 20
	maxRest    = time.Minute
)

// startUpkeep looks at the store once before it returns, so that a restart mends a full one before it serves.
func (s *Server) startUpkeep(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	look := func() time.Duration {
		began := time.Now()
		if err := s.upkeep(ctx); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "The embedded store could not be tidied")
			return maxRest
		}
		return min(max(restFactor*time.Since(began), upkeepInterval), maxRest)
	}
	done := make(chan struct{})
	s.stopUpkeep = func() {
		cancel()
		<-done
	}
	go func(pause time.Duration) {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
				pause = look()
			}
		}
	}(look())
}

// upkeep gives back the space that compaction has freed, and reopens a store that has run out.
// The API server compacts as a rule, but records that with a write, which a full store refuses.
func (s *Server) upkeep(ctx context.Context) error {
	etcd := s.etcd.Server
	if err := errors.Join(dropStaging(s.dir), keepReserve(s.dir)); err != nil {
		return fmt.Errorf("keeping the reserve: %w", err)
	}
	full := s.spaceAlarms()
	if _, used, quota := s.sizes(); len(full) > 0 || nearlyFull(used, quota) {
		_, err := etcd.Compact(ctx, &pb.CompactionRequest{Revision: etcd.KV().Rev(), Physical: true})
		if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
			return fmt.Errorf("compacting: %w", err)
		}
	}
	size, used, quota := s.sizes()
	if len(full) == 0 && !worthDefragmenting(size, used, quota) {
		return nil
	}
	if free := freeBytes(s.dir); free < used+lastResort {
		return fmt.Errorf("defragmenting needs %d free bytes on the volume, which has %d", used+lastResort, free)
	}
	if err := etcd.Defragment(); err != nil {
		return fmt.Errorf("defragmenting: %w", err)
	}
	after, _, _ := s.sizes()
	klog.InfoS("Defragmented the embedded store", "bytesBefore", size, "bytesAfter", after, "wasFull", len(full) > 0)
	// However little room there is now, deleting objects needs writes.
	for _, alarm := range full {
		if _, err := etcd.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return fmt.Errorf("disarming the alarm: %w", err)
		}
	}
	return nil
}

// worthDefragmenting asks for a gain that is worth the stall. Near the quota a smaller share will do.
func worthDefragmenting(size, used, quota int64) bool {
	free := size - used
	return free > quota/32 && (free > size/2 || size > quota/4*3)
}

func (s *Server) sizes() (size, used, quota int64) {
	backend := s.etcd.Server.Backend()
	return backend.Size(), backend.SizeInUse(), s.etcd.Server.Cfg.QuotaBackendBytes
}
