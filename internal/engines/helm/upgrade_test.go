package helm

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kschema "k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	oldValues = `{"big":9007199254740993,"db":{"gone":{"x":1},"unset":null},"empty":{},"off":false}`
	newValues = `{"added":{"a":1},"big":2,"db":{"unset":1},"empty":[],"off":true}`
	both      = `{"targetVersion":"2.0.0","valuesPatch":{"added":{"a":1},"big":2,"db":{"gone":null,"unset":1},"empty":[],"off":true}}`
)

func instance() *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Name: "app", Generation: 1},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			Chart:   &appsv1alpha1.ChartSpec{Version: "1.0.0"},
			Release: &appsv1alpha1.ReleaseSpec{Timeout: "5m"},
			Values:  &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: &runtime.RawExtension{Raw: []byte(oldValues)}},
		},
	}
}

func upgradeWith(parameters string) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{Status: opsv1alpha1.OperationStatus{Admitted: &opsv1alpha1.Admitted{Parameters: &runtime.RawExtension{Raw: []byte(parameters)}}}}
}

// server holds one instance, and takes the engine's patches.
type server struct {
	client.Client
	instance *appsv1alpha1.ApplicationInstance
	refuses  bool
}

func (s *server) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	if s.refuses {
		return apierrors.NewForbidden(kschema.GroupResource{}, "app", errors.New("by policy"))
	}
	data, err := patch.Data(object)
	var steps []struct {
		Path  string
		Value json.RawMessage
	}
	if err := errors.Join(err, json.Unmarshal(data, &steps)); err != nil {
		return err
	}
	s.instance.Generation++
	for _, step := range steps {
		switch step.Path {
		case "/spec/chart/version":
			s.instance.Spec.Chart.Version = strings.Trim(string(step.Value), `"`)
		case "/spec/values/inline":
			s.instance.Spec.Values.Inline.Raw = step.Value
		}
	}
	return nil
}

func (s *server) report(reason string) {
	ready := metav1.Condition{Type: appsv1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: reason, ObservedGeneration: s.instance.Generation}
	if reason == appsv1alpha1.ReasonHelmReleaseReady {
		ready.Status = metav1.ConditionTrue
	}
	s.instance.Status.Conditions = []metav1.Condition{ready}
	if reason == appsv1alpha1.ReasonUpgrading {
		s.instance.Status.Conditions = append(s.instance.Status.Conditions,
			metav1.Condition{Type: appsv1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: appsv1alpha1.ReasonHelmReleaseUpgrading})
	}
}

func TestUpgrade(t *testing.T) {
	const upgradedSpec, formerSpec = "2.0.0" + newValues, "1.0.0" + oldValues
	tests := []struct {
		name, parameters string
		// story is what happens after Start: a reason of Ready, a duration, or an act. The upgrade ends with its last word.
		story, want, wantSpec string
	}{
		{"succeeds", both, "Upgrading HelmReleaseReady", "Succeeded/HelmUpgradeSucceeded", upgradedSpec},
		{"ignores the Ready of the generation before", both, "1h HelmReleaseReady", "Succeeded/HelmUpgradeSucceeded", upgradedSpec},
		{"rolls back", both, "Upgrading RolledBack Upgrading 1m HelmReleaseReady", "Failed/HelmUpgradeFailed", formerSpec},
		{"rolls back to a release that fails too", both, "HelmReleaseFailed HelmReleaseFailed", "Failed/HelmUpgradeFailed", formerSpec},
		{"outlasts a blip of the registry", both, "ChartUnreachable 29s Upgrading 5m HelmReleaseReady", "Succeeded/HelmUpgradeSucceeded", upgradedSpec},
		{"isn't fooled by flapping", both, "ChartUnreachable 20s Reconciling 10s ChartUnreachable HelmReleaseReady", "Failed/ChartUnreachable", formerSpec},
		{"leaves another's edit alone", both, "edit-timeout RolledBack", "Failed/HelmUpgradeFailed", upgradedSpec},
		{"follows through another's edit", both, "edit-timeout HelmReleaseReady", "Succeeded/HelmUpgradeSucceeded", upgradedSpec},
		{"takes no credit for another version", both, "edit-version", "Failed/HelmUpgradeSuperseded", "3.0.0" + newValues},
		{"ends when policy refuses the way back", both, "refuse RolledBack", "Failed/HelmUpgradeFailed", upgradedSpec},
		{"can't interrupt Helm", both, "Upgrading stop 5m HelmReleaseReady", "Succeeded/HelmUpgradeSucceeded", upgradedSpec},
		{"stops what Helm hasn't begun", both, "WaitingForSecret stop HelmReleaseReady", "Stopped/HelmUpgradeStopped", formerSpec},
		{"doesn't wait forever on a dead Flux", both, "Upgrading stop 11m 11m", "Stopped/HelmUpgradeStopped", formerSpec},
		{"has nothing to do", `{"targetVersion":"1.0.0"}`, "", "Succeeded/HelmUpgradeSucceeded", formerSpec},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s, op, clock := &server{instance: instance()}, upgradeWith(test.parameters), clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))
			s.report(appsv1alpha1.ReasonHelmReleaseReady)
			var result engines.Result
			call := func(method func(context.Context, engines.Run) (engines.Result, error)) {
				var err error
				if result, err = method(t.Context(), engines.Run{Operation: op, Target: s.instance.DeepCopy(), Client: s, Clock: clock}); err != nil {
					t.Fatal(err)
				}
				raw, err := json.Marshal(result.Checkpoint)
				if err != nil {
					t.Fatal(err)
				}
				op.Status.Checkpoint = &runtime.RawExtension{Raw: raw}
			}
			call(engine{}.Prepare)
			call(engine{}.Start)
			look := engine{}.Observe
			for word := range strings.SplitSeq(test.story, " ") {
				if result.Outcome != engines.Running {
					t.Fatalf("ended before %s: %s", word, result.Message)
				}
				switch duration, err := time.ParseDuration(word); {
				case err == nil:
					clock.SetTime(clock.Now().Add(duration))
				case word == "stop":
					look = engine{}.Stop
				case word == "refuse":
					s.refuses = true
				case word == "edit-version":
					s.instance.Spec.Chart.Version = "3.0.0"
					s.instance.Generation++
				case word == "edit-timeout":
					s.instance.Generation++
				case word != "":
					s.report(word)
				}
				for i := 0; i < 3 && result.Outcome == engines.Running; i++ {
					call(look)
				}
			}
			if got := string(result.Outcome) + "/" + result.Reason; got != test.want {
				t.Errorf("got %s (%s), want %s", got, result.Message, test.want)
			}
			if got := s.instance.Spec.Chart.Version + string(s.instance.Spec.Values.Inline.Raw); got != test.wantSpec {
				t.Errorf("spec = %s, want %s", got, test.wantSpec)
			}
			if strings.Contains(string(op.Status.Checkpoint.Raw), "undo") {
				t.Error("the former values are kept after the end")
			}
		})
	}
}
