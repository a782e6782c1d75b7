package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type logFlags struct {
	follow, raw bool
	tail        int64
}

func (s *session) logs() *cobra.Command {
	var f logFlags
	cmd := &cobra.Command{
		Use:   "logs OPERATION [flags]",
		Short: "Print the logs of an Operation's Pods",
		Long: `Print the logs of an Operation's Pods. It needs no right on Pods.

For a failed Upgrade it prints the last lines of the application's Pod that failed. That needs the
right to get pods/log.`,
		Example: `  # Wait for the Operation to start, and follow it to its end
  kubectl vworkspace logs blog-run-x7k2p -f

  # Save the exact bytes
  kubectl vworkspace logs blog-run-x7k2p --raw > schema.sql`,
		ValidArgsFunction: firstArgument(s.completeOperations(func(op *opsv1alpha1.Operation) bool { return mayHaveLogs(op) || !op.Status.Phase.Terminal() })),
	}
	cmd.Flags().BoolVarP(&f.follow, "follow", "f", false, "Keep printing until the Operation has finished.")
	cmd.Flags().Int64Var(&f.tail, "tail", -1, "Print only this many `lines` from the end of each container's log; -1 prints all.")
	cmd.Flags().BoolVar(&f.raw, "raw", false, "Keep control characters, which a terminal would obey.")
	return s.takes(cmd, anOperation(), func(ctx context.Context, name string) error {
		if !f.follow {
			return s.copyLogs(ctx, s.streams.Out, name, f)
		}
		ctx, stop := interruptible(ctx)
		defer stop()
		err := s.followLogs(ctx, name, f)
		if errors.Is(context.Cause(ctx), errInterrupted) {
			s.out.Transient(terminal.Text{})
			return withHint(errInterrupted, "Operation %s goes on. To stop it: %s", name, s.command("cancel", name))
		}
		return err
	})
}

func (s *session) followLogs(ctx context.Context, name string, f logFlags) error {
	op, err := s.operations().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if state := view.OperationState(op); op.Status.Phase == opsv1alpha1.PhasePending {
		s.errOut.Say(state.Style, "%s", state)
	}
	if err := s.copyLogs(ctx, s.streams.Out, name, f); err != nil {
		return err
	}
	// A stream that a proxy or a restart cuts short can look like one that has ended.
	op, err = s.operations().Get(ctx, name, metav1.GetOptions{})
	switch {
	case follow.IsGone(err):
		return nil
	case err != nil:
		return fmt.Errorf("the log may be incomplete: %w", err)
	case !op.Status.Phase.Terminal():
		return withHint(errors.New("the log broke off before the Operation's end"), "To read it again: %s", s.command("logs", name, "-f"))
	case op.Status.Phase != opsv1alpha1.PhaseSucceeded:
		s.errOut.Say(terminal.Warn, "%s ended as %s", name, view.OperationState(op))
	}
	return nil
}

// mayHaveLogs is true for a failed Upgrade too, whose log is that of the application's Pod that failed.
func mayHaveLogs(op *opsv1alpha1.Operation) bool {
	return op.Status.LogsRef != nil || op.Spec.Type == opsv1alpha1.TypeUpgrade && op.Status.Phase == opsv1alpha1.PhaseFailed && op.Status.StartedAt != nil
}

// printOutput prints all that a finished command, migration or runbook has printed, and the last lines of other work that failed.
// The Operation's outcome stands whether or not its log can be read.
func (s *session) printOutput(ctx context.Context, to io.Writer, op *opsv1alpha1.Operation) {
	const lastLines = 20
	f := logFlags{tail: -1}
	runsUsersCode := op.Spec.Type == opsv1alpha1.TypeRunCommand || op.Spec.Type == opsv1alpha1.TypeMigration || op.Spec.Type == opsv1alpha1.TypeRunbook
	if !runsUsersCode {
		f.tail = lastLines
	}
	if !mayHaveLogs(op) || !runsUsersCode && op.Status.Phase != opsv1alpha1.PhaseFailed {
		return
	}
	lines := &lineEnder{Writer: to}
	err := s.copyLogs(ctx, lines, op.Name, f)
	lines.end()
	if err != nil && op.Status.Phase == opsv1alpha1.PhaseSucceeded {
		s.warn("its output can't be shown: " + err.Error())
	}
}

// lineEnder can end a last line that lacks its line feed, so that what follows stands apart.
type lineEnder struct {
	io.Writer
	isOpen bool
}

func (l *lineEnder) Write(text []byte) (int, error) {
	if len(text) > 0 {
		l.isOpen = text[len(text)-1] != '\n'
	}
	return l.Writer.Write(text)
}

func (l *lineEnder) end() {
	if l.isOpen {
		_, _ = l.Write([]byte("\n")) // A closed pipe ends the program.
	}
}

func (s *session) copyLogs(ctx context.Context, to io.Writer, name string, f logFlags) error {
	request := s.client.OpsV1alpha1().RESTClient().Get().Namespace(s.namespace).Resource("operations").Name(name).SubResource("log")
	if f.follow {
		request.Param("follow", "true")
	}
	if f.tail >= 0 {
		request.Param("tailLines", strconv.FormatInt(f.tail, 10))
	}
	stream, err := request.Stream(ctx)
	if apierrors.IsBadRequest(err) {
		// The server names its query parameter, where the user needs our flag.
		return errors.New(strings.Replace(err.Error(), "follow=true", "--follow", 1))
	} else if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	if f.raw {
		_, err = io.Copy(to, stream)
	} else {
		err = terminal.Copy(to, stream)
	}
	if err != nil {
		return fmt.Errorf("the log broke off: %w", err)
	}
	return nil
}
