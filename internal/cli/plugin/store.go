package plugin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/health"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/storeaccess"
)

func (s *session) store() *cobra.Command {
	store := &cobra.Command{
		Use:   "store (snapshots | save | restore)",
		Short: "List, save or restore snapshots of the API server's own store",
		Long: `List, save or restore snapshots of the API server's embedded store, which holds every object of this API.

These are for cluster administrators, and work while the server is down. They find its namespace by its APIService.`,
		Example: `  kubectl vworkspace store snapshots
  kubectl vworkspace store save vworkspace.snapshot
  kubectl vworkspace store restore vworkspace.snapshot`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usageError(cmd, errors.New("store needs a subcommand: snapshots, save or restore"))
		},
	}
	store.AddCommand(s.storeSnapshots(), s.storeSave(), s.storeRestore())
	return store
}

// withStore does work on the store, and cleans up after it, on Ctrl-C too.
func (s *session) withStore(ctx context.Context, work func(context.Context, *storeaccess.Store) error) error {
	if err := s.connect(); err != nil {
		return err
	}
	namespace := *s.config.Namespace
	if namespace == "" {
		namespace = health.Checker{Kube: s.kube}.ServerNamespace(ctx)
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	store, err := storeaccess.Find(ctx, s.kube, s.restConfig, namespace)
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, store), store.Close(ctx))
}

func (s *session) storeSnapshots() *cobra.Command {
	return &cobra.Command{
		Use: "snapshots", Short: "List the snapshots that the server has kept, the oldest first",
		Example: "  kubectl vworkspace store snapshots",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.withStore(cmd.Context(), func(ctx context.Context, store *storeaccess.Store) error {
				var table bytes.Buffer
				if err := store.Snapshot(ctx, nil, &table, "list"); err != nil {
					return err
				}
				page := s.out.NewPage()
				var rows []terminal.Row
				for line := range strings.Lines(table.String()) {
					var row terminal.Row
					for cell := range strings.FieldsSeq(line) {
						row = append(row, terminal.Text{Text: cell})
					}
					rows = append(rows, row)
				}
				page.Table(rows...)
				s.out.Print(page)
				return nil
			})
		},
	}
}

func (s *session) storeSave() *cobra.Command {
	var kept string
	cmd := &cobra.Command{
		Use: "save FILE", Short: "Take a snapshot, or copy a kept one, to a new file on this machine",
		Example: `  kubectl vworkspace store save vworkspace.snapshot
  kubectl vworkspace store save vworkspace.snapshot --kept 20300101T060000Z.snapshot`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := os.Lstat(args[0]); err == nil {
				return fmt.Errorf("%s exists; name a new file", args[0])
			}
			return s.withStore(cmd.Context(), func(ctx context.Context, store *storeaccess.Store) error {
				return s.saveSnapshot(ctx, store, args[0], kept)
			})
		},
	}
	cmd.Flags().StringVar(&kept, "kept", "", "Copy this kept snapshot, instead of taking a new one.")
	return cmd
}

// saveSnapshot gives the file its name only once it is whole.
func (s *session) saveSnapshot(ctx context.Context, store *storeaccess.Store, path, kept string) error {
	partial, err := os.CreateTemp(filepath.Dir(path), ".snapshot-")
	if err != nil {
		return err
	}
	args := []string{"save", "-"}
	if kept != "" {
		args = append(args, "--kept="+kept)
	}
	if err = store.Snapshot(ctx, nil, partial, args...); err == nil {
		err = checkSnapshot(partial)
	}
	if err = errors.Join(err, partial.Sync(), partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	s.out.Say(terminal.Good, "Saved %s.", path)
	return nil
}

// checkSnapshot fails unless a file ends in the SHA-256 of the rest, as etcd's snapshots do.
func checkSnapshot(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	sum, recorded, size := sha256.New(), make([]byte, sha256.Size), info.Size()-sha256.Size
	if size > 0 {
		_, sumErr := io.Copy(sum, io.NewSectionReader(file, 0, size))
		if _, err := file.ReadAt(recorded, size); err != nil || sumErr != nil {
			return errors.Join(sumErr, err)
		}
	}
	if !bytes.Equal(sum.Sum(nil), recorded) {
		return errors.New("the snapshot is damaged, cut short or no snapshot: its content doesn't match the SHA-256 at its end")
	}
	return nil
}

func (s *session) storeRestore() *cobra.Command {
	var kept string
	var yes bool
	cmd := &cobra.Command{
		Use: "restore (FILE | --kept NAME)", Short: "Replace the store with a snapshot, and restart the server",
		Long: `Replace the store with a snapshot, and restart the server. Applications keep running.

Nothing changes until the whole snapshot has been checked and unpacked, and from then on the server does the rest.
So this is safe to interrupt, and to run again. The former store is kept on the volume.`,
		Example: `  kubectl vworkspace store restore vworkspace.snapshot
  kubectl vworkspace store restore --kept 20300101T060000Z.snapshot`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (kept == "") == (len(args) == 0) {
				return usageError(cmd, errors.New("name one snapshot: a file, or --kept NAME"))
			}
			var in io.Reader
			name, source := kept, "--kept="+kept
			if kept == "" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer func() { _ = file.Close() }()
				if err := checkSnapshot(file); err != nil {
					return err
				}
				in, name, source = file, args[0], "-"
			}
			if !yes {
				if err := s.confirm(fmt.Sprintf("Put every object of the vWorkspace API, in all namespaces, back as %s has it?", name)); err != nil {
					return err
				}
			}
			return s.withStore(cmd.Context(), func(ctx context.Context, store *storeaccess.Store) error {
				return s.restoreStore(ctx, store, in, source)
			})
		},
	}
	cmd.Flags().StringVar(&kept, "kept", "", "Restore this kept snapshot, as store snapshots names it.")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Don't ask first.")
	return cmd
}

func (s *session) restoreStore(ctx context.Context, store *storeaccess.Store, in io.Reader, source string) error {
	s.errOut.Say(terminal.Busy, "Checking and unpacking the snapshot on the store's volume.")
	if err := store.Snapshot(ctx, in, io.Discard, "stage", source); err != nil {
		return err
	}
	if store.IsScaledDown() {
		s.out.Say(terminal.Good, "Restored. The server is scaled down; start it with: %s",
			s.place().Kubectl("-n "+store.Namespace()+" scale deployment vworkspace-apiserver --replicas=1"))
		return nil
	}
	s.errOut.Say(terminal.Busy, "Waiting for the server to restart on it.")
	if err := store.AwaitRestart(ctx); err != nil {
		return withHint(err, "The snapshot is in place, and the server serves it from its next start. See: %s", s.place().Check())
	}
	s.out.Say(terminal.Good, "Restored. See which instances need a decision: %s", s.place().Check())
	return nil
}
