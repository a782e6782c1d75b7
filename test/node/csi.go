package node

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const driverSocket = "/run/csi.sock"

// csi is the real snapshot controller and sidecars, over the stand-in driver.
type csi struct {
	driver, controller, snapshotter, provisioner, resizer, registrar, source string
}

func (c *csi) prepare(ctx context.Context, cache *tools.Cache) (err error) {
	if err := pinned(ctx, cache, map[tools.Source]*string{
		tools.SnapshotController: &c.controller,
		tools.CSISnapshotter:     &c.snapshotter,
		tools.CSIProvisioner:     &c.provisioner,
		tools.CSIResizer:         &c.resizer,
		tools.CSIRegistrar:       &c.registrar,
	}); err != nil {
		return err
	}
	if c.driver, err = cache.Own(ctx, tools.CSIDriver); err != nil {
		return err
	}
	c.source, err = cache.SnapshotClientSource(ctx)
	return err
}

func pinned(ctx context.Context, cache *tools.Cache, paths map[tools.Source]*string) (err error) {
	for source, path := range paths {
		if *path, err = cache.Pinned(ctx, source); err != nil {
			return err
		}
	}
	return nil
}

func (c *csi) start(ctx context.Context, n *Node) error {
	if err := n.installCRDs(ctx, c.source, "config/crd/*snapshot.storage.k8s.io_*.yaml"); err != nil {
		return err
	}
	if err := n.apply(ctx, "csi.yaml"); err != nil {
		return err
	}
	const registry = "/var/lib/kubelet/plugins_registry"
	if _, _, err := n.files.Command("mkdir", "-p", registry).Output(ctx); err != nil {
		return err
	}
	socket := "--csi-address=" + driverSocket
	// The defaults of 5 requests a second, and minutes between retries, would slow tests down.
	client := []string{"--kubeconfig=" + n.plane.Kubeconfig, "--kube-api-qps=100", "--kube-api-burst=200", "--retry-interval-max=5s"}
	sidecar := append([]string{socket}, client...)
	if err := n.run(ctx,
		n.service(c.driver, "--socket="+driverSocket, "--root="+n.files.path("csi"), "--node="+Name),
		n.service(c.controller, client...),
		n.service(c.snapshotter, sidecar...),
		n.service(c.provisioner, append([]string{"--extra-create-metadata"}, sidecar...)...),
		n.service(c.resizer, sidecar...),
		n.service(c.registrar, socket, "--kubelet-registration-path="+driverSocket, "--plugin-registration-path="+registry),
	); err != nil {
		return err
	}
	return process.Await(ctx, "the CSI driver", func(ctx context.Context) error {
		node, err := n.plane.Client.StorageV1().CSINodes().Get(ctx, Name, metav1.GetOptions{})
		if err == nil && len(node.Spec.Drivers) == 0 {
			err = errors.New("the CSINode lists no driver")
		}
		return err
	})
}
