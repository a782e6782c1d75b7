package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) schedule() *cobra.Command {
	var spec opsv1alpha1.OperationScheduleSpec
	var keep, keepFailed int32
	var deleteBackups bool
	var quiesce quiesceFlags
	var upgrade scheduledUpgrade
	var retained retentionFlags
	r := newRequest(opsv1alpha1.TypeBackup)
	cmd := &cobra.Command{
		Use:   "schedule NAME --cron EXPRESSION [flags]",
		Short: "Run a backup, or another Operation, at set times",
		Long: `Run a backup, or another Operation, at set times.

Each Operation is requested in your name. To list, suspend or delete schedules, use
kubectl get, patch and delete on operationschedules.`,
		Example: `  # Back up every night, and keep a week of days and a year of months
  kubectl vworkspace schedule blog --cron "0 2 * * *" --time-zone Europe/Berlin --keep-daily 7 --keep-monthly 12

  # Upgrade to the newest allowed version every Saturday, if there is one
  kubectl vworkspace schedule blog --cron "0 3 * * 6" --latest --on-failure RollbackAndRestore

  # Run an administrator's command every Sunday
  kubectl vworkspace schedule blog --cron @weekly --type RunCommand --template vacuum`,
	}
	flags := cmd.Flags()
	flags.StringVar(&spec.Schedule, "cron", "", "When to run, as a cron `EXPRESSION` of five fields.")
	flags.StringVar(&spec.TimeZone, "time-zone", "", "The expression's IANA time `ZONE`. By default UTC.")
	flags.StringVar((*string)(&r.kind), "type", string(r.kind), "The Operations' `TYPE`.")
	complete(cmd, "type", cobra.FixedCompletions(typeNames(), cobra.ShellCompDirectiveNoFileComp))
	flags.Int32Var(&keep, "keep", 3, "How many succeeded Operations to keep.")
	flags.Int32Var(&keepFailed, "keep-failed", 1, "How many failed or cancelled Operations to keep.")
	flags.BoolVar(&deleteBackups, "delete-backups", false, "Delete a backup's stored data with its Operation, so that only the kept ones remain.")
	retained.addFlags(cmd)
	quiesce.addFlags(cmd)
	upgrade.addFlags(cmd)
	s.describes(cmd, r)
	flags.StringVar(&r.name, "name", "", "The schedule's `NAME`. By default the instance's, followed by the type.")
	r.dryRun.addFlag(cmd)
	r.output.addFlag(cmd)

	return s.takes(cmd, anInstance(), func(ctx context.Context, target string) (err error) {
		if spec.Schedule == "" {
			return usageError(cmd, errors.New(`say when, with --cron, such as --cron "0 2 * * *"`))
		}
		kind, known := parseType(string(r.kind))
		if !known {
			return usageError(cmd, fmt.Errorf("--type can't be %q; the types are %s", r.kind, strings.Join(typeNames(), ", ")))
		}
		r.kind = kind
		if err := upgrade.applyTo(r, flags.Changed("type")); err != nil {
			return usageError(cmd, err)
		}
		if err := quiesce.applyTo(r); err != nil {
			return err
		}
		switch spec.Retention, err = retained.retention(cmd); {
		case err != nil:
			return usageError(cmd, err)
		case spec.Retention != nil && r.kind != opsv1alpha1.TypeBackup:
			return usageError(cmd, fmt.Errorf("--keep-last, --keep-daily and the like are for a Backup, not a %s", r.kind))
		case spec.Retention != nil && deleteBackups:
			return usageError(cmd, errors.New("--delete-backups would delete backups that the retention keeps; give only one of the two"))
		}
		if spec.Operation, err = s.spec(ctx, r, target); err != nil {
			return err
		}
		spec.SuccessfulHistoryLimit, spec.FailedHistoryLimit = &keep, &keepFailed
		if deleteBackups {
			spec.Operation.DeletionPolicy = opsv1alpha1.DeletionPolicyDelete
		}
		name := cmp.Or(r.name, withSuffix(strings.ReplaceAll(target, ".", "-"), "-"+r.kind.Subresource()))
		schedule := &opsv1alpha1.OperationSchedule{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}, Spec: spec}
		if r.dryRun != dryRunClient {
			schedule, err = s.client.OpsV1alpha1().OperationSchedules(s.namespace).Create(ctx, schedule, r.createOptions())
			if apierrors.IsAlreadyExists(err) {
				return withHint(err, "Choose another name with --name, or change that schedule with kubectl edit.")
			} else if err != nil {
				return err
			}
		}
		return s.print(r.output, r.verb("created"), schedule)
	})
}

// scheduledUpgrade is the flags of a schedule of Upgrades.
type scheduledUpgrade struct {
	latest bool
	guards guardFlags
}

func (u *scheduledUpgrade) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&u.latest, "latest", false, "Upgrade to the newest version that the catalog allows. Implies --type Upgrade.")
	u.guards.addFlags(cmd)
}

func (u *scheduledUpgrade) applyTo(r *request, typeIsGiven bool) error {
	if u.latest && !typeIsGiven {
		r.kind = opsv1alpha1.TypeUpgrade
	}
	if (u.latest || u.guards.given()) && r.kind != opsv1alpha1.TypeUpgrade {
		return fmt.Errorf("--latest, --backup-first and --on-failure are for an Upgrade, not a %s", r.kind)
	}
	if u.latest {
		r.own["toLatest"] = true
	}
	u.guards.applyTo(r)
	return nil
}
