package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
)

func snapshotCommand(dataDir string) *cobra.Command {
	snapshot := &cobra.Command{
		Use:   "snapshot",
		Short: "Save or restore the embedded store",
		// Without these, a mistyped subcommand would succeed with the help as its snapshot.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return fmt.Errorf("%s needs a subcommand: save or restore", command.Name())
		},
	}
	snapshot.PersistentFlags().StringVar(&dataDir, "data-dir", dataDir, "The folder of the embedded etcd.")
	snapshot.AddCommand(&cobra.Command{
		Use:   "save FILE",
		Short: "Write a snapshot to a new file, or with - to standard output. The server may be running",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if args[0] == "-" {
				return embeddedetcd.Save(command.Context(), dataDir, command.OutOrStdout())
			}
			return embeddedetcd.SaveFile(command.Context(), dataDir, args[0])
		},
	}, &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the store with a snapshot from a file, or with - from standard input. The server must be stopped",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return restore(command, dataDir, args[0])
		},
	})
	return snapshot
}

func restore(command *cobra.Command, dataDir, path string) error {
	in := command.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	replaced, err := embeddedetcd.Restore(dataDir, in)
	if err != nil {
		return err
	}
	command.Println("Restored. The Operations that the snapshot holds as unfinished fail when the server starts.")
	command.Println("Apply your current ApplicationInstances before the controller starts, or it takes their releases back to the snapshot's versions.")
	if replaced != "" {
		command.Printf("The former store is kept in %s.\n", replaced)
	}
	return nil
}
