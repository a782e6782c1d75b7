package node

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	sourceCRD      = "*replicationsources.yaml"
	destinationCRD = "*replicationdestinations.yaml"
)

// volsync is the stand-in for VolSync.
type volsync struct {
	controller, crds string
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
	v.controller, err = cache.Own(ctx, tools.VolSync)
	return err
}

func (v *volsync) start(ctx context.Context, n *Node) error {
	if err := n.installCRDs(ctx, v.crds, sourceCRD, destinationCRD); err != nil {
		return err
	}
	return n.run(ctx, n.service(v.controller, "--kubeconfig="+n.plane.Kubeconfig, "--node="+Name,
		"--storage="+n.files.path("csi"), "--repositories="+n.files.path("volsync")))
}
