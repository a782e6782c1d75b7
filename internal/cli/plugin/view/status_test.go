package view

import (
	"io"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// instanceWith takes conditions such as Ready=False/RolledBack.
func instanceWith(conditions string) *appsv1alpha1.ApplicationInstance {
	instance := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "blog"}}
	for text := range strings.FieldsSeq(conditions) {
		parts := strings.FieldsFunc(text, func(r rune) bool { return r == '=' || r == '/' })
		instance.Status.Conditions = append(instance.Status.Conditions, metav1.Condition{Type: parts[0], Status: metav1.ConditionStatus(parts[1]), Reason: parts[2], Message: "Why\x1b[2J."})
	}
	return instance
}

func TestInstanceState(t *testing.T) {
	for _, test := range []struct{ conditions, state, next string }{
		{"", "Pending", "vworkspace check"},
		{"Ready=True/HelmReleaseReady", "Ready", ""},
		{"Ready=Unknown/Upgrading Degraded=True/UpgradeFailed", "Upgrading", ""},
		{"Ready=False/RolledBack Degraded=True/UpgradeFailed", "Failed (RolledBack)", "retry blog -n team"},
		{"Ready=False/ChartUnreachable Degraded=True/ChartUnreachable", "Failed (ChartUnreachable)", "spec.chart"},
		{"Ready=False/WaitingForSecret", "Waiting (WaitingForSecret)", "Create or correct"},
		{"Ready=True/HelmReleaseReady Degraded=True/Drifted", "Degraded (Drifted)", "driftDetection"},
		{"Ready=False/NamespaceNotGated Blocked=True/NamespaceNotGated", "Blocked (NamespaceNotGated)", "label namespace team managed-by=vworkspace"},
		{"Ready=True/HelmReleaseReady Suspended=True/ManuallySuspended", "Suspended (ManuallySuspended)", "resume blog"},
		{"Ready=True/HelmReleaseReady Deleting=True/Uninstalling", "Deleting (Uninstalling)", ""},
	} {
		instance := instanceWith(test.conditions)
		if state, next := InstanceState(instance).Brief(), NextStep(instance, Place{Namespace: "team"}); state != test.state || !strings.Contains(next, test.next) || (next == "") != (test.next == "") {
			t.Errorf("%s: got %q and %q, want %q and %q", test.conditions, state, next, test.state, test.next)
		}
	}
	stale := instanceWith("Ready=True/HelmReleaseReady")
	stale.Generation++
	if got := InstanceState(stale).Word; got != "Pending" {
		t.Errorf("an earlier generation's status counts as %s", got)
	}
}

func TestHealthOnTheScreen(t *testing.T) {
	const ready, unavailable = "Ready=True/HelmReleaseReady ", "Degraded=True/WorkloadUnavailable"
	for _, test := range []struct {
		conditions string
		health     appsv1alpha1.Health
		stopped    bool
		want       string
	}{
		{ready, "Healthy", false, "State: ✔ Ready Health: ✔ Healthy"},
		{ready, "Progressing", false, "State: ● Progressing"},
		{ready + unavailable, "Down", false, "State: ✗ Down (WorkloadUnavailable) Cause: Why. Health: ✗ Down Failed Pod:"},
		{ready + unavailable, "Degraded", false, "State: ! Degraded (WorkloadUnavailable)"},
		{ready + "Degraded=True/VolumeAtRisk", "Degraded", true, "restart nothing"},
		{ready + unavailable + " Suspended=True/ManuallySuspended", "Down", false, "Health: ✗ Down"},
		{ready, "Progressing", true, "State: ● Stopping"},
		{ready, "Stopped", true, "vworkspace start blog"},
		{ready + "Suspended=True/OperationInProgress", "Stopped", true, "State: ! Suspended (OperationInProgress)"},
		{"Ready=False/RolledBack Degraded=True/UpgradeFailed", "Healthy", false,
			"Health: ✔ Healthy Failed Pod: web-1 of Deployment web, in revision 2: exited with code 3"},
	} {
		instance, page := instanceWith(test.conditions), terminal.NewScreen(io.Discard).NewPage()
		instance.Spec.Stopped, instance.Status.Health = test.stopped, test.health
		instance.Status.FailedPod = &appsv1alpha1.FailedPod{Name: "web-1", Owner: "Deployment web", State: "exited with code 3", Revision: 2}
		Status{Instance: instance}.Render(page, time.Time{})
		if !strings.Contains(strings.Join(strings.Fields(page.String()), " "), test.want) {
			t.Errorf("%+v: got\n%s", test, page)
		}
	}
}

