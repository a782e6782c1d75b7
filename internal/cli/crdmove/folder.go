package crdmove

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"
)

// The files of a move's folder.
const (
	// beforeFile holds everything as it was before the first change, and planFile what was said of it. Neither is replaced.
	beforeFile = "before.json"
	planFile   = "plan.txt"
	// objectsFile holds what is to be loaded.
	objectsFile = "objects.json"
	// doneFile keeps a later run from bringing back what has been deleted since.
	doneFile = "done"
)

// open refuses another cluster's folder, and returns the objects to load, if they are saved yet.
func (m *mover) open(cluster types.UID) (*inventory, error) {
	var saved *inventory
	for _, name := range []string{beforeFile, objectsFile} {
		saved = nil
		path := filepath.Join(m.Dir, name)
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(content, &saved); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		if saved == nil || saved.ClusterUID != cluster {
			return nil, fmt.Errorf("%s belongs to another cluster; check your context, or give this cluster a --dir of its own", path)
		}
	}
	return saved, nil
}

func (m *mover) has(name string) bool {
	_, err := os.Stat(filepath.Join(m.Dir, name))
	return err == nil
}

func (m *mover) save(name string, saved *inventory) error {
	content, err := json.MarshalIndent(saved, "", "  ")
	if err != nil {
		return err
	}
	if err := m.write(name, content); err != nil {
		return fmt.Errorf("saving the objects: %w", err)
	}
	m.say("Saved %s in %s.", counted(len(saved.Objects), "object"), filepath.Join(m.Dir, name))
	return nil
}

// write returns once the whole file is on disk. Only its owner can read it, since values may hold credentials.
func (m *mover) write(name string, content []byte) error {
	if err := os.MkdirAll(m.Dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(m.Dir, ".partial-")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), filepath.Join(m.Dir, name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	dir, err := os.Open(m.Dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
