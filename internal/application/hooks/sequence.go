package hooks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Occasion is the name of a list in a CatalogEntry's spec.hooks.
type Occasion string

// The occasions on which hooks run.
const (
	BeforeBackup Occasion = "beforeBackup"
	// AfterBackup differs from the others, since the application must resume: a Pod need not be
	// ready, a hook that fails is tried again, and the hooks after it run all the same.
	AfterBackup  Occasion = "afterBackup"
	AfterRestore Occasion = "afterRestore"
)

// ReasonFailed is the reason of an Operation whose hook has failed, timed out or found no Pod.
const ReasonFailed = "HookFailed"

const (
	defaultTimeout = time.Minute
	// No watch tells that a command has ended. A young one is asked after more often, as the application may be paused.
	minPoll, maxPoll = 250 * time.Millisecond, 5 * time.Second
	maxTries         = 3
	retryDelay       = 5 * time.Second
	maxProblem       = 300
)

// Sequence is a list of hooks and how far it has come. It is part of checkpoints, so its JSON must stay as it is.
type Sequence struct {
	Occasion Occasion `json:"occasion"`
	// Hooks is a copy, so that an edit of the CatalogEntry changes nothing that has begun.
	Hooks []appsv1alpha1.Hook `json:"hooks,omitempty"`
	// Round tells apart the Sequences of an Operation that has several for one occasion.
	Round int `json:"round,omitempty"`
	// Next is the index of the hook that is at work, or will be.
	Next int `json:"next,omitempty"`
	// Tries counts its failures so far. Since is when its present try, or the wait for a Pod, began.
	Tries int       `json:"tries,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Pod and Container are where it runs. They are stored before it does.
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	// Visited is the Pods in which hooks have begun. Later hooks prefer them, even if an earlier one has made their probes fail.
	Visited  []types.UID `json:"visited,omitempty"`
	Failures []string    `json:"failures,omitempty"`
}

// HasBegun reports whether any command may have run.
func (s *Sequence) HasBegun() bool {
	return len(s.Visited) > 0
}

// Advance is a steps.Action that runs the hooks in order. The Sequence must be stored after each call. The Run needs a Target.
func (s *Sequence) Advance(ctx context.Context, run engines.Run) (engines.Result, error) {
	if s.Pod != "" {
		if waiting := s.follow(ctx, run); waiting != nil {
			return *waiting, nil
		}
	}
	if s.Next < len(s.Hooks) {
		return s.choosePod(ctx, run)
	}
	if len(s.Failures) > 0 {
		return engines.Report(engines.Failed, ReasonFailed, "%s", strings.Join(s.Failures, "; ")), nil
	}
	return steps.Done("%s ran", s.describeAll()), nil
}

// Stop is a steps.Action that begins no further hook. Nothing can end a command, so it waits for the one that is at work.
func (s *Sequence) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	if s.Pod != "" {
		if waiting := s.follow(ctx, run); waiting != nil {
			return *waiting, nil
		}
	}
	return engines.Report(engines.Stopped, "Stopped", "The %s hooks were stopped", s.Occasion), nil
}

// Timeout returns how long a hook may take, and how long it waits for a Pod.
func Timeout(hook appsv1alpha1.Hook) time.Duration {
	return cmp.Or(hook.Timeout.Value(), defaultTimeout)
}

func (s *Sequence) choosePod(ctx context.Context, run engines.Run) (engines.Result, error) {
	hook, now := s.Hooks[s.Next], run.Clock.Now()
	if s.Since.IsZero() {
		s.Since = now
	}
	if left := s.Since.Add(retryDelay).Sub(now); s.Tries > 0 && left > 0 {
		return recheck(left, "%s has failed, and will be tried again", s.describe()), nil
	}
	pods, err := ReadPods(ctx, run.Client, run.Target)
	if err != nil {
		return engines.Result{}, err
	}
	wasVisited := func(pod *corev1.Pod) bool { return slices.Contains(s.Visited, pod.UID) }
	pod := cmp.Or(pods.first(hook, wasVisited), pods.first(hook, workloads.IsReady))
	if pod == nil && s.Occasion == AfterBackup {
		pod = pods.first(hook, func(*corev1.Pod) bool { return true })
	}
	if pod != nil {
		s.Pod, s.Container, s.Since = pod.Name, containerOf(hook, pod), now
		if !wasVisited(pod) {
			s.Visited = append(s.Visited, pod.UID)
		}
		return s.atWork(now), nil
	}
	left := s.Since.Add(Timeout(hook)).Sub(now)
	if left <= 0 {
		s.fail(DescribeLack(hook))
		return s.Advance(ctx, run)
	}
	waiting := recheck(left, "%s %s, and waits for one", s.describe(), DescribeLack(hook))
	waiting.WakeOn = run.WatchAll(engines.PodKind)
	return waiting, nil
}

// follow returns a Result while the present hook's command runs.
func (s *Sequence) follow(ctx context.Context, run engines.Run) *engines.Result {
	hook := s.Hooks[s.Next]
	status := run.Exec(ctx, engines.Command{
		ID:        fmt.Sprintf("%s/%s/%d/%s/%d", run.Operation.UID, s.Occasion, s.Round, hook.Name, s.Tries),
		Namespace: run.Operation.Namespace, Pod: s.Pod, Container: s.Container, Argv: hook.Command, Timeout: Timeout(hook),
	})
	place := fmt.Sprintf("container %s of Pod %s", s.Container, s.Pod)
	var failure string
	switch {
	case !status.HasEnded:
		return new(s.atWork(run.Clock.Now()))
	case status.TimedOut:
		failure = fmt.Sprintf("did not end within its timeout of %s in %s", Timeout(hook), place)
	case status.Problem != "":
		failure = fmt.Sprintf("could not be run in %s: %s", place, oneline.Of(status.Problem, maxProblem))
	case status.ExitCode != 0:
		failure = fmt.Sprintf("exited with code %d in %s", status.ExitCode, place)
	default:
		s.moveTo(s.Next + 1)
		return nil
	}
	if deservesRetry := status.Problem != "" || s.Occasion == AfterBackup; deservesRetry && s.Tries+1 < maxTries {
		s.Tries, s.Since, s.Pod, s.Container = s.Tries+1, run.Clock.Now(), "", ""
		return nil
	}
	s.fail(failure)
	return nil
}

func (s *Sequence) fail(failure string) {
	s.Failures = append(s.Failures, s.describe()+" "+failure)
	if s.Occasion == AfterBackup {
		s.moveTo(s.Next + 1)
	} else {
		s.moveTo(len(s.Hooks))
	}
}

func (s *Sequence) moveTo(next int) {
	s.Next, s.Tries, s.Since, s.Pod, s.Container = next, 0, time.Time{}, "", ""
}

func (s *Sequence) atWork(now time.Time) engines.Result {
	return recheck(min(max(now.Sub(s.Since)/10, minPoll), maxPoll), "%s runs in Pod %s", s.describe(), s.Pod)
}

func (s *Sequence) describe() string {
	return fmt.Sprintf("%s hook %s", s.Occasion, s.Hooks[s.Next].Name)
}

func (s *Sequence) describeAll() string {
	if len(s.Hooks) == 0 {
		return fmt.Sprintf("no %s hook", s.Occasion)
	}
	names := make([]string, len(s.Hooks))
	for i, hook := range s.Hooks {
		names[i] = hook.Name
	}
	return fmt.Sprintf("%s %s %s", s.Occasion, engines.Plural(len(names), "hook", "hooks"), strings.Join(names, ", "))
}

func recheck(after time.Duration, format string, args ...any) engines.Result {
	result := steps.Wait(format, args...)
	result.RecheckAfter = after
	return result
}
