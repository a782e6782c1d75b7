// The apiserver command serves the vWorkspace API behind kube-apiserver.
package main

import (
	"context"
	"os"

	"k8s.io/component-base/cli"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/command"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/apiserver"
)

func main() {
	options := apiserver.NewOptions()
	root := command.New("vworkspace-apiserver", "Serve the vWorkspace API", func(ctx context.Context) error {
		return apiserver.Run(ctx, options)
	})
	options.AddFlags(root.Flags())
	os.Exit(cli.Run(root))
}
