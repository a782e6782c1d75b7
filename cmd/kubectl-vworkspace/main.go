// Command kubectl-vworkspace is the kubectl plugin for ApplicationInstances and Operations.
package main

import (
	"context"
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The kubeconfigs that kubectl accepts work here too.

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin"
)

func main() {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(plugin.Main(context.Background(), os.Args, streams))
}
