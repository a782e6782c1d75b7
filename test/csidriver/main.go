// Command csidriver is a stand-in CSI driver for the test node. It keeps
// volumes as directories, takes snapshots by copying and publishes by bind
// mount. Everything else, from the snapshot controller to the sidecars, is real.
//
// Under --root, volumes/ID and snapshots/ID hold the files. In a class with the
// parameter subDir, volumes/ID is a link to a directory under named. While the file
// fail-snapshots/ID exists, snapshots of volume ID fail.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
)

func main() {
	socket := flag.String("socket", "", "Unix socket to serve on")
	root := flag.String("root", "", "directory that holds volumes and snapshots")
	nodeID := flag.String("node", "", "name of the node")
	flag.Parse()
	if err := run(*socket, *root, *nodeID); err != nil {
		log.Fatal(err)
	}
}

func run(socket, root, nodeID string) error {
	if socket == "" || root == "" || nodeID == "" {
		return errors.New("--socket, --root and --node are required")
	}
	s, err := openStore(root)
	if err != nil {
		return err
	}
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, identity{})
	csi.RegisterControllerServer(server, &controller{store: s})
	csi.RegisterNodeServer(server, node{store: s, id: nodeID})
	return server.Serve(listener)
}
