//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

var (
	stepsForward = []string{
		"StagingVolumes", "ReservingVolumes", "SuspendingRelease", "RetainingVolumes",
		"StoppingWorkloads", "SwappingVolumes", "StartingWorkloads", "ResumingRelease",
	}
	stepsBack = []string{"UndoSwappingVolumes", "UndoStoppingWorkloads", "UndoRetainingVolumes", "UndoSuspendingRelease", "UndoStagingVolumes"}
	allSteps  = slices.Concat(stepsForward, stepsBack)
)

const (
	passAnnotation = "test.vworkspace.io/pass"
	wasCancelled   = "Cancelled/CancelRequested"
)

// turnstile has the controller take a step but not store that it has, unless the Operation's annotation lists the step.
const turnstile = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
    resourceRules: [{apiGroups: [ops.vworkspace.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [operations, operations/status]}]
  variables:
    - name: step
      expression: >-
        oldObject == null ? '' :
        (oldObject.?status.?checkpoint.?undo.hasValue() ? 'Undo' : '') + oldObject.?status.?checkpoint.?step.orValue('')
    - {name: next, expression: "(has(object.status.checkpoint.undo) ? 'Undo' : '') + object.status.checkpoint.step"}
  validations:
    - {expression: "object.metadata.name != 'probe'", message: the turnstile is in force}
    - expression: >-
        variables.step == '' || variables.step in object.metadata.annotations['test.vworkspace.io/pass'].split(',') ||
        variables.next == variables.step && object.status.phase == oldObject.status.phase
      messageExpression: "'paused ' + object.metadata.uid + ' after ' + variables.step"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec: {policyName: NAMESPACE, validationActions: [Deny]}
`

// stepper is a tenant whose Restores can be paused after any step.
type stepper struct {
	backedUp
	op     *opsv1alpha1.Operation
	passed []string
}

func newStepper(t *testing.T, m method) *stepper {
	s := &stepper{backedUp: newBackedUp(t, m)}
	s.apply(strings.ReplaceAll(turnstile, "NAMESPACE", s.namespace))
	s.Eventually(t, func() error {
		err := s.Client.Create(t.Context(), s.named("probe", opsv1alpha1.TypeRestore, m.restore), client.DryRunAll)
		if err == nil || !strings.Contains(err.Error(), "in force") {
			return fmt.Errorf("the probe gave: %w", err)
		}
		return nil
	})
	return s
}

// begin starts a Restore that pauses after each step.
func (s *stepper) begin() {
	s.op, s.passed = s.named("", opsv1alpha1.TypeRestore, "inPlace: true, "+s.method.restore), nil
	s.op.Annotations = map[string]string{passAnnotation: ""}
	s.submit(s.op)
}

func (s *stepper) pass(steps ...string) {
	s.passed = append(s.passed, steps...)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, passAnnotation, strings.Join(s.passed, ","))
	harness.Must(s.t, s.Client.Patch(s.t.Context(), s.op, client.RawPatch(types.MergePatchType, patch)))
}

// paused waits until the Restore has taken a step that it may not leave, and returns that step.
func (s *stepper) paused() (step string) {
	s.t.Helper()
	refusal := regexp.MustCompile("paused " + string(s.op.UID) + ` after (\w+)`)
	s.Await(s.t, s.op, func() error {
		for _, match := range refusal.FindAllStringSubmatch(s.Log(s.t, cluster.Controller), -1) {
			if step = match[1]; !slices.Contains(s.passed, step) {
				return nil
			}
		}
		if s.op.Status.Phase.Terminal() {
			s.t.Fatalf("it has ended: %v", s.op.Status.Conditions)
		}
		return errors.New("it has not paused")
	})
	return step
}

// reach starts a Restore and has it pause after a step.
func (s *stepper) reach(step string) {
	s.t.Helper()
	s.begin()
	for got := s.paused(); slices.Index(allSteps, got) < slices.Index(allSteps, step); got = s.paused() {
		s.pass(got)
	}
}

func TestInPlaceIsCancelled(t *testing.T) {
	t.Parallel()
	steps := []string{"StagingVolumes", "SwappingVolumes"}
	if everyStep {
		steps = stepsForward
	}
	for _, m := range few(bySnapshot, byVelero, byVolSync) {
		t.Run(string(m.engine), func(t *testing.T) {
			t.Parallel()
			s := newStepper(t, m)
			for _, step := range steps {
				t.Log("cancelling after", step)
				s.reach(step)
				s.cancel(s.op)
				s.pass(allSteps...)
				if step == "ResumingRelease" {
					// It is too late.
					s.wantA(s.op)
				} else {
					s.wantB(s.op, wasCancelled)
				}
			}
		})
	}
}

func TestInPlaceWhoseEngineFailsStopsNothing(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, byVolSync)
	pods := b.podUIDs()
	b.kubectl("patch", "secret/blog-files-restic", `--patch={"stringData":{"RESTIC_PASSWORD":"wrong"}}`)
	b.wantB(b.inPlace(b.method.restore), "Failed/VolSyncFailed")
	if got := b.podUIDs(); got != pods {
		t.Errorf("the Pods are %s, and were %s", got, pods)
	}
}

// This test kills the controller, so it runs alone.
func TestInPlaceOutlivesTheController(t *testing.T) {
	env := harness.Shared(t)
	// Each successor would wait for the lease to run out.
	env.RestartComponent(t, cluster.Controller, "--leader-elect=false")
	var all []*stepper
	for _, m := range few(bySnapshot, byVelero, byVolSync) {
		all = append(all, newStepper(t, m))
	}
	// The successor finds each step taken, and not stored.
	killAfter := func(steps []string) {
		for _, step := range steps {
			for _, s := range all {
				if got := s.paused(); got != step {
					t.Fatalf("%s paused after %s, want %s", s.engine, got, step)
				}
			}
			env.KillComponent(t, cluster.Controller)
			for _, s := range all {
				s.pass(step)
			}
			env.StartComponent(t, cluster.Controller)
		}
	}
	if everyStep {
		for _, s := range all {
			s.reach("StartingWorkloads")
			s.cancel(s.op)
			s.pass("StartingWorkloads")
		}
		killAfter(stepsBack)
		for _, s := range all {
			s.wantB(s.op, wasCancelled)
		}
	}
	for _, s := range all {
		s.begin()
	}
	killAfter(stepsForward)
	for _, s := range all {
		s.wantA(s.op)
	}
}