func TestSuggestionsStayOnTheCluster(t *testing.T) {
	place := Place{Namespace: "team", Context: "admin@prod", Kubeconfig: "/ann's files/$config"}
	for _, conditions := range []string{
		"",
		"Ready=False/RolledBack Degraded=True/UpgradeFailed",
		"Ready=False/NamespaceNotGated Blocked=True/NamespaceNotGated",
		"Ready=False/MissingDependencies Blocked=True/MissingDependencies",
		"Ready=True/HelmReleaseReady Suspended=True/ManuallySuspended",
	} {
		if next := NextStep(instanceWith(conditions), place); !strings.HasSuffix(next, ` --context admin@prod --kubeconfig '/ann'\''s files/$config'`) {
			t.Errorf("%s: got %q", conditions, next)
		}
	}
}

func TestOperationState(t *testing.T) {
	for _, test := range []struct {
		phase            opsv1alpha1.OperationPhase
		cancel           bool
		conditions, want string
	}{
		{"Pending", false, "Blocked=True/DependencyMissing", "Waiting (DependencyMissing)"},
		{"Pending", true, "Blocked=True/DependencyMissing", "Pending"},
		{"Running", false, "Running=True/JobRunning", "Running"},
		{"Running", true, "Running=True/JobRunning Cancelled=Unknown/CancelRequested", "Stopping (CancelRequested)"},
		{"Running", false, "Running=True/JobRunning Failed=Unknown/TimedOut", "Stopping (TimedOut)"},
	} {
		op := &opsv1alpha1.Operation{
			Spec:   opsv1alpha1.OperationSpec{Cancel: &test.cancel},
			Status: opsv1alpha1.OperationStatus{Phase: test.phase, Conditions: instanceWith(test.conditions).Status.Conditions},
		}
		if got := OperationState(op).Brief(); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestStatusScreen(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	backup := func(name string, phase opsv1alpha1.OperationPhase, age time.Duration) opsv1alpha1.Operation {
		then := metav1.NewTime(now.Add(-age))
		return opsv1alpha1.Operation{
			ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: then},
			Spec:       opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup, Engine: opsv1alpha1.EngineVelero},
			Status:     opsv1alpha1.OperationStatus{Phase: phase, FinishedAt: &then},
		}
	}
	good := State{Style: terminal.Good, Word: "Ready"}
	page := terminal.NewScreen(io.Discard).NewPage()
	Status{
		Instance:   instanceWith("Ready=True/HelmReleaseReady Suspended=True/ManuallySuspended"),
		Place:      Place{Namespace: "team"},
		Tree:       []Node{{"a", good, []Node{{"b", good, []Node{{Name: "c", State: good}}}, {Name: "d", State: good}}}},
		Operations: []opsv1alpha1.Operation{backup("mon", "Succeeded", 72*time.Hour), backup("tue", "Succeeded", 48*time.Hour), backup("wed", "Failed", 24*time.Hour)},
		Points: []opsv1alpha1.RestorePoint{{
			ObjectMeta: metav1.ObjectMeta{Name: "tue-1"},
			Status: opsv1alpha1.RestorePointStatus{
				Engine: opsv1alpha1.EngineVelero, TakenAt: new(metav1.NewTime(now.Add(-48 * time.Hour))),
				Conditions: instanceWith("Restorable=True/Available").Status.Conditions,
			},
		}},
	}.Render(page, now)
	const want = `Name:         blog
Namespace:    team
State:        ! Suspended (ManuallySuspended)
Cause:        Why.
Health:       - Unknown
Next step:    To deploy changes again: kubectl vworkspace resume blog -n team
Last backup:  tue-1, 2d ago, by velero; wed failed 24h ago

OBJECT   STATE
a        ✔ Ready
├─ b     ✔ Ready
│  └─ c  ✔ Ready
└─ d     ✔ Ready

OPERATION  TYPE    AGE  OUTCOME
mon        Backup  3d   ✔ Succeeded
tue        Backup  2d   ✔ Succeeded
wed        Backup  24h  ✗ Failed`
	if page.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", page, want)
	}
}
