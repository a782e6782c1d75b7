package plugin

import (
	"context"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
)

func (s *session) history() *cobra.Command {
	var format output
	cmd := &cobra.Command{
		Use:   "history NAME [flags]",
		Short: "List an application's Operations: who asked, who approved, and the outcome",
		Example: `  kubectl vworkspace history blog

  # With every field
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
		if len(ops) == 0 {
			if _, err := s.instances().Get(ctx, name, metav1.GetOptions{}); follow.IsGone(err) {
				return err
			}
		}
		switch {
		case format != "":
			objects := make([]runtime.Object, len(ops))
			for i := range ops {
				objects[i] = &ops[i]
			}
			return s.printList(format, objects)
		case len(ops) == 0:
			s.errOut.Say(terminal.Plain, "%s has no Operations.", name)
		default:
			page := s.out.NewPage()
			view.History(page, ops, s.clock.Now())
			s.out.Print(page)
		}
		return nil
	})
}
