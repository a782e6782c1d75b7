package cluster

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// prepareNode builds the node's programs, and tells kube-apiserver how to reach it.
func (c *Cluster) prepareNode(ctx context.Context) error {
	if !c.options.Node {
		return nil
	}
	n, err := node.Prepare(ctx, c.Tools)
	if err != nil {
		return err
	}
	// The tunnel also carries kube-apiserver's requests to our API server, so it opens first.
	if err := n.Open(c.Dir, c.Addr(KubeAPIServer), ServiceRange); err != nil {
		return err
	}
	c.OnStop(func() {
		if err := n.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "removing the node:", err)
		}
	})
	args, err := n.APIServerArgs(c.CA)
	if err != nil {
		return err
	}
	// The options' map and slices are the caller's.
	all := map[string][]string{}
	maps.Copy(all, c.options.Args)
	all[KubeAPIServer] = slices.Concat(args, all[KubeAPIServer])
	c.options.Args = all
	c.options.AddOns = slices.Concat([]AddOn{func(ctx context.Context, c *Cluster) error { return c.startNode(ctx, n) }}, c.options.AddOns)
	return nil
}

func (c *Cluster) startNode(ctx context.Context, n *node.Node) error {
	c.Say("Starting the node and the engines")
	c.Export("SHELL_IMAGE", node.ShellImage)
	c.Export("KUBECTL_IMAGE", node.KubectlImage)
	return n.Start(ctx, node.ControlPlane{
		Kubeconfig: c.KubeconfigPath(),
		Config:     c.Config,
		Client:     c.Kube,
		Processes:  c.Processes,
		Apply:      c.ApplyPath,
	})
}
