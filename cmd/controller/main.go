// The controller command runs the controllers behind the vWorkspace API.
package main

import (
	"os"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/featuregate"
	logsv1 "k8s.io/component-base/logs/api/v1"
	logsjson "k8s.io/component-base/logs/json"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/version"
)

func main() {
	os.Exit(cli.Run(newCommand()))
}

func newCommand() *cobra.Command {
	opts := newOptions()
	command := &cobra.Command{
		Use:     "vworkspace-controller",
		Short:   "Install the applications and run the operations of the vWorkspace API",
		Version: version.String(),
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := opts.validate(); err != nil {
				return err
			}
			if err := startLogging(opts.logging); err != nil {
				return err
			}
			return run(signals.SetupSignalHandler(), opts)
		},
	}
	command.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	opts.addFlags(command.Flags())
	return command
}

func startLogging(config *logsv1.LoggingConfiguration) error {
	gates := featuregate.NewFeatureGate()
	if err := logsv1.AddFeatureGates(gates); err != nil {
		return err
	}
	if err := logsv1.RegisterLogFormat(logsv1.JSONLogFormat, logsjson.Factory{}, logsv1.LoggingBetaOptions); err != nil {
		return err
	}
	if err := logsv1.ValidateAndApply(config, gates); err != nil {
		return err
	}
	log.SetLogger(klog.Background())
	return nil
}
