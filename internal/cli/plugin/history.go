package plugin

import (
	"context"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func (s *session) history() *cobra.Command {
	var format output
	cmd := &cobra.Command{
		Use:   "history NAME [flags]",
		Short: "List an application's Operations and edits: who asked, who approved, and the outcome",
		Example: `  kubectl vworkspace history blog

  # The Operations alone, with every field
  kubectl vworkspace history blog -o yaml`,
		ValidArgsFunction: s.completeInstances,
	}
	format.addFlag(cmd)
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		ops, err := s.operationsOf(ctx, name)
		if err != nil {
			return err
		}
		// Operations outlive their instance, so it must exist only to explain an empty list.
		var revisions []appsv1alpha1.Revision
		switch instance, err := s.instances().Get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			revisions = instance.Status.Revisions
		case !follow.IsGone(err) && format == "":
			s.warn("edits are left out: " + err.Error())
		case follow.IsGone(err) && len(ops) == 0:
			return err
		}
		if format != "" {
			objects := make([]runtime.Object, len(ops))
			for i := range ops {
				objects[i] = &ops[i]
			}
			return s.printList(format, objects)
		}
		if len(ops) > 0 || len(revisions) > 0 {
			page := s.out.NewPage()
			view.History(page, ops, revisions, s.clock.Now())
			s.out.Print(page)
		}
		if len(ops) == 0 {
			s.errOut.Say(terminal.Plain, "%s has no Operations.", name)
		}
		return nil
	})
}
