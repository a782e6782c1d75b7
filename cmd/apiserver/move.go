package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/crdmove"
)

func moveCommand() *cobra.Command {
	var options crdmove.Options
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	move := &cobra.Command{
		Use:   "move-from-crds --dir FOLDER",
		Short: "Move a cluster from the CRD-based operator, or resume that move",
		Long: "Saves the operator's objects, stops it, deletes its CRDs, waits for you to install the chart, and loads the objects.\n" +
			"Applications keep running. After any interruption, run the same command again. See docs/moving-from-crds.md.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.Dir == "" {
				return errors.New("set --dir to a folder that will last: for a while it holds the only copy of the objects")
			}
			if options.Wait <= 0 {
				return errors.New("--wait must be above zero, such as 30m")
			}
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
			if err != nil {
				return fmt.Errorf("finding the cluster (set --kubeconfig): %w", err)
			}
			// Requests go one at a time, and listing every kind would warn of each deprecated one.
			config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
			options.Out = command.OutOrStdout()
			return crdmove.Run(command.Context(), config, options)
		},
	}
	flags := move.Flags()
	flags.StringVar(&options.Dir, "dir", "", "The folder that the objects are saved in. Give the same one to resume.")
	flags.BoolVar(&options.DryRun, "dry-run", false, "Print the plan, and change nothing.")
	flags.DurationVar(&options.Wait, "wait", 30*time.Minute, "How long to wait for the chart's installation, or for any other step.")
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "Path to an administrator's kubeconfig. By default $KUBECONFIG or ~/.kube/config.")
	flags.StringVar(&overrides.CurrentContext, "context", "", "The kubeconfig context to use.")
	return move
}
