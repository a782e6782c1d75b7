package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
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

func volumeRequest(name string, size int64, parameters map[string]string) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{Name: name, CapacityRange: &csi.CapacityRange{RequiredBytes: size}, Parameters: parameters}
}

// copyThroughSnapshot makes the volume "copy" from a snapshot of the volume "first".
func copyThroughSnapshot(t *testing.T, c *controller, size int64) error {
	t.Helper()
	_, err := c.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "snapshot", SourceVolumeId: "first"})
	must(t, err)
	request := volumeRequest("copy", size, nil)
	source := &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: "snapshot"}}
	request.VolumeContentSource = &csi.VolumeContentSource{Type: source}
	_, err = c.CreateVolume(t.Context(), request)
	return err
}

func TestSizesAreRoundedUpAndOnlyGrow(t *testing.T) {
	c := newController(t)
	created, err := c.CreateVolume(t.Context(), volumeRequest("first", 10, map[string]string{"roundTo": "64"}))
	must(t, err)
	if got := created.GetVolume().GetCapacityBytes(); got != 64 {
		t.Errorf("a request of 10 bytes got %d", got)
	}
	for _, step := range []struct{ asked, want int64 }{{64, 64}, {65, 128}, {1, 128}} {
		request := &csi.ControllerExpandVolumeRequest{VolumeId: "first", CapacityRange: &csi.CapacityRange{RequiredBytes: step.asked}}
		expanded, err := c.ControllerExpandVolume(t.Context(), request)
		must(t, err)
		if got := expanded.GetCapacityBytes(); got != step.want {
			t.Errorf("expanding to %d bytes got %d, want %d", step.asked, got, step.want)
		}
	}
	if err := copyThroughSnapshot(t, c, 127); status.Code(err) != codes.OutOfRange {
		t.Errorf("a volume smaller than its snapshot got %v", err)
	}
	must(t, copyThroughSnapshot(t, c, 128))
}

func TestSnapshotKeepsOwnersAndModes(t *testing.T) {
	c := newController(t)
	_, err := c.CreateVolume(t.Context(), volumeRequest("first", 1, nil))
	must(t, err)
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	modes := map[string]fs.FileMode{".": 0o700, "shared": 0o770 | fs.ModeSetgid, "scratch": 0o777 | fs.ModeSticky}
	for name, mode := range modes {
		dir := filepath.Join(c.store.path(volumes, "first"), name)
		must(t, errors.Join(os.MkdirAll(dir, 0o700), os.Chown(dir, owner, os.Getgid()), os.Chmod(dir, mode)))
	}
	must(t, copyThroughSnapshot(t, c, 1))
	for name, mode := range modes {
		info, err := os.Stat(filepath.Join(c.store.path(volumes, "copy"), name))
		must(t, err)
		if stat, _ := info.Sys().(*syscall.Stat_t); info.Mode() != mode|fs.ModeDir || int(stat.Uid) != owner {
			t.Errorf("%s has mode %s and owner %d, want %s and %d", name, info.Mode(), stat.Uid, mode|fs.ModeDir, owner)
		}
	}
}

func TestVolumesOfOneNameShareADirectory(t *testing.T) {
	c := newController(t)
	parameters := map[string]string{
		"subDir":                           "${pvc.metadata.namespace}/${pvc.metadata.name}",
		"csi.storage.k8s.io/pvc/namespace": "team",
		"csi.storage.k8s.io/pvc/name":      "data",
	}
	_, err := c.CreateVolume(t.Context(), volumeRequest("first", 1, parameters))
	must(t, err)
	file := filepath.Join(c.store.path(volumes, "first"), "file")
	must(t, os.WriteFile(file, nil, 0o644))

	second, err := c.CreateVolume(t.Context(), volumeRequest("second", 1, parameters))
	must(t, err)
	if volume := second.GetVolume(); volume.GetVolumeId() != "second" || volume.GetVolumeContext()["subDir"] != "team/data" {
		t.Errorf("the second volume is %v", volume)
	}
	_, err = os.Stat(filepath.Join(c.store.path(volumes, "second"), "file"))
	must(t, err)

	_, err = c.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: "second"})
	must(t, err)
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after the second volume's deletion, the first one's file gives %v", err)
	}
}

func TestBadParametersAreRefused(t *testing.T) {
	for _, parameters := range []map[string]string{
		{"roundTo": "0"}, {"roundTo": "much"}, {"subDir": "../volumes"}, {"subDir": "a/.."}, {"subDir": "${pvc.metadata.name}"},
	} {
		_, err := newController(t).CreateVolume(t.Context(), volumeRequest("first", 1, parameters))
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("%v gave %v", parameters, err)
		}
	}
}
