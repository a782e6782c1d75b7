// The apiserver command serves the vWorkspace API behind kube-apiserver.
package main

import (
	"context"
	"os"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/command"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/apiserver"
)

func main() {
	options := apiserver.NewOptions()
	root := command.New("vworkspace-apiserver", "Serve the vWorkspace API", func(ctx context.Context) error {
		return apiserver.Run(ctx, options)
	})
	options.AddFlags(root.Flags())
	root.AddCommand(snapshotCommand(root.Flag("data-dir").DefValue), moveCommand())
	os.Exit(command.Execute(root))
}
