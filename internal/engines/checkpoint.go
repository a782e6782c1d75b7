package engines

import (
	"cmp"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
)

// Checkpoint is what an engine must remember between calls: a struct that is stored, as JSON,
// in status.checkpoint. A later release reads it, so a change of its fields needs a new version.
type Checkpoint interface {
	// Format names the struct. Its keys, kind and version, are stored beside the struct's own.
	Format() Format
}

// Format says how to read a checkpoint.
type Format struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
}

// EncodeCheckpoint returns a checkpoint as it is stored, or nil for none.
func EncodeCheckpoint(checkpoint Checkpoint) (*runtime.RawExtension, error) {
	if checkpoint == nil {
		return nil, nil
	}
	fields := map[string]json.RawMessage{}
	for _, part := range []any{checkpoint, checkpoint.Format()} {
		encoded, err := json.Marshal(part)
		if err == nil {
			err = json.Unmarshal(encoded, &fields)
		}
		if err != nil {
			return nil, fmt.Errorf("encoding the checkpoint %s: %w", checkpoint.Format().Kind, err)
		}
	}
	raw, err := json.Marshal(fields)
	return &runtime.RawExtension{Raw: raw}, err
}

// CheckpointVersion returns the version of the stored checkpoint, for an engine that can migrate an older one.
func (r Run) CheckpointVersion() (int, error) {
	stored, err := r.storedFormat()
	return stored.Version, err
}

// Checkpoint decodes the stored checkpoint, if there is one. One of another kind or version is an error.
func (r Run) Checkpoint(into Checkpoint) error {
	if r.Operation.Status.Checkpoint == nil {
		return nil
	}
	stored, err := r.storedFormat()
	if err != nil {
		return err
	}
	wanted := into.Format()
	stored.Kind = cmp.Or(stored.Kind, wanted.Kind)
	if stored != wanted {
		return fmt.Errorf("status.checkpoint is %s version %d, and this controller reads %s version %d; "+
			"run the release that wrote it, or a later one", stored.Kind, stored.Version, wanted.Kind, wanted.Version)
	}
	return decode(r.Operation.Status.Checkpoint, into)
}

// storedFormat takes a checkpoint that names no version for version 1, as the first release wrote them so.
func (r Run) storedFormat() (Format, error) {
	stored := Format{Version: 1}
	if err := decode(r.Operation.Status.Checkpoint, &stored); err != nil {
		return Format{}, fmt.Errorf("reading status.checkpoint: %w", err)
	}
	return stored, nil
}
