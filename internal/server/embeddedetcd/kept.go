package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	// keptName is the layout of a kept snapshot's name, which holds its time in UTC.
	keptName = "20060102T150405Z.snapshot"
	// keepingInterval is how often the kept snapshots are looked after, and snapshotRetry the pause after a failure.
	keepingInterval = 5 * time.Second
	snapshotRetry   = time.Minute
)

// Schedule says how the server snapshots its own store.
type Schedule struct {
	// Dir is where the snapshots are kept.
	Dir string
	// Interval is zero if none are taken.
	Interval time.Duration
	Keep     int
}

// Kept is a snapshot that the server has taken.
type Kept struct {
	Name      string
	TakenAt   time.Time
	SizeBytes int64
}

// KeptDir returns where the snapshots of the store in dataDir are kept: in the given folder, or else beside the store.
func KeptDir(dataDir, given string) string {
	if given != "" {
		return given
	}
	return filepath.Join(dataDir, snapshotsDir)
}

// ListKept returns the snapshots in a folder, the oldest first. Other files are none of its business.
func ListKept(dir string) ([]Kept, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var kept []Kept
	for _, entry := range entries {
		takenAt, nameErr := time.Parse(keptName, entry.Name())
		if info, infoErr := entry.Info(); nameErr == nil && infoErr == nil && info.Mode().IsRegular() {
			kept = append(kept, Kept{entry.Name(), takenAt, info.Size()})
		}
	}
	return kept, err
}

// OpenKept opens one of the snapshots that ListKept names.
func OpenKept(dir, name string) (*os.File, error) {
	kept, err := ListKept(dir)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(kept, func(k Kept) bool { return k.Name == name }) {
		return nil, fmt.Errorf("no snapshot %q is kept in %s; list the snapshots for their names", name, dir)
	}
	return os.Open(filepath.Join(dir, name))
}

// CopyKept writes out a kept snapshot, and fails if it is damaged.
func CopyKept(dir, name string, out io.Writer) error {
	file, err := OpenKept(dir, name)
	if err != nil {
		return err
	}
	return errors.Join(copyChecked(out, file), file.Close())
}

// keeper takes and prunes the snapshots of a running store.
type keeper struct {
	Schedule
	server *Server
	clock  clock.PassiveClock
	// free returns the bytes that are left in Dir.
	free    func() int64
	retryAt time.Time
}

// KeepSnapshots takes snapshots until the server is closed. No failure stops the server: the age of the newest is a metric.
func (s *Server) KeepSnapshots(ctx context.Context, schedule Schedule) {
	if schedule.Interval == 0 {
		return
	}
	k := &keeper{Schedule: schedule, server: s, clock: clock.RealClock{}, free: func() int64 { return freeBytes(schedule.Dir) }}
	s.keeping.Store(&keeping{interval: schedule.Interval})
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	s.stopSnapshots = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if k.clock.Now().Before(k.retryAt) {
				return
			}
			if err := k.look(ctx); err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "The store could not be snapshotted")
				k.retryAt = k.clock.Now().Add(snapshotRetry)
			}
		}, min(keepingInterval, schedule.Interval))
	}()
}

// keeping is what the metrics say of the snapshots. They don't read the folder, whose volume may hang.
type keeping struct {
	interval time.Duration
	// newest is a Unix time, or zero.
	newest int64
	count  int
}

// look takes a snapshot if one is due.
func (k *keeper) look(ctx context.Context) error {
	if err := os.MkdirAll(k.Dir, 0o700); err != nil {
		return err
	}
	kept, err := k.prune(0)
	now := k.clock.Now()
	// One from the future, which a wrong clock has named, must not hold up the rest.
	isFresh := func(snapshot Kept) bool {
		return !snapshot.TakenAt.After(now) && now.Sub(snapshot.TakenAt) < k.Interval
	}
	if err != nil || slices.ContainsFunc(kept, isFresh) {
		return err
	}
	// What a killed server left half written.
	partial, _ := filepath.Glob(filepath.Join(k.Dir, partialPrefix+"*"))
	for _, path := range partial {
		_ = os.Remove(path)
	}
	size, _, _ := k.server.sizes()
	if _, err := k.prune(size); err != nil {
		return err
	}
	if free, needed := k.free(), size+k.headroom(); free < needed {
		return fmt.Errorf("%s has %d MiB free, and a snapshot is taken only with %d; enlarge the volume", k.Dir, free/mebibyte, needed/mebibyte)
	}
	path := filepath.Join(k.Dir, now.UTC().Format(keptName))
	if err := WriteFile(path, func(out io.Writer) error { return stream(ctx, k.server.Endpoint, out) }); err != nil {
		return err
	}
	klog.InfoS("Took a snapshot of the store", "path", path)
	_, err = k.prune(0)
	return err
}

// headroom is what snapshots leave to the store: for its writes, its reserve, and the two copies that a restore makes.
func (k *keeper) headroom() int64 {
	if !sameVolume(k.Dir, k.server.dir) {
		return 0
	}
	size, _, _ := k.server.sizes()
	return restoreRoom + reserveSize + 2*size
}

// prune deletes the oldest snapshots while there are too many, or too little room for the store and so many more bytes. One always stays.
func (k *keeper) prune(more int64) ([]Kept, error) {
	kept, err := ListKept(k.Dir)
	if err != nil {
		return nil, err
	}
	now := k.clock.Now()
	future := slices.IndexFunc(kept, func(snapshot Kept) bool { return snapshot.TakenAt.After(now) })
	if future >= 0 {
		kept = slices.Concat(kept[future:], kept[:future])
	}
	for len(kept) > 1 && (len(kept) > k.Keep || k.free() < more+k.headroom()) {
		if len(kept) <= k.Keep {
			klog.InfoS("Deleting a snapshot early, as its volume is short of room", "name", kept[0].Name)
		}
		if err := os.Remove(filepath.Join(k.Dir, kept[0].Name)); err != nil {
			return nil, err
		}
		kept = kept[1:]
	}
	state := &keeping{interval: k.Interval, count: len(kept)}
	if len(kept) > 0 && future != 0 {
		state.newest = kept[len(kept)-1].TakenAt.Unix()
	}
	k.server.keeping.Store(state)
	return kept, nil
}
