// Package node adds a real node and the engines' programs to a local cluster.
// They run in private namespaces; the control plane stays on the machine's
// loopback, and relays join the two.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node/sandbox"
	"github.com/vworkspace-io/vworkspace-apiserver/test/pki"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// What tests find on the node.
const (
	// Name is the node's name.
	Name = "local"
	// ShellImage holds BusyBox, and runs as any user.
	ShellImage = "registry.test/shell:1"
	// KubectlImage holds kubectl and BusyBox, and runs as any user.
	KubectlImage = "registry.test/kubectl:1"
	// StorageClass is the default class, which binds at once.
	StorageClass = "directory"
	// WaitingStorageClass waits for a claim's first consumer.
	WaitingStorageClass = "directory-wait"
	// RoundedStorageClass rounds sizes up to a multiple of 64Mi.
	RoundedStorageClass = "directory-rounded"
	// NamedStorageClass gives all claims of one name the same directory, whatever their namespace.
	NamedStorageClass = "directory-named"
	// SnapshotClass is the default VolumeSnapshotClass.
	SnapshotClass = "directory"
	// Driver is the name of the stand-in CSI driver.
	Driver = "directory.csi.vworkspace.test"
)

const (
	address  = "10.244.0.1"
	podRange = "10.244.0.0/24"
)

// ControlPlane is the running cluster that the node joins.
type ControlPlane struct {
	// Kubeconfig, Config and Client are an administrator's.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Processes  *process.Supervisor
	// Apply applies a manifest file as the administrator.
	Apply func(ctx context.Context, path string) error
}

// addOn is something that runs on the node, and can be switched off.
type addOn interface {
	// prepare finds or builds its programs.
	prepare(context.Context, *tools.Cache) error
	start(context.Context, *Node) error
}

// Node is one node and its add-ons.
type Node struct {
	files   Files
	runtime runtime
	addOns  []addOn

	plane   ControlPlane
	sandbox *sandbox.Sandbox
	started time.Time
	relays  []io.Closer
	// publicStoreAddress leads from the loopback of the machine to storeAddress.
	publicStoreAddress string
}

// Prepare checks the machine and builds what the node runs. It starts nothing.
func Prepare(ctx context.Context, cache *tools.Cache) (*Node, error) {
	addOns, err := chooseAddOns(os.Getenv)
	if err != nil {
		return nil, err
	}
	n := &Node{addOns: addOns}
	if err := n.runtime.prepare(ctx, cache); err != nil {
		return nil, err
	}
	for _, a := range addOns {
		if err := a.prepare(ctx, cache); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// APIServerArgs writes the files that kube-apiserver needs to reach an open node, and returns its flags.
func (n *Node) APIServerArgs(authority *pki.Authority) ([]string, error) {
	client, clientErr := authority.Client("kube-apiserver", "system:masters")
	server, serverErr := authority.Server(address)
	return []string{
			"--egress-selector-config-file=" + n.config("egress.yaml"),
			"--kubelet-preferred-address-types=InternalIP",
			"--kubelet-certificate-authority=" + n.files.path("ca.crt"),
			"--kubelet-client-certificate=" + n.files.path("kubelet-client.crt"),
			"--kubelet-client-key=" + n.files.path("kubelet-client.key"),
		}, errors.Join(clientErr, serverErr,
			client.Write(n.files.path("kubelet-client")),
			server.Write(n.files.path("kubelet")),
			os.WriteFile(n.files.path("ca.crt"), authority.Cert, 0o600),
			n.render("egress.yaml"))
}

// Open creates the node's namespaces, and joins them to kube-apiserver's loopback address.
func (n *Node) Open(runDir, apiServer, serviceRange string) (err error) {
	n.files = In(runDir)
	if err := os.MkdirAll(n.files.path("config"), 0o700); err != nil {
		return err
	}
	if n.sandbox, err = sandbox.Start(string(n.files), address+"/24", serviceRange); err != nil {
		return err
	}
	if err := n.connect(apiServer); err != nil {
		return errors.Join(fmt.Errorf("connecting the node to kube-apiserver: %w", err), n.Close())
	}
	return nil
}

func (n *Node) connect(apiServer string) error {
	tunnel, err := n.sandbox.Tunnel(n.files.path("tunnel.sock"))
	if err != nil {
		return err
	}
	n.relays = append(n.relays, tunnel)
	// The controller follows Velero's signed links from outside the node.
	store, err := n.sandbox.Publish(storeAddress)
	if err != nil {
		return err
	}
	n.relays, n.publicStoreAddress = append(n.relays, store), store.Addr().String()
	// The first lets one kubeconfig work on both sides; the second backs the kubernetes Service.
	for _, inside := range []string{apiServer, net.JoinHostPort(address, "6443")} {
		relay, err := n.sandbox.Expose(apiServer, inside)
		if err != nil {
			return err
		}
		n.relays = append(n.relays, relay)
	}
	return nil
}

// Start starts the programs of an open node, and waits until they work.
func (n *Node) Start(ctx context.Context, plane ControlPlane) error {
	n.plane, n.started = plane, time.Now().Truncate(time.Second)
	if err := n.runtime.startContainerd(ctx, n); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.runtime.start(ctx, n) })
	for _, a := range n.addOns {
		group.Go(func() error { return a.start(ctx, n) })
	}
	return group.Wait()
}

// Close kills whatever still runs on the node, and removes its namespaces and cgroups.
func (n *Node) Close() error {
	var errs []error
	for _, relay := range n.relays {
		errs = append(errs, relay.Close())
	}
	return errors.Join(append(errs, n.sandbox.Stop())...)
}

// service describes a program that runs inside the node's namespaces.
func (n *Node) service(path string, args ...string) process.Service {
	return process.Service{Name: filepath.Base(path), Command: n.files.Command(path, args...)}
}

// run starts services one after the other.
func (n *Node) run(ctx context.Context, services ...process.Service) error {
	for _, service := range services {
		if err := n.plane.Processes.Start(ctx, service); err != nil {
			return err
		}
	}
	return nil
}

// listens returns a check that something in the node's network accepts connections.
func (n *Node) listens(address string) func(context.Context) error {
	return func(context.Context) error {
		conn, err := n.sandbox.Dial(address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
