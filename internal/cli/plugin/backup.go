package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) backup() *cobra.Command {
	return s.requests(&cobra.Command{
		Use:   "backup NAME [flags]",
		Short: "Back an application up",
		Example: `  # Back up with the engine that the instance declares, and wait
  kubectl vworkspace backup blog --wait

  # Keep a Velero backup for 90 days, under a name of your own
  kubectl vworkspace backup blog --engine velero --param ttl=90d --name before-move`,
	}, newRequest(opsv1alpha1.TypeBackup))
}

func (s *session) restore() *cobra.Command {
	var from string
	var yes, inPlace bool
	cmd := &cobra.Command{
		Use:   "restore NAME --from OPERATION [flags]",
		Short: "Restore an application from a backup",
		Long: `Restore an application from a backup.

It shows what the server would run, and asks before it creates the Operation. If the server warns
that the Restore would fail, nothing is created, even with --yes.`,
		Example: `  # Put the application's volumes back as a Backup Operation stored them
  kubectl vworkspace restore blog --from blog-backup-x7k2p --in-place --wait

  # From a Velero backup whose Operation is gone, without the question
  kubectl vworkspace restore blog --engine velero --param backupName=nightly-1 --yes`,
	}
	cmd.Flags().StringVar(&from, "from", "", "The Backup `OPERATION` to restore. It also chooses the engine.")
	cmd.Flags().BoolVar(&inPlace, "in-place", false, "Stop the application and replace its volumes. The present ones are retained.")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Don't ask first.")
	complete(cmd, "from", s.completeOperations(func(op *opsv1alpha1.Operation) bool {
		return op.Spec.Type == opsv1alpha1.TypeBackup && op.Status.Phase == opsv1alpha1.PhaseSucceeded
	}))

	r := newRequest(opsv1alpha1.TypeRestore)
	r.prepare = func(ctx context.Context, target string) error {
		if inPlace {
			r.own["inPlace"] = true
		}
		if from == "" && len(r.params) == 0 && r.template == "" {
			return s.whichBackup(ctx, target, r.engine, repeatFlags(cmd))
		}
		if from == "" {
			return nil
		}
		name, err := anOperation().name(from)
		if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		r.set("fromOperation", name)
		if r.template != "" || r.engine != "" {
			return nil
		}
		backup, err := s.operations().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		if backup.Spec.Type != opsv1alpha1.TypeBackup {
			return fmt.Errorf("--from: %s is of type %s, not a Backup", name, backup.Spec.Type)
		}
		if backup.Spec.Engine == opsv1alpha1.EngineVolSync {
			return s.fromRepository(target, backup, repeatFlags(cmd))
		}
		r.suggest(backup.Spec.Engine)
		return nil
	}
	r.confirm = func(tried *trial) error {
		if yes {
			return nil
		}
		return s.confirmRestore(tried)
	}
	return s.requests(cmd, r)
}

func (s *session) confirmRestore(tried *trial) error {
	if err := showAdmitted(s.errOut, tried.op); err != nil {
		return err
	}
	for _, wait := range tried.waits {
		s.warn(fmt.Sprintf("this Operation would wait (%s): %s", wait.Reason, wait.Message))
	}
	return s.confirm(fmt.Sprintf("A restore can overwrite current data. Restore %s?", tried.op.Spec.TargetRef.Name))
}

// repeatFlags returns the command's own flags as the user gave them, for a command that we suggest.
// Without --in-place or --dry-run it would do something else. --yes is left out: the user has not seen that backup yet.
func repeatFlags(cmd *cobra.Command) []string {
	var words []string
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || flag.Name == "from" || flag.Name == "yes" {
			return
		}
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			if flag.Value.Type() == "bool" && value == "true" {
				words = append(words, "--"+flag.Name)
			} else {
				words = append(words, "--"+flag.Name+"="+view.Quote(value))
			}
		}
	})
	return words
}

// fromRepository shows how to restore a VolSync Backup. It doesn't run that command: VolSync
// picks a snapshot by time, and takes an older one if this Backup's has been forgotten.
func (s *session) fromRepository(target string, backup *opsv1alpha1.Operation, flags []string) error {
	status := backup.Status
	if status.Phase != opsv1alpha1.PhaseSucceeded || status.FinishedAt == nil || status.Admitted == nil || status.Admitted.Parameters == nil {
		return fmt.Errorf("--from: Backup %s has not succeeded", backup.Name)
	}
	var parameters struct {
		Repository struct {
			SecretName string `json:"secretName"`
		} `json:"repository"`
	}
	if err := json.Unmarshal(status.Admitted.Parameters.Raw, &parameters); err != nil {
		return fmt.Errorf("--from: reading the parameters of %s: %w", backup.Name, err)
	}
	words := []string{
		"restore", target, "--engine", string(opsv1alpha1.EngineVolSync),
		"-p", "repository.secretName=" + parameters.Repository.SecretName,
		"-p", "restoreAsOf=" + status.FinishedAt.UTC().Format(time.RFC3339),
	}
	words = append(words, flags...)
	return withHint(errors.New("--from: volsync restores by repository and time, not by Operation"),
		"For the snapshot of %s, or an older one if retain has forgotten it: %s", backup.Name, s.command(words...))
}

// whichBackup never chooses for the user: the newest backup may hold the very damage to be undone.
func (s *session) whichBackup(ctx context.Context, target, engine string, flags []string) error {
	missing := errors.New("name the backup with --from, or with --param")
	ops, err := s.operationsOf(ctx, target)
	ops = slices.DeleteFunc(ops, func(op opsv1alpha1.Operation) bool { return engine != "" && string(op.Spec.Engine) != engine })
	if last := view.LastBackup(ops, opsv1alpha1.PhaseSucceeded); err == nil && last != nil {
		return withHint(missing, "For the last good one: %s", s.command(append([]string{"restore", target, "--from", last.Name}, flags...)...))
	}
	return withHint(missing, "To list the Operations: %s", s.command("history", target))
}
