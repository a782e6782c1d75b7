package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsclient "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned/typed/ops/v1alpha1"
)

// latest stands for an instance's newest restore point in --from.
const latest = "latest"

func (s *session) backups() *cobra.Command {
	var format output
	var all bool
	cmd := &cobra.Command{
		Use:   "backups NAME [flags]",
		Short: "List the backups that an application can be restored from",
		Long: `List the backups that an application can be restored from, the newest first. It works for a
deleted instance too.

OFFSITE says whether a backup survives the loss of the storage system, and CONSISTENCY how the
application was paused for it. Only one that HOLDS the Application can be cloned or recovered.
FLEET names the FleetOperation that took it; only the platform can pin or delete such a one.`,
		Example: `  kubectl vworkspace backups blog

  # Also those that can't be restored, with the reason
  kubectl vworkspace backups blog --all`,
		ValidArgsFunction: s.completeBackedUp,
	}
	cmd.Flags().BoolVar(&all, "all", false, "Also list the backups that can't be restored.")
	format.addFlag(cmd)
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		stored, err := s.pointsOf(ctx, name)
		if err != nil {
			return err
		}
		if len(stored) == 0 {
			if _, err := s.instances().Get(ctx, name, metav1.GetOptions{}); follow.IsGone(err) {
				return withHint(err, "It has no backups here either. If its namespace was lost, an administrator can run: %s",
					s.command("recover", name))
			}
		}
		listed := points.Filter(stored, func(point *opsv1alpha1.RestorePoint) bool {
			return all || points.WhyNotRestorable(point, s.clock.Now()) == ""
		})
		if err := s.printPoints(format, name, listed); err != nil {
			return err
		}
		if left := len(stored) - len(listed); left > 0 {
			s.errOut.Say(terminal.Faint, "%d more can't be restored. To see why: %s", left, s.command("backups", name, "--all"))
		}
		return nil
	})
}

func (s *session) printPoints(format output, instance string, listed []opsv1alpha1.RestorePoint) error {
	switch {
	case format != "":
		return s.printList(format, asObjects(policy.Pointers(listed)))
	case len(listed) == 0:
		s.errOut.Say(terminal.Plain, "%s has no backup that can be restored. %s", instance, s.howToBackUp(instance))
	default:
		page := s.out.NewPage()
		view.Points(page, listed, s.clock.Now())
		s.out.Print(page)
	}
	return nil
}

func (s *session) howToBackUp(instance string) string {
	return "To take one: " + s.command("backup", instance, "--wait")
}

func (s *session) restorePoints() opsclient.RestorePointInterface {
	return s.client.OpsV1alpha1().RestorePoints(s.namespace)
}

// pointsOf lists an instance's restore points, the newest first.
func (s *session) pointsOf(ctx context.Context, instance string) ([]opsv1alpha1.RestorePoint, error) {
	selector := fields.OneTermEqualSelector("status.source.instance", instance).String()
	list, err := s.restorePoints().List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return nil, err
	}
	points.Sort(list.Items)
	return list.Items, nil
}

// pointName reads the flag --from of a command that takes no Operation there. For the newest point it returns "".
func pointName(from string) (string, error) {
	if from == latest {
		return "", nil
	}
	name, err := aRestorePoint().name(from)
	if err != nil {
		return "", fmt.Errorf("--from: %w", err)
	}
	return name, nil
}

// completeBackedUp offers the instances that have restore points, deleted ones too.
func (s *session) completeBackedUp(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return firstArgument(s.offer(func(ctx context.Context) ([]string, error) {
		list, err := s.restorePoints().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, point := range list.Items {
			names = append(names, point.Status.Source.Instance)
		}
		return names, nil
	}))(cmd, args, prefix)
}

// completePoints offers the restorable points of the instance that the command names.
func (s *session) completePoints(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return s.offer(func(ctx context.Context) ([]string, error) {
		if len(args) == 0 {
			return nil, nil
		}
		instance, err := anInstance().name(args[0])
		if err != nil {
			return nil, err
		}
		stored, err := s.pointsOf(ctx, instance)
		var names []string
		for _, point := range stored {
			if points.WhyNotRestorable(&point, s.clock.Now()) == "" {
				names = append(names, point.Name+"\t"+view.DescribePoint(&point, s.clock.Now()), latest+"\tthe newest restore point")
			}
		}
		return names, err
	})(cmd, args, prefix)
}
