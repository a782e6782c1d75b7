package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"k8s.io/apimachinery/pkg/util/wait"
)

// restoreRoom is what must be free beside a restored copy: for the running store's writes, and for the copy's log.
const restoreRoom = minFree + 2*logSegment

// Stage is Restore for a store that a server may be using. That server sees the restored store, and
// stops; the next moves it in. Until the snapshot is whole and unpacked, nothing has changed.
func Stage(dir string, in io.Reader) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("creating --data-dir: %w", err)
	}
	staging, err := lockStaging(dir)
	if errors.Is(err, fileutil.ErrLocked) {
		return errors.New("another restore is under way; wait for it to end")
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, staging.Close()) }()
	if unused, err := lock(dir); err == nil {
		// Without a server, nothing needs room to write, and the volume may be too full for one to start.
		_, err := restoreLocked(dir, in)
		return errors.Join(err, unused.Close())
	} else if !errors.Is(err, errInUse) {
		return err
	}
	if fileutil.Exist(filepath.Join(dir, readyDir)) {
		return errors.New("the server is about to restart on a restored store; wait for that")
	}
	return build(dir, stagingDir, &sparingReader{in: in, free: func() int64 { return freeBytes(dir) }}, restoredFile)
}

func lockStaging(dir string) (*fileutil.LockedFile, error) {
	return fileutil.TryLockFile(filepath.Join(dir, stagingLockFile), os.O_WRONLY|os.O_CREATE, 0o600)
}

// sparingReader fails before a snapshot, with the second copy that unpacking makes, takes the room that the running store needs.
type sparingReader struct {
	in   io.Reader
	free func() int64
	read int64
}

func (r *sparingReader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	if r.read += int64(n); r.free() < r.read+restoreRoom {
		return 0, fmt.Errorf("the store's volume lacks room for two copies of the snapshot and %d MiB; enlarge it", restoreRoom/mebibyte)
	}
	return n, err
}

// AwaitStaged returns true once Stage has prepared a restored store, or false when the context ends.
func (s *Server) AwaitStaged(ctx context.Context) bool {
	// Stage runs in the server's container, and ends with it. So it gets one more interval to report.
	wasStaged := false
	return wait.PollUntilContextCancel(ctx, time.Second, false, func(context.Context) (bool, error) {
		if wasStaged || !fileutil.Exist(filepath.Join(s.dir, readyDir)) {
			return wasStaged, nil
		}
		if staging, err := lockStaging(s.dir); err == nil {
			wasStaged = staging.Close() == nil
		}
		return false, nil
	}) == nil
}

// dropStaging frees the room that a killed Stage has left taken.
func dropStaging(dir string) error {
	if !fileutil.Exist(filepath.Join(dir, stagingDir)) {
		return nil
	}
	staging, err := lockStaging(dir)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(filepath.Join(dir, stagingDir)), staging.Close())
}
