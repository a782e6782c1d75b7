package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) fleetUpgrade() *cobra.Command {
	var to string
	var stages stageFlags
	var guards guardFlags
	r := &fleetRequest{request: newRequest(opsv1alpha1.TypeUpgrade)}
	cmd := &cobra.Command{
		Use:   "upgrade --catalog-id ID --to (VERSION | latest) [flags]",
		Short: "Roll a version out: a canary, a soak, then batches",
		Long: `Roll a version out: a canary, a soak, then batches.

It shows whom it touches and whom it skips, asks, and follows the roll-out. An instance that fails
to upgrade, or doesn't stay Healthy during a soak, is rolled back, and the roll-out halts.`,
		Example: `  kubectl vworkspace fleet upgrade --catalog-id nextcloud --to 6.6.3

  # Only look: every instance, with its stage or why it is skipped
  kubectl vworkspace fleet upgrade --catalog-id nextcloud --to 6.6.3 --dry-run=server

  # Begin with three of our own, back each instance up, and allow two failures
  kubectl vworkspace fleet upgrade --catalog-id nextcloud --to 6.6.3 --canary 3 \
    --canary-namespace-selector owner=us --backup-first --max-failures 2

  # Automatic updates of everything, inside each tenant's maintenance window
  kubectl vworkspace fleet upgrade --to latest --schedule @daily`,
	}
	s.selects(cmd, r)
	cmd.Flags().StringVar(&to, "to", "", "The chart's new `VERSION`, or latest for the newest that the catalog allows each instance.")
	complete(cmd, "to", s.offer(func(ctx context.Context) ([]string, error) {
		isChosen := func(entry *appsv1alpha1.CatalogEntry) bool { return entry.Name == r.spec.Selector.CatalogID }
		versions, err := s.listedVersions(ctx, isChosen)
		return append(versions, latest+"\tthe newest that the catalog allows"), err
	}))
	stages.addFlags(cmd)
	guards.addFlags(cmd)
	cmd.Flags().BoolVar(&r.despiteWarnings, "despite-warnings", false, "Go ahead although the catalog doesn't list the version.")

	return s.requestsFleet(cmd, r, func() (err error) {
		switch _, notAVersion := chartref.ParseVersion(to); {
		case to == "":
			return errors.New("give a version with --to, or --to latest")
		case strings.EqualFold(to, latest):
			r.own["toLatest"] = true
		case notAVersion != nil:
			return fmt.Errorf("--to must be latest, or an exact version such as 1.2.3, not %q", to)
		case r.spec.Selector.CatalogID == "":
			return errors.New("a version is of one application; name that with --catalog-id")
		default:
			r.own["targetVersion"], r.version = to, to
		}
		guards.applyTo(r.request)
		r.spec.Stages, err = stages.stages()
		return err
	})
}

func (s *session) fleetBackup() *cobra.Command {
	var quiesce quiesceFlags
	var retained retentionFlags
	r := &fleetRequest{request: newRequest(opsv1alpha1.TypeBackup)}
	cmd := &cobra.Command{
		Use:   "backup [--schedule EXPRESSION] [flags]",
		Short: "Back every instance up, now or on a schedule",
		Long: `Back every instance up, now or on a schedule.

The backups belong to the platform: tenants can restore from them, but can't delete them or opt out.
A schedule takes new instances in by itself, and goes on when you have left.`,
		Example: `  # Now, before work on the cluster
  kubectl vworkspace fleet backup

  # Every night, keeping a week of days, a month of weeks and a year of months
  kubectl vworkspace fleet backup --schedule "0 2 * * *" --time-zone Europe/Berlin \
    --keep-daily 7 --keep-weekly 4 --keep-monthly 12`,
	}
	s.selects(cmd, r)
	retained.addFlags(cmd)
	quiesce.addFlags(cmd)
	return s.requestsFleet(cmd, r, func() (err error) {
		if r.spec.Retention, err = retained.retention(cmd); err != nil {
			return err
		}
		return quiesce.applyTo(r.request)
	})
}
