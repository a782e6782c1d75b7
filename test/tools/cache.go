// Package tools finds, fetches and builds the programs that a local cluster runs.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

// CacheVariable names the environment variable that moves the cache.
const CacheVariable = "VWORKSPACE_CACHE_DIR"

// Cache keeps third-party programs by version. Several processes may share its directory.
type Cache struct {
	// Root is the top of the source tree.
	Root string

	dir      string
	progress io.Writer
}

// Open returns the user's cache, for the source tree around the working
// directory. Slow steps are announced on progress.
func Open(progress io.Writer) (*Cache, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	dir := os.Getenv(CacheVariable)
	if dir == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w: set %s", err, CacheVariable)
		}
		dir = filepath.Join(userCache, "vworkspace")
	}
	if !filepath.IsAbs(dir) {
		// Each test package runs in a working directory of its own.
		dir = filepath.Join(root, dir)
	}
	return &Cache{Root: root, dir: dir, progress: progress}, nil
}

// Root returns the top of the source tree around the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for !fileutil.Exist(filepath.Join(dir, "hack", "tools")) {
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is outside the vworkspace-apiserver source tree")
		}
		dir = parent
	}
	return dir, nil
}

// Entry returns the cache's directory for key. If no process has completed it
// yet, fill is called first, with that directory empty.
func (c *Cache) Entry(ctx context.Context, key string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(c.dir, key)
	marker := filepath.Join(dir, ".complete")
	if fileutil.Exist(marker) {
		return dir, nil
	}
	lock, err := c.lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if fileutil.Exist(marker) {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

func (c *Cache) lock(ctx context.Context, path string) (io.Closer, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	for attempt := 0; ; attempt++ {
		lock, err := fileutil.TryLockFile(path, os.O_CREATE|os.O_WRONLY, 0o644)
		if !errors.Is(err, fileutil.ErrLocked) {
			return lock, err
		}
		if attempt == 0 {
			c.say("Waiting for another process that holds %s", path)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func (c *Cache) say(format string, args ...any) {
	_, _ = fmt.Fprintf(c.progress, format+"\n", args...)
}

// slowly runs work, and shows every so often that it is still going.
func (c *Cache) slowly(what string, work func() error) error {
	start := time.Now()
	result := make(chan error)
	go func() { result <- work() }()
	ticker := time.NewTicker(15 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case err := <-result:
			if err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
			return nil
		case <-ticker.C:
			c.say("  still %s (%s)", what, time.Since(start).Round(time.Second))
		}
	}
}
