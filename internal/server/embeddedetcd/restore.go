package embeddedetcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"k8s.io/klog/v2"
)

// fallbackBump stands in for the clock where that is behind the snapshot.
const fallbackBump = 1_000_000_000

// Restore makes a snapshot the store in dir, which no server may be using.
// It returns the folder that the former store was moved to, if there was one.
func Restore(dir string, in io.Reader) (replaced string, err error) {
	locked, err := lock(dir)
	if errors.Is(err, errInUse) {
		return "", fmt.Errorf("a server is using --data-dir %s; stop it first", dir)
	} else if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, locked.Close()) }()
	return restoreLocked(dir, in)
}

func restoreLocked(dir string, in io.Reader) (replaced string, err error) {
	if err := finishRestore(dir); err != nil {
		return "", err
	}
	if err := build(dir, scratchDir, in, restoredFile); err != nil {
		return "", err
	}
	return moveIn(dir)
}

// create makes an empty store whose revisions follow those of any store that was lost. Were they
// to begin at 1, the watches of clients that nobody can restart would wait silently for the old ones.
func create(ctx context.Context, dir string) error {
	scratch := filepath.Join(dir, scratchDir)
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return err
	}
	var empty bytes.Buffer
	seed := &Server{}
	err := seed.open(ctx, scratch, DefaultQuota)
	if err == nil {
		err = stream(ctx, seed.Endpoint, &empty)
	}
	if err := errors.Join(err, seed.Close()); err != nil {
		return err
	}
	if err := build(dir, scratchDir, &empty); err != nil {
		return err
	}
	_, err = moveIn(dir)
	return err
}

// build turns a snapshot into readyDir, with an empty file for each mark. A failure leaves nothing.
func build(dir, scratchName string, in io.Reader, marks ...string) (err error) {
	scratch := filepath.Join(dir, scratchName)
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	file, err := os.Create(filepath.Join(scratch, "snapshot"))
	if err != nil {
		return err
	}
	if err := errors.Join(copyChecked(file, in), file.Close()); err != nil {
		return err
	}
	manager := snapshot.NewV3(zap.NewNop())
	status, err := manager.Status(file.Name())
	if err != nil {
		return fmt.Errorf("the snapshot is damaged: %w", err)
	}
	// No store takes a write each microsecond, so the time is above every revision that a client has
	// seen, even after a second restore of the same snapshot. Compacting there makes watchers relist.
	bump := time.Now().UnixMicro() - status.Revision
	if bump <= 0 {
		bump = fallbackBump
	}
	built, defaults := filepath.Join(scratch, storeDir), embed.NewConfig()
	err = manager.Restore(snapshot.RestoreConfig{
		SnapshotPath: file.Name(), OutputDataDir: built, Name: defaults.Name, PeerURLs: []string{embed.DefaultInitialAdvertisePeerURLs},
		InitialCluster: defaults.InitialCluster, InitialClusterToken: defaults.InitialClusterToken,
		RevisionBump: uint64(bump), MarkCompacted: true,
	})
	if err != nil {
		return fmt.Errorf("unpacking the snapshot: %w", err)
	}
	for _, mark := range marks {
		if err := os.WriteFile(filepath.Join(built, mark), nil, 0o600); err != nil {
			return err
		}
	}
	if err := syncDir(built); err != nil {
		return err
	}
	return os.Rename(built, filepath.Join(dir, readyDir))
}

// moveIn sets the store aside, and puts readyDir in its place.
func moveIn(dir string) (replaced string, err error) {
	store := filepath.Join(dir, storeDir)
	if fileutil.Exist(store) {
		// The result is a data folder of its own, so a snapshot can be saved from it.
		if replaced, err = os.MkdirTemp(dir, replacedPrefix+time.Now().UTC().Format("20060102T150405Z-")); err != nil {
			return "", err
		}
		if err := errors.Join(markCreated(replaced), os.Rename(store, filepath.Join(replaced, storeDir)), syncDir(replaced)); err != nil {
			return "", err
		}
	}
	if err := os.Rename(filepath.Join(dir, readyDir), store); err != nil {
		return replaced, err
	}
	return replaced, errors.Join(markCreated(dir), syncDir(dir))
}

// finishRestore completes a restore that was staged, or killed between its renames.
func finishRestore(dir string) error {
	if !fileutil.Exist(filepath.Join(dir, readyDir)) {
		return nil
	}
	replaced, err := moveIn(dir)
	if err == nil {
		klog.InfoS("Moved a restored store in", "formerStore", replaced)
	}
	return err
}

// AfterRestore calls repair at each start of a restored store, until it has succeeded once.
func (s *Server) AfterRestore(repair func() error) error {
	store := filepath.Join(s.dir, storeDir)
	if !fileutil.Exist(filepath.Join(store, restoredFile)) {
		return nil
	}
	if err := repair(); err != nil {
		return err
	}
	return errors.Join(os.Remove(filepath.Join(store, restoredFile)), syncDir(store))
}
