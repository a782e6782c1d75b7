package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	veleroImage  = "registry.test/velero:1"
	storeAddress = address + ":9000"
	// storeKey is both keys of the store, which only the node's network can reach.
	storeKey = "local-store"
	bucket   = "velero"
)

// velero is Velero's server and node agent, as Pods, and their S3 store.
type velero struct {
	server, helper, plugin, rclone, source string
	// hasQueue says that it can run several backups at once, as it can from 1.18 on.
	hasQueue bool
}

func (v *velero) prepare(ctx context.Context, cache *tools.Cache) (err error) {
	if err := pinned(ctx, cache, map[tools.Source]*string{
		tools.Velero:              &v.server,
		tools.VeleroRestoreHelper: &v.helper,
		tools.VeleroAWSPlugin:     &v.plugin,
	}); err != nil {
		return err
	}
	if v.rclone, err = cache.Find(ctx, tools.Rclone()); err != nil {
		return err
	}
	if dir := os.Getenv("VELERO_DIR"); dir != "" {
		return v.useOther(dir)
	}
	v.hasQueue = true
	v.source, err = cache.VeleroSource(ctx)
	return err
}

// useOther replaces the pinned Velero with one whose source and two programs are in a folder. The plugin stays.
func (v *velero) useOther(dir string) error {
	v.source, v.server, v.helper = dir, filepath.Join(dir, tools.Velero.Name), filepath.Join(dir, tools.VeleroRestoreHelper.Name)
	_, serverErr := os.Stat(v.server)
	_, helperErr := os.Stat(v.helper)
	definition, sourceErr := os.ReadFile(filepath.Join(dir, "config/crd/v1/bases/velero.io_backups.yaml"))
	if err := errors.Join(serverErr, helperErr, sourceErr); err != nil || !filepath.IsAbs(dir) {
		return errors.Join(fmt.Errorf("VELERO_DIR is %q: set it to the absolute path of Velero's source, with both programs built there", dir), err)
	}
	v.hasQueue = bytes.Contains(definition, []byte("queuePosition:"))
	return nil
}

// veleroConcurrency returns the server's flag for running several backups at once, if it has one.
func (n *Node) veleroConcurrency() string {
	for _, a := range n.addOns {
		if v, isVelero := a.(*velero); isVelero && v.hasQueue {
			return "--concurrent-backups=8"
		}
	}
	return ""
}

func (v *velero) start(ctx context.Context, n *Node) error {
	if err := os.MkdirAll(n.files.path("s3", bucket), 0o700); err != nil {
		return err
	}
	store := n.service(v.rclone, "serve", "s3", n.files.path("s3"), "--addr="+storeAddress,
		"--auth-key="+storeKey+","+storeKey, "--config=", "--cache-dir=/run/rclone")
	store.Ready = n.listens(storeAddress)
	if err := n.run(ctx, store); err != nil {
		return err
	}
	image := n.runtime.busyboxImage(veleroImage)
	image.Programs["velero"] = v.server
	image.Programs["velero-restore-helper"] = v.helper
	image.Programs["plugins/velero-plugin-for-aws"] = v.plugin
	if err := n.files.Load(ctx, image); err != nil {
		return err
	}
	if err := n.installCRDs(ctx, v.source, "config/crd/*/bases/*.yaml"); err != nil {
		return err
	}
	// A Pod that started before either would crash, and then back off.
	if err := process.Await(ctx, "the network or the snapshot API", func(ctx context.Context) error {
		return errors.Join(n.routesToAPI(ctx), n.serves(snapshotv1.SchemeGroupVersion.WithResource("volumesnapshots")))
	}); err != nil {
		return err
	}
	if err := n.apply(ctx, "velero.yaml"); err != nil {
		return err
	}
	return process.Await(ctx, "Velero", n.veleroReady)
}

func (n *Node) veleroReady(ctx context.Context) error {
	agent, err := n.plane.Client.AppsV1().DaemonSets("velero").Get(ctx, "node-agent", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if agent.Status.NumberReady == 0 {
		return errors.New("its node agent is not running")
	}
	body, err := n.plane.Client.CoreV1().RESTClient().Get().
		AbsPath("/apis/velero.io/v1/namespaces/velero/backupstoragelocations/default").
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return err
	}
	var location struct {
		Status struct{ Phase, Message string }
	}
	if err := json.Unmarshal(body, &location); err != nil {
		return err
	}
	if location.Status.Phase != "Available" {
		return fmt.Errorf("its storage location is %q: %s", location.Status.Phase, location.Status.Message)
	}
	return nil
}
