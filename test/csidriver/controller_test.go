package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newController(t *testing.T) *controller {
	t.Helper()
	s, err := openStore(t.TempDir())
	must(t, err)
	return &controller{store: s}
}

// The sidecars repeat their calls, and a repeat must not copy again.
func TestSnapshotKeepsItsMoment(t *testing.T) {
	c := newController(t)
	for _, content := range []string{"before", "after"} {
		_, err := c.CreateVolume(t.Context(), &csi.CreateVolumeRequest{Name: "first"})
		must(t, err)
		must(t, os.WriteFile(filepath.Join(c.store.path(volumes, "first"), "file"), []byte(content), 0o644))
		_, err = c.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "snapshot", SourceVolumeId: "first"})
		must(t, err)
	}
	source := &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: "snapshot"}}
	_, err := c.CreateVolume(t.Context(), &csi.CreateVolumeRequest{Name: "second", VolumeContentSource: &csi.VolumeContentSource{Type: source}})
	must(t, err)
	got, err := os.ReadFile(filepath.Join(c.store.path(volumes, "second"), "file"))
	must(t, err)
	if string(got) != "before" {
		t.Errorf("the restored volume holds %q", got)
	}
}

func TestIDsStayInsideTheStore(t *testing.T) {
	for _, id := range []string{"", ".", "..", "../snapshots", "a/b"} {
		_, err := newController(t).DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: id})
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("deleting volume %q gave %v", id, err)
		}
	}
}
