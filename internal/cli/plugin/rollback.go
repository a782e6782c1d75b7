package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) rollback() *cobra.Command {
	var to int64
	var guards guardFlags
	cmd := &cobra.Command{
		Use:   "rollback NAME [--to REVISION] [flags]",
		Short: "Go back to an earlier chart version and values",
		Long: `Go back to the chart version and values of an earlier revision, by an Upgrade. history lists
the revisions.

The data stays as it is. If the newer version has migrated it, restore a backup with
--release Revert instead.`,
		Example: `  # Undo the last change
  kubectl vworkspace rollback blog --wait

  # See what going back to revision 3 would change
  kubectl vworkspace rollback blog --to 3 --diff`,
	}
	cmd.Flags().Int64Var(&to, "to", 0, "The `REVISION`'s number. By default the last deployed one that differs from the present.")
	complete(cmd, "to", s.offerFor(completeRevisions))
	guards.addFlags(cmd)
	r := newRequest(opsv1alpha1.TypeUpgrade)
	r.prepare = func(ctx context.Context, name string) (err error) {
		if !cmd.Flags().Changed("to") {
			if to, err = s.formerRevision(ctx, name); err != nil {
				return err
			}
		} else if to < 1 {
			return usageError(cmd, errors.New("--to takes the number of a revision, from 1 up"))
		}
		r.own["toRevision"] = to
		guards.applyTo(r)
		return nil
	}
	return offersDiff(s.requests(cmd, r), r)
}

// formerRevision chooses the last deployed revision whose chart or values differ from those in the spec.
func (s *session) formerRevision(ctx context.Context, name string) (int64, error) {
	instance, err := s.instances().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	revisions := instance.Status.Revisions
	for _, revision := range slices.Backward(revisions) {
		if present := revisions[len(revisions)-1]; revision.Outcome == appsv1alpha1.RevisionDeployed && revision.Digest != present.Digest {
			s.errOut.Say(terminal.Plain, "The way back is revision %d, with version %s.", revision.Number, revision.Version)
			return revision.Number, nil
		}
	}
	return 0, withHint(fmt.Errorf("%s has no earlier revision that was deployed and differs from the present", name),
		"See: %s", s.command("history", name))
}

func completeRevisions(_ context.Context, instance *appsv1alpha1.ApplicationInstance) ([]string, error) {
	var numbers []string
	for _, revision := range instance.Status.Revisions {
		numbers = append(numbers, fmt.Sprintf("%d\t%s, %s", revision.Number, revision.Version, revision.Outcome))
	}
	return numbers, nil
}
