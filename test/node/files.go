package node

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node/image"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node/sandbox"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// Files is a node's directory. Through it any process can work with the running node.
type Files string

// In returns the node's directory in a cluster's run directory.
func In(runDir string) Files { return Files(filepath.Join(runDir, "node")) }

func (f Files) path(names ...string) string {
	return filepath.Join(append([]string{string(f)}, names...)...)
}

// Running reports whether the node's namespaces exist.
func (f Files) Running() bool { return sandbox.Running(string(f)) }

// Command returns a command that runs inside the node's namespaces.
func (f Files) Command(path string, args ...string) process.Command {
	return sandbox.Command(string(f), path, args...)
}

// LoadArchive loads the images of an OCI or `docker save` archive.
func (f Files) LoadArchive(ctx context.Context, archive string) error {
	archive, err := filepath.Abs(archive)
	if err != nil {
		return err
	}
	_, _, err = f.Command("ctr", "--namespace=k8s.io", "images", "import", archive).Output(ctx)
	return err
}

// Load makes an image and loads it.
func (f Files) Load(ctx context.Context, i image.Image) error {
	archive, err := os.CreateTemp(string(f), "image-*.tar")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(archive.Name()) }()
	if err := writeAndClose(i, archive); err != nil {
		return err
	}
	if err := f.LoadArchive(ctx, archive.Name()); err != nil {
		return fmt.Errorf("loading %s: %w", i.Name, err)
	}
	return nil
}

func writeAndClose(i image.Image, w io.WriteCloser) error {
	if err := i.Write(w); err != nil {
		_ = w.Close()
		return err
	}
	return w.Close()
}

// BucketDir returns the directory that Velero's bucket is served from.
func (f Files) BucketDir() string { return f.path("s3", bucket) }

// Bucket returns the contents of Velero's bucket: a file for each object.
func (f Files) Bucket() fs.FS { return os.DirFS(f.BucketDir()) }

// FailSnapshots makes new snapshots of a CSI volume fail, until resume is called.
func (f Files) FailSnapshots(volumeHandle string) (resume func() error, err error) {
	marker := f.path("csi", "fail-snapshots", filepath.Base(volumeHandle))
	return func() error { return os.RemoveAll(marker) }, os.WriteFile(marker, nil, 0o644)
}
