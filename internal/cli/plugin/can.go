package plugin

import (
	"context"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (s *session) can() *cobra.Command {
	var format output
	cmd := &cobra.Command{
		Use:   "can NAME [flags]",
		Short: "Show which Operations you may run on an application, and why not",
		Example: `  kubectl vworkspace can blog

  # Only the templates that are allowed
  kubectl vworkspace can blog -o name

  # What someone else may run
  kubectl vworkspace can blog --as alice`,
		ValidArgsFunction: s.completeInstances,
	}
	format.addFlag(cmd)
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		capabilities, err := s.instances().GetCapabilities(ctx, name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case format == "name":
			var allowed []runtime.Object
			for _, item := range capabilities.Items {
				if item.Allowed {
					allowed = append(allowed, &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{Name: item.Template}})
				}
			}
			return s.printList(format, allowed)
		case format != "":
			return s.print(format, "", capabilities)
		}
		page := s.out.NewPage()
		page.Table(capabilityRows(capabilities.Items)...)
		s.out.Print(page)
		return nil
	})
}

// capabilityRows puts what is allowed first.
func capabilityRows(items []appsv1alpha1.Capability) []terminal.Row {
	allowed := []terminal.Row{terminal.Header("TEMPLATE", "TYPE", "ALLOWED", "NOTE")}
	var refused []terminal.Row
	for _, item := range items {
		row := terminal.Row{{Text: item.Template}, {Text: item.Type}}
		switch {
		case !item.Allowed:
			refused = append(refused, append(row, terminal.Text{Style: terminal.Bad, Text: "no"}, terminal.Text{Text: item.Message}))
		case item.RequiresApproval:
			allowed = append(allowed, append(row, terminal.Text{Style: terminal.Warn, Text: "yes"}, terminal.Text{Text: "needs a second person's approval"}))
		default:
			allowed = append(allowed, append(row, terminal.Text{Style: terminal.Good, Text: "yes"}, terminal.Text{}))
		}
	}
	return append(allowed, refused...)
}

// canExplains reports whether a refusal is about what the user may run here, which the can command lists.
func canExplains(err error) bool {
	switch refusal.Cause(err).Type {
	case opsv1alpha1.CauseNamespaceNotGated, opsv1alpha1.CauseTemplateNotAllowed, opsv1alpha1.CauseTypeNotAllowed,
		opsv1alpha1.CauseCapabilityMissing, opsv1alpha1.CauseChildrenNotAllowed, opsv1alpha1.CauseRightMissing:
		return true
	case "":
		// kube-apiserver refuses a user without the ordinary verb itself, and gives no cause.
		return apierrors.IsForbidden(err)
	}
	return false
}
