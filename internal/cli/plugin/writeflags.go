package plugin

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dryRun is the flag --dry-run.
type dryRun string

const (
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (d *dryRun) String() string { return string(*d) }
func (*dryRun) Type() string     { return "mode" }

// Set implements pflag.Value.
func (d *dryRun) Set(mode string) error {
	switch dryRun(mode) {
	case dryRunClient, dryRunServer:
		*d = dryRun(mode)
	case "none":
		*d = ""
	default:
		return errors.New("choose client, server or none")
	}
	return nil
}

func (d *dryRun) addFlag(cmd *cobra.Command) {
	cmd.Flags().Var(d, "dry-run", "Change nothing. With client the request isn't sent; with server it is checked, but not stored.")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = string(dryRunClient)
	complete(cmd, "dry-run", cobra.FixedCompletions([]string{"client", "server", "none"}, cobra.ShellCompDirectiveNoFileComp))
}

// writeFlags are the flags of every command that writes.
type writeFlags struct {
	output  output
	dryRun  dryRun
	wait    bool
	timeout time.Duration
}

// addFlags adds the flags. until ends the sentence "Wait until".
func (w *writeFlags) addFlags(cmd *cobra.Command, until string) {
	w.addWaitFlags(cmd, until)
	w.dryRun.addFlag(cmd)
	w.output.addFlag(cmd)
}

// addWaitFlags adds --wait, whose default is the field's value, and --timeout.
func (w *writeFlags) addWaitFlags(cmd *cobra.Command, until string) {
	flags := cmd.Flags()
	flags.BoolVar(&w.wait, "wait", w.wait, "Wait until "+until+", and show the progress. Ctrl-C stops only the waiting.")
	flags.DurationVar(&w.timeout, "timeout", 0, "Give up --wait after this long, such as 10m. The work goes on. By default there is no limit.")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case w.timeout < 0:
			return usageError(cmd, fmt.Errorf("--timeout can't be negative, as %s is", w.timeout))
		case w.timeout > 0 && !w.wait:
			return usageError(cmd, errors.New("--timeout limits --wait; pass that too"))
		}
		return nil
	}
}

func (w *writeFlags) waits() bool { return w.wait && w.dryRun == "" }

func (w *writeFlags) serverDryRun() []string {
	if w.dryRun == dryRunServer {
		return []string{metav1.DryRunAll}
	}
	return nil
}

func (w *writeFlags) createOptions() metav1.CreateOptions {
	return metav1.CreateOptions{FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: w.serverDryRun()}
}

func (w *writeFlags) patchOptions() metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: fieldManager, DryRun: w.serverDryRun()}
}

func (w *writeFlags) verb(done string) string {
	switch w.dryRun {
	case dryRunClient:
		return done + " (dry run)"
	case dryRunServer:
		return done + " (server dry run)"
	}
	return done
}
