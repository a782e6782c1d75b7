// Package plugin holds the commands of kubectl vworkspace.
package plugin

import (
	"context"
	"errors"
	goflag "flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/version"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/nearest"
)

// The exit statuses other than 0.
const (
	exitFailure     = 1
	exitInterrupted = 130
)

// Main runs the program with its name and arguments, and returns its exit status.
func Main(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	args := argv[1:]
	// kubectl asks a program of this name for completions, so a link to the plugin is enough.
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	s := newSession(streams)
	root := s.root()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	s.report(suggestCommand(root, err))
	if errors.Is(err, errInterrupted) {
		return exitInterrupted
	}
	return exitFailure
}

func (s *session) root() *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-vworkspace",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl vworkspace"},
		Long:        "Install applications, and back them up, upgrade them and run commands beside them.",
		Example: `  kubectl vworkspace install files --catalog nextcloud --host files.example.com --wait
  kubectl vworkspace install blog --chart oci://registry.example.com/charts/blog --version 1.0.0 --wait
  kubectl vworkspace status blog
  kubectl vworkspace can blog
  kubectl vworkspace upgrade blog --to 1.1.0 --wait`,
		Version:            version.String(),
		SilenceUsage:       true,
		SilenceErrors:      true,
		DisableSuggestions: true,
		CompletionOptions:  cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.SetIn(s.streams.In)
	root.SetOut(s.streams.Out)
	root.SetErr(s.streams.ErrOut)
	root.SetFlagErrorFunc(usageError)
	// Without this flag cobra would take -v, which is kubectl's verbosity.
	root.Flags().Bool("version", false, "Print the plugin's version.")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			command.DisableFlagsInUseLine = true
			command.Flags().SortFlags = false
		}
		root.AddCommand(commands...)
	}
	group("Applications:", s.install(), s.list(), s.status(), s.stop(), s.start(), s.suspend(), s.resume(), s.retry())
	group("Request an Operation:", s.backup(), s.restore(), s.upgrade(), s.rollback(), s.migrate(), s.run(), s.runbook(), s.schedule())
	group("Bring an application back:", s.backups(), s.clone(), s.recovery())
	group("Follow and decide:", s.history(), s.logs(), s.approvals(), s.approve(), s.deny(), s.cancel())
	group("Work on all namespaces:", s.fleet())
	group("Find out why:", s.can(), s.check())
	group("Administer:", s.store())
	root.AddCommand(s.options(root), &cobra.Command{
		Use: "version", Short: "Print the plugin's version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(s.streams.Out, root.DisplayName(), "version", root.Version)
			return err
		},
	})
	return root
}

// options adds kubectl's flags. As in kubectl, all but a few stay out of each command's help.
func (s *session) options(root *cobra.Command) *cobra.Command {
	flags := root.PersistentFlags()
	s.config.AddFlags(flags)
	var logging goflag.FlagSet
	klog.InitFlags(&logging)
	flags.AddGoFlag(logging.Lookup("v"))
	usages := flags.FlagUsagesWrapped(helpWidth)
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"namespace", "context"}, flag.Name)
	})
	complete(root, "namespace", s.completeNamespaces)
	complete(root, "context", s.completeContexts)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", helpWidth)))
	return &cobra.Command{
		Use: "options", Short: "List kubectl's flags, which every command takes", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprint(s.streams.Out, usages)
			return err
		},
	}
}

const helpWidth = 100

// suggestCommand adds a hint to cobra's refusal of an unknown command. Cobra's own would offer run for rm.
func suggestCommand(root *cobra.Command, err error) error {
	var word string
	if _, other := fmt.Sscanf(err.Error(), "unknown command %q", &word); other != nil {
		return err
	}
	var names []string
	for _, command := range root.Commands() {
		if command.IsAvailableCommand() {
			names = append(names, command.Name())
		}
	}
	if meant := nearest.Of(word, names); meant != "" {
		err = fmt.Errorf("%w; did you mean %s?", err, meant) //nolint:staticcheck // It is a question.
	}
	return usageError(root, err)
}

func usageError(cmd *cobra.Command, err error) error {
	return withHint(err, "See: %s --help", cmd.CommandPath())
}
