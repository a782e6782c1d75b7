// Package command builds the root command of a long-running program.
package command

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/component-base/featuregate"
	logsv1 "k8s.io/component-base/logs/api/v1"
	logsjson "k8s.io/component-base/logs/json"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/version"
)

// New returns a command with --version and Kubernetes' logging flags. The context of run ends on SIGINT or SIGTERM.
func New(name, short string, run func(context.Context) error) *cobra.Command {
	logging := logsv1.NewLoggingConfiguration()
	gates := featuregate.NewFeatureGate()
	// Registering comes before the flags, which freeze the list of formats.
	setupErr := errors.Join(logsv1.AddFeatureGates(gates), logsv1.RegisterLogFormat(logsv1.JSONLogFormat, logsjson.Factory{}, logsv1.LoggingBetaOptions))
	command := &cobra.Command{
		Use:     name,
		Short:   short,
		Version: version.String(),
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := errors.Join(setupErr, logsv1.ValidateAndApply(logging, gates)); err != nil {
				return err
			}
			log.SetLogger(klog.Background())
			klog.InfoS("Starting", "version", version.String())
			return run(signals.SetupSignalHandler())
		},
	}
	command.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	logsv1.AddFlags(logging, command.Flags())
	return command
}
