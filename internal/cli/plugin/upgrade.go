package plugin

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/input"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// guardFlags are the flags that guard an Upgrade.
type guardFlags struct {
	backupFirst bool
	onFailure   string
}

func (g *guardFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&g.backupFirst, "backup-first", false, "Take a Backup first, and upgrade only if it succeeds.")
	cmd.Flags().StringVar(&g.onFailure, "on-failure", "",
		"The `ACTION` after a failure: Rollback (the default), or RollbackAndRestore, which backs up first and puts the data back too.")
	complete(cmd, "on-failure", cobra.FixedCompletions([]string{"Rollback", "RollbackAndRestore"}, cobra.ShellCompDirectiveNoFileComp))
}

func (g *guardFlags) given() bool { return *g != guardFlags{} }

func (g *guardFlags) applyTo(r *request) {
	r.set("onFailure", g.onFailure)
	if g.backupFirst {
		r.own["backupFirst"] = true
	}
}

func (s *session) upgrade() *cobra.Command {
	var to string
	var latest bool
	var guards guardFlags
	var values input.Values
	cmd := &cobra.Command{
		Use:   "upgrade NAME (--to VERSION | --latest) [flags]",
		Short: "Change an application's chart version or values",
		Long: `Change an application's chart version or values. A failed upgrade is rolled back.

Values from -f and --set are merged into the instance's inline values, and null removes a key.
That needs the right to update the instance.`,
		Example: `  # Upgrade, and wait until the new version is Ready
  kubectl vworkspace upgrade blog --to 1.1.0 --wait

  # See what the newest version that the catalog allows would change
  kubectl vworkspace upgrade blog --latest --diff

  # If it fails, put back both the chart and the data
  kubectl vworkspace upgrade blog --to 2.0.0 --on-failure RollbackAndRestore --wait

  # Change one value and remove another
  kubectl vworkspace upgrade blog --set replicaCount=3 --set ingress.host=null

  # See whether it is allowed, and what it would wait for
  kubectl vworkspace upgrade blog --to 2.0.0 --dry-run=server`,
	}
	cmd.Flags().StringVar(&to, "to", "", "The chart's new `VERSION`.")
	complete(cmd, "to", s.offerFor(func(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) ([]string, error) {
		return s.listedVersions(ctx, func(entry *appsv1alpha1.CatalogEntry) bool { return policy.Pins(entry, instance.Spec.Chart) })
	}))
	cmd.Flags().BoolVar(&latest, "latest", false, "Take the newest version that the catalog knows of and allows.")
	cmd.MarkFlagsMutuallyExclusive("to", "latest")
	guards.addFlags(cmd)
	addValuesFlags(cmd, &values)
	r := newRequest(opsv1alpha1.TypeUpgrade)
	r.prepare = func(context.Context, string) error {
		if to == "" && !latest && !values.Given() && len(r.params) == 0 && r.template == "" {
			return usageError(cmd, errors.New("give a version with --to or --latest, or values with -f or --set"))
		}
		r.set("targetVersion", to)
		if latest {
			r.own["toLatest"] = true
		}
		guards.applyTo(r)
		if !values.Given() {
			return nil
		}
		patch, err := values.Read(s.streams.In)
		r.own["valuesPatch"] = patch
		return err
	}
	return offersDiff(s.requests(cmd, r), r)
}

func (s *session) migrate() *cobra.Command {
	var hook, workflow string
	cmd := &cobra.Command{
		Use:   "migrate NAME (--hook JOB | --workflow TEMPLATE) [flags]",
		Short: "Run a migration: a hook Job of the chart, or an Argo Workflow",
		Example: `  # Run one of the release's hook Jobs again
  kubectl vworkspace migrate blog --hook blog-migrate --wait

  # Run a WorkflowTemplate with an argument
  kubectl vworkspace migrate blog --workflow move-schema --param arguments.batchSize=500`,
	}
	cmd.Flags().StringVar(&hook, "hook", "", "The name of the chart's hook `JOB`, as rendered.")
	cmd.Flags().StringVar(&workflow, "workflow", "", "The name of an Argo Workflow `TEMPLATE`.")
	cmd.MarkFlagsMutuallyExclusive("hook", "workflow")
	r := newRequest(opsv1alpha1.TypeMigration)
	r.prepare = func(context.Context, string) error {
		r.set("hookName", hook)
		r.set("template", workflow)
		switch {
		case hook != "":
			r.suggest(opsv1alpha1.EngineHelmHookJob)
		case workflow != "":
			r.suggest(opsv1alpha1.EngineWorkflow)
		case len(r.params) == 0 && r.template == "":
			return usageError(cmd, errors.New("say what to run, with --hook, --workflow or --template"))
		}
		return nil
	}
	return s.requests(cmd, r)
}
