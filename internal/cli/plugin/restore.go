package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var releaseChoices = []string{"Keep", "Revert"}

// restoreFlags are the flags that only the restore command has.
type restoreFlags struct {
	from, undo, retainFor, release string
	yes, inPlace, restoreSecrets   bool
}

func (s *session) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore NAME (--from latest|POINT|OPERATION | --undo OPERATION) [flags]",
		Short: "Restore an application from a backup",
		Long: `Restore an application from a backup, or undo a restore in place.

It shows what the server would run, and asks before it creates the Operation. If the server warns
that the Restore would fail, nothing is created, even with --yes.`,
		Example: `  # Put the application's volumes back as its newest backup has them, and keep the present ones for a week
  kubectl vworkspace restore blog --from latest --retain-for 168h --wait

  # Go back to an older backup with its chart version, values and Secrets
  kubectl vworkspace backups blog
  kubectl vworkspace restore blog --from nightly-3f9a1c07b2e4 --release Revert --wait

  # Put back all that this Restore replaced
  kubectl vworkspace restore blog --undo blog-restore-m4q8z --wait

  # From a Backup Operation, without the question
  kubectl vworkspace restore blog --from blog-backup-x7k2p --in-place --yes`,
	}
	var f restoreFlags
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "The `BACKUP`: latest, a RestorePoint or a Backup Operation. It also chooses the engine.")
	flags.StringVar(&f.undo, "undo", "",
		"Put back what this Restore `OPERATION` replaced. It implies --in-place, and chooses the engine.")
	flags.BoolVar(&f.inPlace, "in-place", false,
		"Stop the application and replace its volumes. The present ones are retained. It is the default for latest and a RestorePoint.")
	flags.StringVar(&f.release, "release", "",
		"The `CHOICE` to Keep the instance's chart version and values, or to Revert them to the backup's. It implies --in-place.")
	flags.BoolVar(&f.restoreSecrets, "restore-secrets", false,
		"Put the release's Secrets back with the data. It is the default with --release Revert, and implies --in-place.")
	flags.StringVar(&f.retainFor, "retain-for", "",
		"Delete the replaced volumes after this `duration`. By default as the namespace's policy says, or never.")
	flags.BoolVarP(&f.yes, "yes", "y", false, "Don't ask first.")
	complete(cmd, "from", s.completeBackups)
	complete(cmd, "undo", s.completeSucceeded(opsv1alpha1.TypeRestore))
	complete(cmd, "release", cobra.FixedCompletions(releaseChoices, cobra.ShellCompDirectiveNoFileComp))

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
	// Either of these may name the backup, or set inPlace.
	hasOtherInput := len(r.params) > 0 || r.template != ""
	choosesSecrets, choosesPlace := cmd.Flags().Changed("restore-secrets"), cmd.Flags().Changed("in-place")
	isBeyondVolumes := f.release != "" || choosesSecrets
	release, err := choose("--release", f.release, releaseChoices)
	switch {
	case err != nil:
		return err
	case f.undo != "" && f.from != "":
		return errors.New("give either --from or --undo: an undo reads no backup")
	case f.undo != "" && isBeyondVolumes:
		return errors.New("--undo puts back all that its Restore replaced; leave --release and --restore-secrets out")
	case (f.undo != "" || isBeyondVolumes) && choosesPlace && !f.inPlace:
		return errors.New("--undo, --release and --restore-secrets are always in place; leave --in-place=false out")
	case f.undo == "" && f.from == "" && !hasOtherInput:
		return s.whichBackup(ctx, target, r.engine, repeatFlags(cmd))
	}
	var point *opsv1alpha1.RestorePoint
	if f.from != "" {
		if point, err = s.pointNamedBy(ctx, r, target, f.from); err != nil {
			return fmt.Errorf("--from: %w", err)
		}
	}
	// The parameter pvc asks for a copy beside the application.
	isInPlaceByDefault := point != nil && !choosesPlace && r.template == "" && !r.hasParam("pvc") && !r.hasParam("inPlace")
	isInPlace := f.inPlace || f.undo != "" || isBeyondVolumes || isInPlaceByDefault
	if f.retainFor != "" && !isInPlace && !hasOtherInput {
		return errors.New("--retain-for needs --in-place: no other restore replaces volumes")
	}
	if isInPlace {
		r.own["inPlace"] = true
	}
	if choosesSecrets {
		r.own["restoreSecrets"] = f.restoreSecrets
	}
	r.set("release", release)
	r.set("retainFor", f.retainFor)
	if point != nil {
		return s.fromPoint(ctx, r, target, point)
	}
	return s.fromOperation(ctx, cmd, f, r, target)
}

// fromOperation makes a request restore the Backup that --from names, or undo the Restore that --undo does.
func (s *session) fromOperation(ctx context.Context, cmd *cobra.Command, f restoreFlags, r *request, target string) error {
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
	if r.choosesEngine() {
		return nil
	}
	source, err := s.operations().Get(ctx, name, metav1.GetOptions{})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", flag, err)
	case source.Spec.Type != kind:
		return fmt.Errorf("%s: %s is of type %s, not a %s", flag, name, source.Spec.Type, kind)
	case kind == opsv1alpha1.TypeBackup && source.Spec.Engine == opsv1alpha1.EngineVolSync:
		point := source.Status.Outputs["restorePoint"]
		if point == "" {
			return s.fromRepository(target, source, repeatFlags(cmd))
		}
		delete(r.own, parameter)
		r.set("restorePoint", point)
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

// fromRepository shows how to restore a VolSync Backup that names no restore point. It doesn't run that command:
// VolSync picks a snapshot by time, and takes an older one if this Backup's has been forgotten.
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
