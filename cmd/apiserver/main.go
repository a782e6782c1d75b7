// The apiserver command serves the vWorkspace API behind kube-apiserver.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/command"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/apiserver"
)

func main() {
	os.Exit(command.Execute(newCommand()))
}

func newCommand() *cobra.Command {
	options := apiserver.NewOptions()
	root := command.New("vworkspace-apiserver", "Serve the vWorkspace API", func(ctx context.Context) error {
		command.LimitMemory(ctx, 0)
		return apiserver.Run(ctx, options)
	})
	options.AddFlags(root.Flags())
	root.AddCommand(snapshotCommand(root.Flag("data-dir").DefValue), moveCommand())
	return root
}
