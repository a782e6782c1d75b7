package embeddedetcd

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

// etcd ends the process when a write to its disk fails, so writes must stop before the disk is full.
const (
	mebibyte = 1 << 20
	// logSegment is what etcd allocates at a time for its write-ahead log.
	logSegment = 64 * mebibyte
	// lastResort is for the writes that are under way, and for compaction.
	lastResort = 16 * mebibyte
	minFree    = logSegment + 2*lastResort
	// reserveSize lets the server start, and serve reads, on a volume that something else has filled.
	reserveSize = logSegment + lastResort
)

// CheckRoom says why the store can't take a write now, if it can't. The last tenth of the
// quota is closed to writes that need room: deleting an object takes writes, so a full store would stay full.
func (s *Server) CheckRoom(needsRoom bool) error {
	if free := freeBytes(s.dir); free < minFree {
		return fmt.Errorf("the volume of the API server's store has %d MiB free, and writes need %d; they resume once an administrator has enlarged it or freed space",
			free/mebibyte, minFree/mebibyte)
	}
	_, used, quota := s.sizes()
	if len(s.spaceAlarms()) > 0 {
		return fmt.Errorf("the API server's store has reached its quota of %d MiB; writes resume once it has been compacted, within about a minute. If they don't, raise --store-quota-bytes",
			quota/mebibyte)
	}
	if !needsRoom || !nearlyFull(used+lastResort, quota) {
		return nil
	}
	// The size leaves out the last tenth of a second, in which quick writes could cross the line.
	s.etcd.Server.Backend().ForceCommit()
	if _, used, _ = s.sizes(); nearlyFull(used, quota) {
		return fmt.Errorf("the API server's store holds %d MiB of its quota of %d, and takes no new objects or larger ones, but for Backups and Restores; "+
			"delete old Operations, or raise --store-quota-bytes",
			used/mebibyte, quota/mebibyte)
	}
	return nil
}

func nearlyFull(used, quota int64) bool {
	return used > quota/10*9
}

func (s *Server) spaceAlarms() []*pb.AlarmMember {
	return slices.DeleteFunc(s.etcd.Server.Alarms(), func(alarm *pb.AlarmMember) bool { return alarm.Alarm != pb.AlarmType_NOSPACE })
}

// freeBytes takes a file system that doesn't tell its size to be endless.
func freeBytes(dir string) int64 {
	var volume syscall.Statfs_t
	if syscall.Statfs(dir, &volume) != nil || volume.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(float64(volume.Bavail)*float64(volume.Bsize), 1<<62))
}

// sameVolume says yes in doubt.
func sameVolume(a, b string) bool {
	var first, second syscall.Stat_t
	return syscall.Stat(a, &first) != nil || syscall.Stat(b, &second) != nil || first.Dev == second.Dev
}

// keepReserve sets space aside while there is plenty, and gives it up when there is next to none.
func keepReserve(dir string) error {
	path, free := filepath.Join(dir, reserveFile), freeBytes(dir)
	info, err := os.Stat(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && free < reserveSize:
		return os.Remove(path)
	case free < minFree+reserveSize || err == nil && info.Size() == reserveSize:
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Preallocate(file, reserveSize, true), file.Close())
}
