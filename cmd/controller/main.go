// The controller command runs the controllers behind the vWorkspace API.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan/renderer"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/command"
)

// gcPercent is far below Go's default, because the heap is nearly all caches and the CPU nearly always idle.
const gcPercent = 35

// rendererBytes is for the processes that render plans. Each has its own limit, and half as much again for what that doesn't cover.
const rendererBytes = chartplan.AtOnce * chartplan.MaxMemoryBytes * 3 / 2

func main() {
	renderer.RunIfAsked()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	os.Exit(command.Execute(newCommand()))
}

func newCommand() *cobra.Command {
	opts := &options{}
	root := command.New("vworkspace-controller", "Install the applications and run the operations of the vWorkspace API", func(ctx context.Context) error {
		if err := opts.validate(); err != nil {
			return err
		}
		command.LimitMemory(ctx, rendererBytes)
		return run(ctx, opts)
	})
	opts.addFlags(root.Flags())
	return root
}
