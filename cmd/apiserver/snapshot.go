package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
)

// snapshots holds the flags of the snapshot commands.
type snapshots struct {
	dataDir, snapshotDir string
	// kept names one of the snapshots in snapshotDir.
	kept string
}

func snapshotCommand(dataDir string) *cobra.Command {
	s := &snapshots{}
	snapshot := &cobra.Command{
		Use:   "snapshot",
		Short: "Save or restore the embedded store",
		// Without these, a mistyped subcommand would succeed with the help as its snapshot.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return fmt.Errorf("%s needs a subcommand: save, restore, stage or list", command.Name())
		},
	}
	snapshot.PersistentFlags().StringVar(&s.dataDir, "data-dir", dataDir, "The folder of the embedded etcd.")
	snapshot.PersistentFlags().StringVar(&s.snapshotDir, "snapshot-dir", "",
		"The folder of the kept snapshots. By default, snapshots in --data-dir.")
	save := &cobra.Command{
		Use:   "save FILE",
		Short: "Write a snapshot to a new file, or with - to standard output. The server may be running",
		Args:  cobra.ExactArgs(1), RunE: s.save,
	}
	save.Flags().StringVar(&s.kept, "kept", "", "Copy this kept snapshot, instead of taking a new one.")
	stage := &cobra.Command{
		Use:   "stage (FILE | --kept NAME)",
		Short: "Restore a snapshot while the server may be running. It then exits, and serves the restored store from its next start",
		Args:  cobra.MaximumNArgs(1), RunE: s.stage,
	}
	stage.Flags().StringVar(&s.kept, "kept", "", "Restore this kept snapshot.")
	snapshot.AddCommand(save, stage, &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the store with a snapshot from a file, or with - from standard input. The server must be stopped",
		Args:  cobra.ExactArgs(1), RunE: s.restore,
	}, &cobra.Command{
		Use: "list", Short: "List the snapshots that the server has kept, the oldest first", Args: cobra.NoArgs, RunE: s.list,
	}, &cobra.Command{
		Use: "idle", Short: "Keep a Pod running, so that the other commands can be run in it", Args: cobra.NoArgs, Hidden: true,
		Run: func(command *cobra.Command, _ []string) { <-command.Context().Done() },
	})
	return snapshot
}

func (s *snapshots) keptDir() string {
	return embeddedetcd.KeptDir(s.dataDir, s.snapshotDir)
}

func (s *snapshots) save(command *cobra.Command, args []string) error {
	save := func(out io.Writer) error {
		if s.kept != "" {
			return embeddedetcd.CopyKept(s.keptDir(), s.kept, out)
		}
		return embeddedetcd.Save(command.Context(), s.dataDir, out)
	}
	if args[0] == "-" {
		return save(command.OutOrStdout())
	}
	return embeddedetcd.WriteFile(args[0], save)
}

func (s *snapshots) list(command *cobra.Command, _ []string) error {
	kept, err := embeddedetcd.ListKept(s.keptDir())
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tTAKEN\tBYTES")
	for _, snapshot := range kept {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%d\n", snapshot.Name, snapshot.TakenAt.Format(time.RFC3339), snapshot.SizeBytes)
	}
	return table.Flush()
}

// open returns the snapshot that the command line names.
func (s *snapshots) open(command *cobra.Command, args []string) (io.ReadCloser, error) {
	switch {
	case (s.kept == "") == (len(args) == 0):
		return nil, errors.New("name one snapshot: a file, - for standard input, or --kept NAME")
	case s.kept != "":
		return embeddedetcd.OpenKept(s.keptDir(), s.kept)
	case args[0] == "-":
		return io.NopCloser(command.InOrStdin()), nil
	}
	return os.Open(args[0])
}

func (s *snapshots) stage(command *cobra.Command, args []string) error {
	in, err := s.open(command, args)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	if err := embeddedetcd.Stage(s.dataDir, in); err != nil {
		return err
	}
	command.Println("The server serves the snapshot from its next start. One that is running exits now.")
	return nil
}

func (s *snapshots) restore(command *cobra.Command, args []string) error {
	in, err := s.open(command, args)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	replaced, err := embeddedetcd.Restore(s.dataDir, in)
	if err != nil {
		return err
	}
	command.Println("Restored. The Operations that the snapshot holds as unfinished fail when the server starts.")
	command.Println("An instance that is older than its release is Blocked until it is applied or accepted. See: kubectl vworkspace check")
	if replaced != "" {
		command.Printf("The former store is kept in %s.\n", replaced)
	}
	return nil
}
