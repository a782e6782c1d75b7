package embeddedetcd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

// The data folder's content. The store has a folder of its own, as a volume's root holds lost+found.
const (
	storeDir    = "etcd"
	lockFile    = "lock"
	createdFile = "created"
	// endpointFile tells a snapshot where the server listens.
	endpointFile = "endpoint"
	// reserveFile only takes up space.
	reserveFile = "reserve"
	// scratchDir holds a store that is being built, and readyDir one that is whole and about to be moved in.
	scratchDir = "scratch"
	readyDir   = "ready"
	// stagingDir is scratchDir for a restore beside a running server, which holds stagingLockFile.
	stagingDir      = "staging"
	stagingLockFile = "staging.lock"
	// snapshotsDir holds the scheduled snapshots, unless they are given another folder.
	snapshotsDir = "snapshots"
	// replacedPrefix begins the name of a store that a restore has set aside.
	replacedPrefix = "replaced-"
	// restoredFile lies in a restored store until a server has run AfterRestore.
	restoredFile = "restored"
)

var errInUse = errors.New("another server is using --data-dir")

// lock refuses a second server at once, where etcd's own lock would hang it.
func lock(dir string) (*fileutil.LockedFile, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating --data-dir: %w", err)
	}
	locked, err := fileutil.TryLockFile(filepath.Join(dir, lockFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("%w %s; several replicas need --etcd-servers", errInUse, dir)
	}
	return locked, err
}

func markCreated(dir string) error {
	return os.WriteFile(filepath.Join(dir, createdFile), nil, 0o600)
}

// syncDir makes the folder's renames and new files outlast a power cut.
func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
