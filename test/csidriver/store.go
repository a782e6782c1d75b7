package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	volumes   = "volumes"
	snapshots = "snapshots"
	named     = "named"
	records   = "records"
	failures  = "fail-snapshots"
)

// store is the directory that holds everything.
type store string

// record describes a volume or a snapshot. It is written last, so whatever has
// one is complete.
type record struct {
	Size    int64     `json:"size"`
	Source  string    `json:"source,omitempty"`
	Created time.Time `json:"created"`
	RoundTo int64     `json:"roundTo,omitempty"`
	// SubDir is the volume's directory under named, which other volumes may have too.
	SubDir string `json:"subDir,omitempty"`
}

func openStore(root string) (store, error) {
	for _, dir := range []string{volumes, snapshots, named, records, failures} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			return "", err
		}
	}
	return store(root), nil
}

func (s store) path(kind, id string) string { return filepath.Join(string(s), kind, id) }

func (s store) recordPath(kind, id string) string { return s.path(records, kind+"-"+id) }

// checkID keeps an ID, which a hand-written PersistentVolume can set, inside the store.
func checkID(id string) error {
	if id == "." || !filepath.IsLocal(id) || filepath.Base(id) != id {
		return status.Errorf(codes.InvalidArgument, "%q is not a valid ID", id)
	}
	return nil
}

// get fails with codes.NotFound when there is no such volume or snapshot.
func (s store) get(kind, id string) (record, error) {
	var r record
	if err := checkID(id); err != nil {
		return r, err
	}
	data, err := os.ReadFile(s.recordPath(kind, id))
	if errors.Is(err, fs.ErrNotExist) {
		return r, status.Errorf(codes.NotFound, "%s/%s does not exist", kind, id)
	}
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(data, &r)
	return r, err
}

// create makes a copy of the directory from, or an empty one if from is empty.
func (s store) create(kind, id, from string, r record) error {
	dir := s.path(kind, id)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if r.SubDir != "" {
		if err := os.Symlink(filepath.Join("..", named, r.SubDir), dir); err != nil {
			return err
		}
		dir = s.path(named, r.SubDir)
	}
	if err := makeOrReuse(dir); err != nil {
		return err
	}
	if from != "" {
		// os.CopyFS would lose owners and modes. With "/.", those of the root are copied too.
		if out, err := exec.Command("cp", "-a", "--", from+"/.", dir).CombinedOutput(); err != nil {
			return fmt.Errorf("copy %s: %w: %s", from, err, out)
		}
	}
	return s.put(kind, id, r)
}

// makeOrReuse leaves a directory that exists as it is, with all that it holds.
func makeOrReuse(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Any user may write to a new volume, whatever the umask.
	return os.Chmod(dir, 0o777)
}

func (s store) put(kind, id string, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(s.recordPath(kind, id), data, 0o644)
}

// remove deletes a named directory even if another volume has it too.
func (s store) remove(kind, id string) error {
	r, err := s.get(kind, id)
	if err != nil && status.Code(err) != codes.NotFound {
		return err
	}
	if r.SubDir != "" {
		if err := os.RemoveAll(s.path(named, r.SubDir)); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(s.recordPath(kind, id)), os.RemoveAll(s.path(kind, id)))
}
