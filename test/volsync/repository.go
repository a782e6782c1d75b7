package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// nameLayout names a snapshot's directory, and sorts by time.
const nameLayout = "20060102T150405.000000000"

// repository stands for a restic repository: a password and a directory for each snapshot.
type repository struct {
	dir      string
	password string
}

// newRepository maps any address to a directory. Equal addresses share it, across namespaces too.
func newRepository(root, address, password string) repository {
	return repository{dir: filepath.Join(root, fmt.Sprintf("%x", sha256.Sum256([]byte(address)))), password: password}
}

// open checks the password, first creating the repository if it is missing.
// It returns the times of the snapshots, newest first.
func (r repository) open() ([]time.Time, error) {
	if err := os.MkdirAll(filepath.Join(r.dir, "snapshots"), 0o755); err != nil {
		return nil, err
	}
	file := filepath.Join(r.dir, "password")
	password, err := os.ReadFile(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, os.WriteFile(file, []byte(r.password), 0o600)
	case err != nil:
		return nil, err
	case string(password) != r.password:
		return nil, errors.New("wrong password or no key found")
	}
	entries, err := os.ReadDir(filepath.Join(r.dir, "snapshots"))
	if err != nil {
		return nil, err
	}
	var times []time.Time
	for _, entry := range slices.Backward(entries) {
		taken, err := time.Parse(nameLayout, entry.Name())
		if err != nil {
			return nil, err
		}
		times = append(times, taken)
	}
	return times, nil
}

func (r repository) path(taken time.Time) string {
	return filepath.Join(r.dir, "snapshots", taken.UTC().Format(nameLayout))
}

func (r repository) backUp(dir string, policy retain, now time.Time) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	if len(entries) == 0 {
		return "== Directory is empty skipping backup ===", nil
	}
	times, err := r.open()
	if err != nil {
		return "", err
	}
	expired, err := policy.expired(append([]time.Time{now.UTC()}, times...))
	if err != nil {
		return "", err
	}
	if err := copyTree(dir, r.path(now)); err != nil {
		return "", errors.Join(err, os.RemoveAll(r.path(now)))
	}
	for _, taken := range expired {
		if err := os.RemoveAll(r.path(taken)); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("snapshot %s saved\nRestic completed in 1s", snapshotID(now)), nil
}

func (r repository) restore(dir string, options *restic) (string, error) {
	times, err := r.open()
	if err != nil {
		return "", err
	}
	if asOf := options.RestoreAsOf; asOf != nil {
		// VolSync compares whole seconds.
		times = slices.DeleteFunc(times, func(taken time.Time) bool { return taken.Unix() > asOf.Unix() })
	}
	if options.Previous < 0 || options.Previous >= len(times) {
		return "No eligible snapshots found\n=== No data will be restored ===\nRestic completed in 1s", nil
	}
	taken := times[options.Previous]
	if options.EnableFileDeletion {
		if err := emptyDirectory(dir); err != nil {
			return "", err
		}
	}
	if err := copyTree(r.path(taken), dir); err != nil {
		return "", err
	}
	return fmt.Sprintf("restoring snapshot %s of [/data] at %s by @volsync to .\nRestic completed in 1s", snapshotID(taken), taken), nil
}

func snapshotID(taken time.Time) string {
	sum := sha256.Sum256([]byte(taken.UTC().Format(nameLayout)))
	return fmt.Sprintf("%x", sum[:4])
}

// copyTree keeps owners and modes, and replaces links at the destination rather than following them.
func copyTree(from, to string) error {
	if out, err := exec.Command("cp", "-a", "--remove-destination", "--", from+"/.", to).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func emptyDirectory(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}
