package policy

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// simulation is one namespace, in which Operations start whenever the queue lets them.
type simulation struct {
	Queue
}

// mustExclude restates the rules as a table, apart from the code under test.
func mustExclude(a, b *opsv1alpha1.Operation) bool {
	clashes := map[opsv1alpha1.OperationType]string{
		"Backup": "Restore Upgrade Migration", "Restore": "Backup Restore Upgrade Migration",
		"Upgrade": "Backup Restore Upgrade Migration", "Migration": "Backup Restore Upgrade Migration",
	}
	whole := func(op *opsv1alpha1.Operation, t opsv1alpha1.OperationType) bool {
		return op.Spec.Type == t && op.Status.Admitted.WholeNamespace
	}
	if whole(a, "Backup") && b.Spec.Type == "Restore" || whole(b, "Backup") && a.Spec.Type == "Restore" {
		return true
	}
	meet := a.Spec.TargetRef == b.Spec.TargetRef || whole(a, "Restore") || whole(b, "Restore")
	return meet && (a.Status.Admitted.Exclusive || b.Status.Admitted.Exclusive || strings.Contains(clashes[a.Spec.Type], string(b.Spec.Type)))
}

func (s *simulation) in(phase opsv1alpha1.OperationPhase) []*opsv1alpha1.Operation {
	return slices.DeleteFunc(slices.Clone(s.Operations), func(op *opsv1alpha1.Operation) bool { return op.Status.Phase != phase })
}

func (s *simulation) pick(t *rapid.T, phase opsv1alpha1.OperationPhase) *opsv1alpha1.Operation {
	ops := s.in(phase)
	if len(ops) == 0 {
		t.Skip("rapid draws another action when no Operation is " + phase)
	}
	return ops[rapid.IntRange(0, len(ops)-1).Draw(t, "index")]
}

func (s *simulation) add(t *rapid.T, choices ...[]string) {
	description := fmt.Sprintf("%04d", len(s.Operations))
	for _, choice := range choices {
		description += " " + rapid.SampledFrom(choice).Draw(t, "word")
	}
	s.Operations = append(s.Operations, queued(description))
}

// finish ends running work, which waits for its own steps.
func (s *simulation) finish(op *opsv1alpha1.Operation) bool {
	if slices.ContainsFunc(s.Operations, func(child *opsv1alpha1.Operation) bool {
		return ParentUID(child) == op.UID && !child.Status.Phase.Terminal()
	}) {
		return false
	}
	op.Status.Phase = opsv1alpha1.PhaseSucceeded
	return true
}

func (s *simulation) tryStart(t *rapid.T, op *opsv1alpha1.Operation) bool {
	if len(s.Waits(op, nil)) > 0 {
		return false
	}
	for _, other := range s.in(opsv1alpha1.PhaseRunning) {
		if mustExclude(op, other) && ParentUID(op) != other.UID {
			t.Fatalf("%s starts beside %s", op.Name, other.Name)
		}
	}
	for _, other := range s.in(opsv1alpha1.PhasePending) {
		waits := s.Waits(other, nil)
		onlyQueued := len(waits) == 0 || len(waits) == 1 && waits[0].Reason == opsv1alpha1.ReasonConflictingOperation
		mayOvertake := ParentUID(op) != "" || op.Spec.Type == "Restore" && other.Labels[opsv1alpha1.ScheduleLabel] != ""
		if !mayOvertake && other.Name < op.Name && mustExclude(op, other) && onlyQueued {
			t.Fatalf("%s overtakes %s", op.Name, other.Name)
		}
	}
	op.Status.Phase = opsv1alpha1.PhaseRunning
	return true
}

// drain runs all that can run, while nothing outside the queue changes.
func (s *simulation) drain(t *rapid.T) {
	for moved := true; moved; {
		moved = false
		for _, op := range slices.Backward(s.Operations) {
			moved = op.Status.Phase == opsv1alpha1.PhasePending && s.tryStart(t, op) || op.Status.Phase == opsv1alpha1.PhaseRunning && s.finish(op) || moved
		}
	}
}

func TestQueueProperties(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		s := &simulation{newQueue("Upgrade", "Restore")}
		inWindow := s.Now.Add(90 * time.Minute)
		create := func(t *rapid.T) {
			s.add(t, []string{
				"Migration", "Backup", "Backup whole", "Backup scheduled", "Backup whole scheduled", "Restore", "Restore whole", "Upgrade",
				"RunCommand", "RunCommand exclusive", "Runbook",
			},
				[]string{"on=app", "on=app", "on=other"}, []string{"", "", "", "unapproved"})
		}
		start := func(t *rapid.T) {
			for range 3 {
				if len(s.in(opsv1alpha1.PhasePending)) > 0 {
					s.tryStart(t, s.pick(t, opsv1alpha1.PhasePending))
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"create": create, "create more": create, "start": start, "start more": start,
			"create a child": func(t *rapid.T) {
				for _, parent := range s.in(opsv1alpha1.PhaseRunning) {
					if ParentUID(parent) == "" && (parent.Spec.Type == "Migration" || parent.Spec.Type == "Runbook") {
						s.add(t, []string{"Backup", "Backup whole", "Upgrade", "Restore"}, []string{"parent=" + parent.Name + " on=" + parent.Spec.TargetRef.Name})
					}
				}
			},
			"finish":  func(t *rapid.T) { s.finish(s.pick(t, opsv1alpha1.PhaseRunning)) },
			"approve": func(t *rapid.T) { s.pick(t, opsv1alpha1.PhasePending).Status.Admitted.RequiresApproval = false },
			"cancel":  func(t *rapid.T) { s.pick(t, opsv1alpha1.PhasePending).Status.Phase = opsv1alpha1.PhaseCancelled },
			"time": func(t *rapid.T) {
				s.Now = inWindow.Add(time.Duration(rapid.IntRange(0, 1).Draw(t, "hours")) * time.Hour)
			},
			"health": func(t *rapid.T) {
				s.Targets["app"] = queueTarget(rapid.SampledFrom([]string{"True", "False", "False deployed", "True stop", "upgrading"}).Draw(t, "state"))
			},
		})

		// Neither a broken application nor a missing approval may hold up anything else.
		s.Now, s.Targets["app"] = inWindow, queueTarget("False")
		s.drain(t)
		for _, op := range s.in(opsv1alpha1.PhasePending) {
			if wait := s.Waits(op, nil)[0]; wait.Reason == opsv1alpha1.ReasonConflictingOperation {
				t.Fatalf("%s waits forever: %s", op.Name, wait.Message)
			}
		}
		for _, op := range s.Operations {
			op.Status.Admitted.RequiresApproval = false
		}
		s.Targets["app"] = queueTarget("True")
		s.drain(t)
		if left := append(s.in(opsv1alpha1.PhasePending), s.in(opsv1alpha1.PhaseRunning)...); len(left) > 0 {
			t.Fatalf("%s never finishes", left[0].Name)
		}
	})
}
