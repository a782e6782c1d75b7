package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var backupScopes = []string{"Application", "Namespace"}

func (s *session) backup() *cobra.Command {
	var scope string
	cmd := &cobra.Command{
		Use:   "backup NAME [flags]",
		Short: "Back an application up",
		Example: `  # Back up with the engine that the instance declares, and wait
  kubectl vworkspace backup blog --wait

  # With Velero, and without the rest of the namespace
  kubectl vworkspace backup blog --engine velero --scope Application

  # Keep a Velero backup for 90 days, under a name of your own
  kubectl vworkspace backup blog --engine velero --param ttl=90d --name before-move`,
	}
	cmd.Flags().StringVar(&scope, "scope", "", "The `SCOPE` of a Velero backup: Application, or Namespace, which is the default.")
	complete(cmd, "scope", cobra.FixedCompletions(backupScopes, cobra.ShellCompDirectiveNoFileComp))

	r := newRequest(opsv1alpha1.TypeBackup)
	r.prepare = func(context.Context, string) error {
		if scope == "" {
			return nil
		}
		i := slices.IndexFunc(backupScopes, func(known string) bool { return strings.EqualFold(known, scope) })
		if i < 0 {
			return fmt.Errorf("--scope: %q is no scope; choose %s", scope, strings.Join(backupScopes, " or "))
		}
		r.set("scope", backupScopes[i])
		return nil
	}
	return s.requests(cmd, r)
}
