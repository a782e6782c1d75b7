package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node/image"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	sourceCRD      = "*replicationsources.yaml"
	destinationCRD = "*replicationdestinations.yaml"
	moverImage     = "registry.test/volsync:1"
	resticAddress  = address + ":9001"
)

// ResticRepository returns a RESTIC_REPOSITORY in the node's store. The names make its path.
func ResticRepository(names ...string) string {
	return "rest:http://" + resticAddress + "/" + path.Join(names...)
}

// volsync is VolSync's controller, its mover's image and a store. The first two are stand-ins unless the environment names the real ones.
type volsync struct {
	controller, crds, rclone string
	// Either mover, the stand-in's program, or archive, the real image, is set.
	mover, archive string
}

func (v *volsync) prepare(ctx context.Context, cache *tools.Cache) (err error) {
	v.crds = cmp.Or(os.Getenv("VOLSYNC_CRDS"), filepath.Join("test", "volsync", "crds"))
	if !filepath.IsAbs(v.crds) {
		// Each test package runs in a working directory of its own.
		v.crds = filepath.Join(cache.Root, v.crds)
	}
	for _, pattern := range []string{sourceCRD, destinationCRD} {
		if files, _ := fs.Glob(os.DirFS(v.crds), pattern); len(files) == 0 {
			return fmt.Errorf("%s holds no %s: set VOLSYNC_CRDS to a folder with VolSync's CRDs, or unset it", v.crds, pattern)
		}
	}
	if v.rclone, err = cache.Find(ctx, tools.Rclone()); err != nil {
		return err
	}
	v.controller, v.archive = os.Getenv("VOLSYNC_CONTROLLER"), os.Getenv("VOLSYNC_IMAGE")
	if filepath.IsAbs(v.controller) && filepath.IsAbs(v.archive) {
		return nil
	}
	if v.controller != "" || v.archive != "" {
		return errors.New("set both VOLSYNC_CONTROLLER and VOLSYNC_IMAGE to absolute paths, or neither")
	}
	if v.controller, err = cache.Own(ctx, tools.VolSync); err != nil {
		return err
	}
	v.mover, err = cache.Own(ctx, tools.VolSyncMover)
	return err
}

func (v *volsync) start(ctx context.Context, n *Node) error {
	if err := os.MkdirAll(n.files.path("volsync"), 0o700); err != nil {
		return err
	}
	store := n.service(v.rclone, "serve", "restic", n.files.path("volsync"), "--addr="+resticAddress,
		"--config=", "--cache-dir=/run/rclone", "--cache-objects=false")
	store.Name, store.Ready = "restic-store", n.listens(resticAddress)
	controller := n.service(v.controller, "--kubeconfig="+n.plane.Kubeconfig, "--restic-container-image="+moverImage)
	controller.Name = "volsync"
	if err := v.loadImage(ctx, n); err != nil {
		return err
	}
	if err := n.installCRDs(ctx, v.crds, sourceCRD, destinationCRD); err != nil {
		return err
	}
	return n.run(ctx, store, controller)
}

func (v *volsync) loadImage(ctx context.Context, n *Node) error {
	if v.archive != "" {
		return n.files.LoadArchive(ctx, v.archive)
	}
	mover := image.Image{Name: moverImage, Entrypoint: []string{"/mover"}, Programs: map[string]string{"mover": v.mover}}
	if err := addLibraries(ctx, mover, v.mover); err != nil {
		return err
	}
	return n.files.Load(ctx, mover)
}
