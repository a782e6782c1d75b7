package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

const (
	lockFile  = "cluster.lock"
	envFile   = "env"
	stateFile = "state.json"
)

// Path returns a path in the state directory.
func (c *Cluster) Path(elements ...string) string {
	return filepath.Join(append([]string{c.Dir}, elements...)...)
}

// KubeconfigPath returns the administrator's kubeconfig.
func (c *Cluster) KubeconfigPath() string { return c.Path("kubeconfig") }

func resolveDir(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("the run directory must not be empty: name one, such as .run")
	}
	dir, err := filepath.Abs(dir)
	if strings.ContainsRune(dir, os.PathListSeparator) {
		return "", fmt.Errorf("the run directory %s has a colon, which PATH and KUBECONFIG can't hold: choose another RUN_DIR", dir)
	}
	return dir, err
}

// claimDir takes the directory for this process alone.
func (c *Cluster) claimDir() error {
	subdirs := []string{"bin", "config", "data", "logs", "pki"}
	if !fileutil.Exist(c.Path(lockFile)) {
		for _, name := range append(subdirs, envFile, stateFile, "kubeconfig", "node") {
			if _, err := os.Lstat(c.Path(name)); err == nil {
				return fmt.Errorf("%s is not a cluster's, and would be overwritten: choose another RUN_DIR", c.Path(name))
			}
		}
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	lock, err := fileutil.TryLockFile(c.Path(lockFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return fmt.Errorf("a cluster is already running in %s: stop it, or choose another RUN_DIR", c.Dir)
	}
	if err != nil {
		return err
	}
	c.closeOnStop(lock)
	for _, name := range subdirs {
		if err := os.MkdirAll(c.Path(name), 0o700); err != nil {
			return err
		}
	}
	// One left by a killed run would claim that this one is ready.
	return removeIfPresent(c.Path(envFile))
}

// isLive reports whether some process has a ready cluster in the directory.
func (c *Cluster) isLive() bool {
	if !fileutil.Exist(c.Path(envFile)) {
		return false
	}
	lock, err := fileutil.TryLockFile(c.Path(lockFile), os.O_WRONLY, 0)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, fileutil.ErrLocked)
}

func writeAtomically(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
