package plugin

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/tree"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
)

// refreshLimit keeps a silent connection from freezing a watched screen.
const refreshLimit = 30 * time.Second

func (s *session) status() *cobra.Command {
	var format output
	var watch bool
	cmd := &cobra.Command{
		Use:   "status NAME [flags]",
		Short: "Show an application's state and, if something is wrong, what to do",
		Long: `Show an application's state, health, versions, endpoints, newest restore point, objects and
recent Operations. If something is wrong, it shows the cause and the next step.

You need no right on Flux's objects or the workloads. Where values come from a Secret, Helm's own
message is shown only if you may list the namespace's Secrets.`,
		Example: `  kubectl vworkspace status blog

  # Keep it up to date until Ctrl-C
  kubectl vworkspace status blog --watch`,
		ValidArgsFunction: s.completeInstances,
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Keep the screen up to date. In a pipe, print it again after each change.")
	format.addFlag(cmd)
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		status, err := s.readStatus(ctx, name, format)
		switch {
		case err != nil:
			return err
		case watch:
			return s.watchStatus(ctx, status, format)
		case format != "":
			return s.print(format, "", status.Instance)
		}
		s.out.Print(s.statusPage(status, s.clock.Now()))
		return nil
	})
}

// readStatus fails only if the instance itself can't be read.
func (s *session) readStatus(ctx context.Context, name string, format output) (view.Status, error) {
	instance, err := s.instances().Get(ctx, name, metav1.GetOptions{})
	if err != nil || format != "" {
		return view.Status{Instance: instance, Place: s.place()}, err
	}
	status := view.Status{Instance: instance, Place: s.place()}
	if report, err := s.instances().GetReport(ctx, name, metav1.GetOptions{}); err == nil {
		status.Tree, status.MessagesWithheld = tree.FromReport(instance, report), report.MessagesWithheld
	} else {
		// An earlier server has no report, and an administrator's own role may lack it.
		client, err := dynamic.NewForConfig(s.restConfig)
		if err != nil {
			return view.Status{}, err
		}
		status.Tree = tree.Reader{Kube: s.kube, Dynamic: client}.Read(ctx, instance)
	}
	status.Operations, _ = s.operationsOf(ctx, name) // The screen does without them.
	if status.Points, err = s.pointsOf(ctx, name); err != nil {
		status.NoPoints = tree.Why(err, "restorepoints")
	}
	return status, nil
}

func (s *session) statusPage(status view.Status, now time.Time) *terminal.Page {
	page := s.out.NewPage()
	status.Render(page, now)
	return page
}

// watchStatus polls, because the screen draws on many kinds, few of which the user may be able to watch.
func (s *session) watchStatus(ctx context.Context, status view.Status, format output) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	var shown, trouble string
	var refusals follow.Refusals
	for {
		// At a fixed time, ages don't count as a change.
		content := trouble + s.statusPage(status, time.Time{}).String()
		if format != "" {
			content = trouble + status.Instance.ResourceVersion
		}
		if content != shown || format == "" && s.out.Live() {
			if err := s.showWatched(status, format, trouble); err != nil {
				return err
			}
		}
		shown, trouble = content, ""
		select {
		case <-ctx.Done():
			return nil
		case <-s.clock.After(follow.Pause):
		}

		attempt, cancel := context.WithTimeout(ctx, refreshLimit)
		next, err := s.readStatus(attempt, status.Instance.Name, format)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil
		case follow.IsGone(err) || refusals.Lasting(err):
			return err
		case err != nil:
			trouble = s.lostContact(err)
		default:
			status = next
		}
	}
}

func (s *session) showWatched(status view.Status, format output, trouble string) error {
	if format != "" && trouble != "" {
		s.errOut.Say(terminal.Warn, "%s", trouble)
		return nil
	}
	if format == "yaml" {
		s.out.Say(terminal.Plain, "---")
	}
	if format != "" {
		return s.print(format, "", status.Instance)
	}
	page := s.out.NewPage()
	if trouble != "" {
		page.Line(terminal.Warn, trouble)
	}
	status.Render(page, s.clock.Now())
	s.out.Redraw(page)
	return nil
}
