package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type object interface {
	metav1.Object
	runtime.Object
}

// goal is what --wait waits for.
type goal[T object] struct {
	client follow.Client[T]
	// look returns the state to show, a count of the work done, and whether the wait is over.
	look func(T) (state view.State, count string, over bool)
	// detail, if set, reports more of each state, before its step is shown.
	detail func(context.Context, *terminal.Progress, T)
	// linger, if set, waits for what outlasts the last state. It returns false if the context ended first.
	linger func(context.Context, *terminal.Progress, T) bool
	// output, if set, prints what the work has printed.
	output func(context.Context, io.Writer, T)
	// judge turns the last state into the command's result.
	judge func(*terminal.Page, T) error
	// then, if set, waits for what follows a success.
	then func(context.Context, *terminal.Screen, *writeFlags, T) error
	// goesOn tells someone who has stopped waiting how to carry on.
	goesOn string
}

// finish judges the last state of a wait that is over.
func (g goal[T]) finish(ctx context.Context, screen *terminal.Screen, w *writeFlags, last T) error {
	page := screen.NewPage()
	err := g.judge(page, last)
	screen.Print(page)
	if err != nil || g.then == nil {
		return err
	}
	return g.then(ctx, screen, w, last)
}

// conclude prints an object that was written and, under --wait, follows it to its goal.
func conclude[T object](ctx context.Context, s *session, w *writeFlags, verb string, written T, g goal[T]) error {
	if !w.waits() {
		return s.print(w.output, w.verb(verb), written)
	}
	return pursue(ctx, s, w, verb, written, g)
}

// pursue follows an object to its goal. The verb says what was done to it, if anything.
func pursue[T object](ctx context.Context, s *session, w *writeFlags, verb string, written T, g goal[T]) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	if w.output == "" && verb != "" {
		if err := s.print("", verb, written); err != nil {
			return err
		}
	}
	screen := s.prose(w.output)
	last, err := await(ctx, s, screen, w, written, g)
	if err == nil && g.output != nil {
		// With -o, standard output holds the object alone.
		to := s.streams.Out
		if w.output != "" {
			to = s.streams.ErrOut
		}
		g.output(ctx, to, last)
	}
	if err == nil {
		err = g.finish(ctx, screen, w, last)
	}
	if w.output != "" {
		err = errors.Join(err, s.print(w.output, verb, last))
	}
	return err
}

func await[T object](ctx context.Context, s *session, screen *terminal.Screen, w *writeFlags, start T, g goal[T]) (T, error) {
	timedOut := fmt.Errorf("gave up waiting after %s", w.timeout)
	if w.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, w.timeout, timedOut)
		defer cancel()
	}
	progress := screen.StartProgress(s.clock)
	defer progress.Stop()
	last, err := follow.Follower[T]{
		Client: g.client, Clock: s.clock,
		Done: func(object T) bool {
			state, count, over := g.look(object)
			// A failure's message is the command's error.
			if over && state.Style == terminal.Bad {
				state.Message = ""
			}
			if g.detail != nil {
				g.detail(ctx, progress, object)
			}
			progress.Step(state.Style, state.String(), count)
			return over && (g.linger == nil || g.linger(ctx, progress, object))
		},
		Trouble: func(err error) {
			progress.CountDown(time.Time{})
			progress.Step(terminal.Warn, s.lostContact(err), "")
		},
	}.Until(ctx, start)

	state, _, _ := g.look(last)
	switch {
	case err == nil:
		return last, nil
	case errors.Is(err, follow.ErrDeleted):
		return last, fmt.Errorf("%s was deleted before the wait was over", last.GetName())
	case errors.Is(err, timedOut):
		err = fmt.Errorf("%w; last seen: %s", err, state)
	}
	return last, withHint(err, "%s", g.goesOn)
}

