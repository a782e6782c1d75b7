package plugin

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// A warning is only text, so these are the server's own words. The integration and end-to-end tests hold the two together.
const (
	wouldFail   = " would fail: "
	failsUnless = " fails unless "
)

var wouldWait = regexp.MustCompile(`^this Operation would wait \((\w+)\): (.*)`)

// glanceLimit is how long a command without --wait gives the controller to say that an Operation waits.
const glanceLimit = 3 * time.Second

// trial is the server's answer to a dry run of an Operation.
type trial struct {
	op *opsv1alpha1.Operation
	// waits has what the Operation would wait for, and warnings all else that the server said.
	waits    []view.State
	warnings []string
}

// trialKey is the context's key of the trial that takes a request's warnings.
type trialKey struct{}

// try asks what creating an Operation would lead to. It prints nothing.
func (s *session) try(ctx context.Context, op *opsv1alpha1.Operation) (*trial, error) {
	t := &trial{}
	var err error
	t.op, err = s.operations().Create(context.WithValue(ctx, trialKey{}, t), op, (&writeFlags{dryRun: dryRunServer}).createOptions())
	return t, err
}

func (t *trial) note(warning string) {
	if match := wouldWait.FindStringSubmatch(warning); match != nil {
		t.waits = append(t.waits, view.State{Style: terminal.Warn, Word: "Waiting", Reason: match[1], Message: match[2]})
	} else {
		t.warnings = append(t.warnings, warning)
	}
}

// refusal returns an error if the server foresees that the Operation fails. What must
// change before the start is no reason while the Operation would wait, and so leaves time for that.
func (t *trial) refusal() error {
	if !slices.ContainsFunc(t.warnings, func(warning string) bool {
		return strings.Contains(warning, wouldFail) || strings.Contains(warning, failsUnless) && len(t.waits) == 0
	}) {
		return nil
	}
	return withHint(errors.New("the Operation would fail, as the warning says, so it was not created"),
		"Mend that first, or pass --despite-warnings to create it all the same.")
}

// sayWaits says why an Operation doesn't start at once and, for a maintenance window, until when.
func (s *session) sayWaits(op *opsv1alpha1.Operation, waits []view.State) {
	for _, wait := range waits {
		if wait.Reason != opsv1alpha1.ReasonAwaitingApproval {
			s.errOut.Say(wait.Style, "%s", wait)
		}
	}
	if op.ApprovalRequired() && (op.Spec.Approvals == nil || op.Spec.Approvals.Decision == "") {
		s.errOut.Say(terminal.Plain, "It starts once a second person has run: %s", s.command("approve", op.Name))
	}
}

// sayWaitAfterApproval says what an approved Operation still waits for. An approver may not make a trial, so this asks the controller.
func (s *session) sayWaitAfterApproval(ctx context.Context, op *opsv1alpha1.Operation) {
	ctx, cancel := context.WithTimeout(ctx, glanceLimit)
	defer cancel()
	seen, err := follow.Follower[*opsv1alpha1.Operation]{
		Client: s.operations(), Clock: s.clock, Trouble: func(error) {},
		Done: func(op *opsv1alpha1.Operation) bool { return op.Status.ObservedGeneration >= op.Generation },
	}.Until(ctx, op)
	// The approval stands whether or not this is learnt.
	if state := view.OperationState(seen); err == nil && seen.Status.Phase == opsv1alpha1.PhasePending && state.Reason != "" {
		s.sayWaits(seen, []view.State{state})
	}
}
