package plugin

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// lookBack is the flag --since: a duration that may begin with days.
type lookBack struct {
	text   string
	length time.Duration
}

var leadingDays = regexp.MustCompile(`^([0-9]{1,4})d(.*)$`)

func (l *lookBack) String() string { return l.text }
func (*lookBack) Type() string     { return "duration" }

// Set implements pflag.Value.
func (l *lookBack) Set(text string) error {
	days, rest := 0, text
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.Atoi(match[1]) // The pattern lets only digits through.
		rest = cmp.Or(match[2], "0")
	}
	length, err := time.ParseDuration(rest)
	l.text, l.length = text, length+time.Duration(days)*24*time.Hour
	if err != nil || length < 0 || l.length <= 0 {
		return errors.New("give a length of time above zero, such as 7d, 12h or 1d12h")
	}
	return nil
}

// start returns when the period began. Without the flag, that is the zero time.
func (l *lookBack) start(now time.Time) time.Time {
	if l.length == 0 {
		return time.Time{}
	}
	return now.Add(-l.length)
}

func (l *lookBack) describe() string {
	if l.length == 0 {
		return ""
	}
	return " in the last " + l.text
}

func (s *session) history() *cobra.Command {
	var format output
	var where scope
	var since lookBack
	cmd := &cobra.Command{
		Use:   "history [NAME] [-A] [--since DURATION] [flags]",
		Short: "List Operations and edits: who asked, who approved, and the outcome",
		Example: `  kubectl vworkspace history blog

  # What has happened anywhere in the last week
  kubectl vworkspace history -A --since 7d

  # The Operations alone, with every field
  kubectl vworkspace history blog -o yaml`,
		ValidArgsFunction: s.completeInstances,
	}
	where.addFlag(cmd)
	cmd.Flags().Var(&since, "since", "Leave out what had ended this long ago, such as 7d or 12h.")
	format.addFlag(cmd)
	return s.mayTake(cmd, anInstance(), func(ctx context.Context, name string) error {
		start := since.start(s.clock.Now())
		isOfOneInstance, hasOperations := name != "" && !where.all, false
		ops, err := listIn(ctx, s, &where, operationLister(ofInstance(name), func(op *opsv1alpha1.Operation) bool {
			if isOfOneInstance {
				hasOperations = true
			}
			return !isDiscardedPlan(op) && (op.Status.FinishedAt == nil || !op.Status.FinishedAt.Time.Before(start))
		}))
		if err != nil {
			return err
		}
		view.SortOperations(ops)

		var instances []*appsv1alpha1.ApplicationInstance
		if isOfOneInstance {
			var instance *appsv1alpha1.ApplicationInstance
			if instance, err = s.instances().Get(ctx, name, metav1.GetOptions{}); err == nil {
				instances = append(instances, instance)
			}
		} else if format == "" {
			instances, err = listIn(ctx, s, &where, instanceFilter{name: name}.list)
		}
		// Operations outlive their instance, so it must exist only to explain an empty list.
		if follow.IsGone(err) && !hasOperations {
			return err
		} else if err != nil && !follow.IsGone(err) && format == "" {
			s.warn("edits are left out: " + err.Error())
		}
		if format != "" {
			return s.printList(format, asObjects(policy.Pointers(ops)))
		}

		page := s.out.NewPage()
		view.History{Operations: ops, Instances: instances, Since: start, WithNamespace: where.all, WithInstance: name == ""}.
			Render(page, s.clock.Now())
		s.out.Print(page)
		switch {
		case len(ops) == 0 && isOfOneInstance:
			s.errOut.Say(terminal.Plain, "%s has no Operations%s.", name, since.describe())
		case len(ops) == 0:
			s.errOut.Say(terminal.Plain, "No Operations %s%s.", where.where(s.namespace), since.describe())
		}
		return nil
	})
}
