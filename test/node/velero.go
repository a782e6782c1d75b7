package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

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
	v.source, err = cache.VeleroSource(ctx)
	return err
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
