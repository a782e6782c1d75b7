package plugin

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned/scheme"
)

// output is the flag -o.
type output string

func (o *output) String() string { return string(*o) }
func (*output) Type() string     { return "format" }

// Set refuses an unknown format at once, so that no command fails after it has written.
func (o *output) Set(format string) error {
	*o = output(format)
	_, err := o.flags("").ToPrinter()
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		return errors.New("choose yaml, json, name, jsonpath=... or go-template=... as the format")
	}
	return err
}

func (o *output) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(o, "output", "o", "Print as yaml, json, name, jsonpath=... or go-template=...")
	complete(cmd, "output", cobra.FixedCompletions([]string{"yaml", "json", "name"}, cobra.ShellCompDirectiveNoFileComp))
}

func (o *output) flags(verb string) *genericclioptions.PrintFlags {
	return genericclioptions.NewPrintFlags(verb).WithDefaultOutput(string(*o))
}

// print writes an object in the format. Without one it writes the object's name and the verb.
func (s *session) print(format output, verb string, object runtime.Object) error {
	printable, err := toUnstructured(object)
	if err != nil {
		return err
	}
	return format.write(s.streams.Out, verb, printable)
}

// printList writes objects as the List that kubectl get would.
func (s *session) printList(format output, objects []runtime.Object) error {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind("List")
	for _, object := range objects {
		item, err := toUnstructured(object)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, *item)
	}
	return format.write(s.streams.Out, "", list)
}

func (o *output) write(out io.Writer, verb string, object runtime.Unstructured) error {
	printer, err := o.flags(verb).ToPrinter()
	if err != nil {
		return err
	}
	return printer.PrintObj(object, out)
}

// toUnstructured gives printers what kubectl gives them. From a typed object, jsonpath rounds 64-bit integers.
func toUnstructured(object runtime.Object) (*unstructured.Unstructured, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(kinds[0])
	// A manifest that was never sent has an empty status, which is only noise.
	if status, _, _ := unstructured.NestedMap(content, "status"); len(status) == 0 {
		delete(content, "status")
	}
	return converted, nil
}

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
	flags := cmd.Flags()
	flags.BoolVar(&w.wait, "wait", false, "Wait until "+until+", and show the progress. Ctrl-C stops only the waiting.")
	flags.DurationVar(&w.timeout, "timeout", 0, "Give up --wait after this long, such as 10m. The work goes on. By default there is no limit.")
	w.dryRun.addFlag(cmd)
	w.output.addFlag(cmd)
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

// prose returns where words for people go: with -o, standard output holds the object alone.
func (s *session) prose(format output) *terminal.Screen {
	if format != "" {
		return s.errOut
	}
	return s.out
}
