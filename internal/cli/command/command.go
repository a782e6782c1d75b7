// Package command builds the root command of a long-running program.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/featuregate"
	logsv1 "k8s.io/component-base/logs/api/v1"
	logsjson "k8s.io/component-base/logs/json"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/version"
)

var registerJSON = sync.OnceValue(func() error {
	return logsv1.RegisterLogFormat(logsv1.JSONLogFormat, logsjson.Factory{}, logsv1.LoggingBetaOptions)
})

// New returns a command with --version and Kubernetes' logging flags.
func New(name, short string, run func(context.Context) error) *cobra.Command {
	logging := logsv1.NewLoggingConfiguration()
	gates := featuregate.NewFeatureGate()
	// Registering comes before the flags, which freeze the list of formats.
	setupErr := errors.Join(logsv1.AddFeatureGates(gates), registerJSON())
	command := &cobra.Command{
		Use:               name,
		Short:             short,
		Version:           version.String(),
		Args:              cobra.NoArgs,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(command *cobra.Command, _ []string) error {
			if logging.Format != logsv1.DefaultLogFormat && logging.Format != logsv1.JSONLogFormat {
				return fmt.Errorf("--logging-format must be text or json, not %q", logging.Format)
			}
			if err := errors.Join(setupErr, logsv1.ValidateAndApply(logging, gates)); err != nil {
				return err
			}
			log.SetLogger(klog.Background())
			klog.InfoS("Starting", "version", version.String())
			return run(command.Context())
		},
	}
	command.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	logsv1.AddFlags(logging, command.Flags())
	return command
}

// Execute runs a command and returns the exit code. Its context ends on SIGINT or SIGTERM, and a second signal kills.
func Execute(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	root.SetContext(ctx)
	if found, _, _ := root.Find(os.Args[1:]); found == root {
		return cli.Run(root)
	}
	// A person reads a subcommand's error, where a log collector reads the program's.
	if err := cli.RunNoErrOutput(root); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		return 1
	}
	return 0
}
