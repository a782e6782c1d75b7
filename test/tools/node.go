package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	enginesModule = "hack/tools/engines"
	csiModule     = "hack/tools/csi"
	argoModule    = "github.com/argoproj/argo-workflows/v4"
	veleroModule  = "github.com/vmware-tanzu/velero"
	rcloneVersion = "1.73.3"
)

// The programs that only a cluster with a node runs.
var (
	WorkflowController  = Source{"workflow-controller", enginesModule, argoModule + "/cmd/workflow-controller"}
	Velero              = Source{"velero", enginesModule, veleroModule + "/cmd/velero"}
	VeleroRestoreHelper = Source{"velero-restore-helper", enginesModule, veleroModule + "/cmd/velero-restore-helper"}
	VeleroAWSPlugin     = Source{"velero-plugin-for-aws", enginesModule, veleroModule + "-plugin-for-aws/velero-plugin-for-aws"}
	SnapshotController  = Source{"snapshot-controller", csiModule, "github.com/kubernetes-csi/external-snapshotter/v8/cmd/snapshot-controller"}
	CSISnapshotter      = Source{"csi-snapshotter", csiModule, "github.com/kubernetes-csi/external-snapshotter/v8/cmd/csi-snapshotter"}
	CSIProvisioner      = Source{"csi-provisioner", csiModule, "github.com/kubernetes-csi/external-provisioner/v6/cmd/csi-provisioner"}
	CSIResizer          = Source{"csi-resizer", csiModule, "github.com/kubernetes-csi/external-resizer/v2/cmd/csi-resizer"}
	CSIRegistrar        = Source{"csi-node-driver-registrar", csiModule, "github.com/kubernetes-csi/node-driver-registrar/cmd/csi-node-driver-registrar"}
	CSIDriver           = Source{"csidriver", "test/csidriver", "."}
	VolSync             = Source{"volsync", ".", "./test/volsync"}
	VolSyncMover        = Source{"volsync-mover", ".", "./test/volsync/mover"}
)

// Rclone returns rclone, which serves the S3 store.
func Rclone() Release {
	prefix := "https://downloads.rclone.org/v" + rcloneVersion + "/"
	name := fmt.Sprintf("rclone-v%s-%s-%s", rcloneVersion, runtime.GOOS, runtime.GOARCH)
	return Release{
		name:         "rclone",
		version:      rcloneVersion,
		oldest:       "1.70.0",
		versionArgs:  []string{"version"},
		condaPackage: "rclone",
		url:          prefix + name + ".zip",
		checksumURL:  prefix + "SHA256SUMS",
		member:       name + "/rclone",
	}
}

// ArgoSource returns the directory of Argo Workflows' source, which holds its CRDs.
func (c *Cache) ArgoSource(ctx context.Context) (string, error) {
	return c.dependencyDir(ctx, enginesModule, argoModule)
}

// VeleroSource returns the directory of Velero's source, which holds its CRDs.
func (c *Cache) VeleroSource(ctx context.Context) (string, error) {
	return c.dependencyDir(ctx, enginesModule, veleroModule)
}

// SnapshotClientSource returns the directory of the snapshot client's source, which holds the CRDs.
func (c *Cache) SnapshotClientSource(ctx context.Context) (string, error) {
	return c.dependencyDir(ctx, csiModule, "github.com/kubernetes-csi/external-snapshotter/client/v8")
}

func (c *Cache) dependencyDir(ctx context.Context, module, dependency string) (string, error) {
	if _, _, err := c.goCommand(module, "go", "mod", "download", dependency).Output(ctx); err != nil {
		return "", err
	}
	dir, _, err := c.goCommand(module, "go", "list", "-m", "-f", "{{.Dir}}", dependency).Output(ctx)
	return strings.TrimSpace(dir), err
}

// Argoexec returns the path of Argo's executor. Module archives drop symbolic
// links, so it is built from a copy of the source with its one link restored.
func (c *Cache) Argoexec(ctx context.Context) (string, error) {
	key, err := c.moduleKey("argoexec", enginesModule)
	if err != nil {
		return "", err
	}
	dir, err := c.Entry(ctx, key, func(dir string) error {
		c.say("Building argoexec; this happens once, and can take minutes")
		source, err := c.ArgoSource(ctx)
		if err != nil {
			return err
		}
		module := filepath.Join(dir, "module")
		if err := errors.Join(
			os.CopyFS(module, os.DirFS(filepath.Join(c.Root, enginesModule))),
			os.CopyFS(filepath.Join(module, "argo"), os.DirFS(source)),
			os.Symlink("signal_darwin.go", filepath.Join(module, "argo/workflow/executor/osspecific/signal_linux.go")),
		); err != nil {
			return err
		}
		scratch := &Cache{Root: module, progress: c.progress}
		if _, _, err := scratch.goCommand(".", "go", "mod", "edit", "-replace", argoModule+"=./argo").Output(ctx); err != nil {
			return err
		}
		if err := scratch.build(ctx, Source{"argoexec", ".", argoModule + "/cmd/argoexec"}, dir, compilerFlags(enginesModule)...); err != nil {
			return err
		}
		return os.RemoveAll(module)
	})
	return filepath.Join(dir, "argoexec"), err
}
