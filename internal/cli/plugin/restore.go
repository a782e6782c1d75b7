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

// restoreFlags are the flags that only the restore command has.
type restoreFlags struct {
	from, undo, retainFor string
	yes, inPlace          bool
}

func (s *session) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore NAME (--from OPERATION | --undo OPERATION) [flags]",
		Short: "Restore an application from a backup",
		Long: `Restore an application from a backup, or undo a restore in place.

It shows what the server would run, and asks before it creates the Operation. If the server warns
that the Restore would fail, nothing is created, even with --yes.`,
		Example: `  # Put the application's volumes back as a Backup Operation stored them, and keep the present ones for a week
  kubectl vworkspace restore blog --from blog-backup-x7k2p --in-place --retain-for 168h --wait

  # Put back the volumes that this Restore replaced
  kubectl vworkspace restore blog --undo blog-restore-m4q8z --wait

  # From a Velero backup whose Operation is gone, without the question
  kubectl vworkspace restore blog --engine velero --param backupName=nightly-1 --yes`,
	}
	var f restoreFlags
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "The Backup `OPERATION` to restore. It also chooses the engine.")
	flags.StringVar(&f.undo, "undo", "",
		"Put back the volumes that this Restore `OPERATION` replaced. It implies --in-place, and chooses the engine.")
	flags.BoolVar(&f.inPlace, "in-place", false, "Stop the application and replace its volumes. The present ones are retained.")
	flags.StringVar(&f.retainFor, "retain-for", "",
		"Delete the replaced volumes after this `duration`. By default as the namespace's policy says, or never.")
	flags.BoolVarP(&f.yes, "yes", "y", false, "Don't ask first.")
	for flag, kind := range map[string]opsv1alpha1.OperationType{"from": opsv1alpha1.TypeBackup, "undo": opsv1alpha1.TypeRestore} {
		complete(cmd, flag, s.completeOperations(func(op *opsv1alpha1.Operation) bool {
			return op.Spec.Type == kind && op.Status.Phase == opsv1alpha1.PhaseSucceeded
		}))
	}

	r := newRequest(opsv1alpha1.TypeRestore)
	r.prepare = func(ctx context.Context, target string) error { return s.prepareRestore(ctx, cmd, f, r, target) }
	r.confirm = func(tried *trial) error {
		if f.yes {
			return nil
		}
		return s.confirmRestore(tried, f.undo)
	}
	return s.requests(cmd, r)
}

// prepareRestore turns the flags into parameters and an engine.
func (s *session) prepareRestore(ctx context.Context, cmd *cobra.Command, f restoreFlags, r *request, target string) error {
	isInPlace := f.inPlace || f.undo != ""
	// Either of these may name the backup, or set inPlace.
	hasOtherInput := len(r.params) > 0 || r.template != ""
	switch {
	case f.undo != "" && f.from != "":
		return errors.New("give either --from or --undo: an undo reads no backup")
	case f.undo != "" && cmd.Flags().Changed("in-place") && !f.inPlace:
		return errors.New("--undo is always in place; leave --in-place=false out")
	case f.retainFor != "" && !isInPlace && !hasOtherInput:
		return errors.New("--retain-for needs --in-place: no other restore replaces volumes")
	case f.undo == "" && f.from == "" && !hasOtherInput:
		return s.whichBackup(ctx, target, r.engine, repeatFlags(cmd))
	}
	if isInPlace {
		r.own["inPlace"] = true
	}
	r.set("retainFor", f.retainFor)

	flag, given, parameter, kind := "--from", f.from, "fromOperation", opsv1alpha1.TypeBackup
	if f.undo != "" {
		flag, given, parameter, kind = "--undo", f.undo, "undoOperation", opsv1alpha1.TypeRestore
	}
	if given == "" {
		return nil
	}
	name, err := anOperation().name(given)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	r.set(parameter, name)
	if r.template != "" || r.engine != "" {
		return nil
	}
	source, err := s.operations().Get(ctx, name, metav1.GetOptions{})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", flag, err)
	case source.Spec.Type != kind:
		return fmt.Errorf("%s: %s is of type %s, not a %s", flag, name, source.Spec.Type, kind)
	case kind == opsv1alpha1.TypeBackup && source.Spec.Engine == opsv1alpha1.EngineVolSync:
		return s.fromRepository(target, source, repeatFlags(cmd))
	}
	r.suggest(source.Spec.Engine)
	return nil
}

// confirmRestore asks the user. Undone names the Restore that is to be undone, if one is.
func (s *session) confirmRestore(tried *trial, undone string) error {
	if err := showAdmitted(s.errOut, tried.op); err != nil {
		return err
	}
	for _, wait := range tried.waits {
		s.warn(fmt.Sprintf("this Operation would wait (%s): %s", wait.Reason, wait.Message))
	}
	target := tried.op.Spec.TargetRef.Name
	if undone != "" {
		return s.confirm(fmt.Sprintf("An undo replaces the current data. Put back what Restore %s replaced in %s?", undone, target))
	}
	return s.confirm(fmt.Sprintf("A restore can overwrite current data. Restore %s?", target))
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