// ending waits for an Operation to finish, and succeeds if it does so in the wanted phase.
func (s *session) ending(op *opsv1alpha1.Operation, wanted opsv1alpha1.OperationPhase) goal[*opsv1alpha1.Operation] {
	goesOn := fmt.Sprintf("Operation %s goes on. To stop it: %s", op.Name, s.command("cancel", op.Name))
	if wanted == opsv1alpha1.PhaseCancelled {
		goesOn = fmt.Sprintf("Operation %s is still being stopped. See: %s", op.Name, s.command("history", op.Spec.TargetRef.Name))
	}
	return goal[*opsv1alpha1.Operation]{
		client: s.operations(), goesOn: goesOn,
		output: func(ctx context.Context, to io.Writer, op *opsv1alpha1.Operation) {
			if wanted == opsv1alpha1.PhaseSucceeded {
				s.printOutput(ctx, to, op)
			}
		},
		look: func(op *opsv1alpha1.Operation) (view.State, string, bool) {
			state, count := view.OperationProgress(op)
			if state.Reason == opsv1alpha1.ReasonAwaitingApproval {
				state.Message = "a second person must run: " + s.command("approve", op.Name)
			}
			return state, count, op.Status.Phase.Terminal()
		},
		judge: func(page *terminal.Page, op *opsv1alpha1.Operation) error {
			view.Outputs(page, op)
			logs := ""
			if mayHaveLogs(op) {
				logs = "Its logs: " + s.command("logs", op.Name)
			}
			if op.Status.Phase != wanted {
				return withHint(fmt.Errorf("%s ended as %s", op.Name, view.OperationState(op)), "%s", logs)
			}
			if logs != "" && wanted == opsv1alpha1.PhaseSucceeded {
				page.Line(terminal.Faint, logs)
			}
			return nil
		},
	}
}

// readiness waits until an instance is Ready, or has failed in a way that waiting won't mend.
// A failure doesn't count while the instance still has the resource version staleVersion.
func (s *session) readiness(name, staleVersion string) goal[*appsv1alpha1.ApplicationInstance] {
	return goal[*appsv1alpha1.ApplicationInstance]{
		client: s.instances(),
		goesOn: fmt.Sprintf("The work on %s goes on. To follow it: %s", name, s.command("status", name, "--watch")),
		look: func(instance *appsv1alpha1.ApplicationInstance) (view.State, string, bool) {
			state := view.InstanceState(instance)
			failed := hasFailed(state) && !isReady(instance)
			if failed && staleVersion != "" && instance.ResourceVersion == staleVersion {
				return view.State{Style: terminal.Busy, Word: "Pending", Message: "waiting for the next attempt"}, "", false
			}
			return state, "", failed || isReady(instance) || view.IsStopped(instance)
		},
		judge: func(page *terminal.Page, instance *appsv1alpha1.ApplicationInstance) error {
			switch {
			case view.IsStopped(instance):
				return nil
			case !isReady(instance):
				return s.troubleWith(instance, "is not ready")
			case instance.Status.Health == appsv1alpha1.HealthDown:
				return s.troubleWith(instance, "is deployed, but down")
			}
			for _, endpoint := range instance.Status.Endpoints {
				page.Line(terminal.Plain, "  "+endpoint.URL)
			}
			return nil
		},
	}
}

func isObserved(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Status.ObservedGeneration >= instance.Generation
}

func isReady(instance *appsv1alpha1.ApplicationInstance) bool {
	return isObserved(instance) && meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionReady)
}

// hasFailed is false for a missing dependency, since the instance goes on by itself once that is installed.
func hasFailed(state view.State) bool {
	return state.Style == terminal.Bad && state.Reason != appsv1alpha1.ReasonMissingDependencies
}

// troubleWith returns the error that ends a wait for an instance, with the cause and the next step.
func (s *session) troubleWith(instance *appsv1alpha1.ApplicationInstance, what string) error {
	return withHint(fmt.Errorf("%s %s: %s", instance.Name, what, view.InstanceState(instance).Message), "%s", view.NextStep(instance, s.place()))
}
