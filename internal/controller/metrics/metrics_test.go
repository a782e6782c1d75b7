package metrics

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	dto "github.com/prometheus/client_model/go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func backup(name string, phase opsv1alpha1.OperationPhase, targetUID types.UID, finished int64) *opsv1alpha1.Operation {
	op := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name, CreationTimestamp: metav1.Unix(1, 0)},
		Spec:       opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup, Engine: opsv1alpha1.EngineVelero, TargetRef: opsv1alpha1.TargetReference{Name: "blog"}},
		Status:     opsv1alpha1.OperationStatus{Phase: phase},
	}
	if targetUID != "" {
		op.Status.Admitted = &opsv1alpha1.Admitted{TargetUID: targetUID}
	}
	if phase != opsv1alpha1.PhasePending {
		op.Status.StartedAt = new(metav1.Unix(8, 0))
	}
	if phase.Terminal() {
		op.Status.FinishedAt = new(metav1.Unix(finished, 0))
	}
	return op
}

func instance(name, capability string, conditions ...string) *appsv1alpha1.ApplicationInstance {
	i := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{
		Namespace: "n", Name: name, UID: types.UID(name), Annotations: map[string]string{"ops.vworkspace.io/" + capability: "x"},
	}}
	for _, condition := range conditions {
		name, status, _ := strings.Cut(condition, "=")
		i.Status.Conditions = append(i.Status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionStatus(status)})
	}
	return i
}

func TestStateOf(t *testing.T) {
	for conditions, want := range map[string]string{
		"Ready=Unknown":                "Reconciling",
		"Ready=False Reconciling=True": "Reconciling",
		"Ready=True Degraded=False":    "Ready",
		"Ready=True Degraded=True":     "Degraded",
		"Ready=True Suspended=True":    "Suspended",
		"Ready=False Blocked=True":     "Blocked",
		"Ready=False":                  "Failed",
	} {
		if got := stateOf(instance("a", "", strings.Fields(conditions)...)); got != want {
			t.Errorf("%s gives %s, want %s", conditions, got, want)
		}
	}
}

func TestOnlyABackupThatCanBeRestoredCounts(t *testing.T) {
	good, blog, pruned := backup("good", opsv1alpha1.PhaseSucceeded, "blog", 200), instance("blog", "backup"), instance("pruned", "")
	blog.Status.LastRestorePoint = &appsv1alpha1.LastRestorePoint{Name: engines.Run{Operation: good}.ObjectName(), TakenAt: metav1.Unix(190, 0)}
	pruned.Status.LastRestorePoint = &appsv1alpha1.LastRestorePoint{Name: "without-operation", TakenAt: metav1.Unix(50, 0)}
	expired := backup("expired", opsv1alpha1.PhaseSucceeded, "lapsed", 100)
	expired.Spec.TargetRef.Name = "lapsed"
	cache := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(
		blog, pruned, instance("lapsed", "snapshot"), instance("stateless", "upgrade"), good, expired,
		backup("failed", opsv1alpha1.PhaseFailed, "blog", 300), backup("deleted-since", opsv1alpha1.PhaseSucceeded, "blog", 400),
	).Build()
	const last, point = "vworkspace_instance_last_backup_timestamp_seconds", "vworkspace_instance_last_restore_point_timestamp_seconds"
	want := strings.NewReplacer("LAST", last, "POINT", point).Replace(`
# HELP LAST When an instance's newest backup that can be restored finished, or 0 if it allows backups and has none.
# TYPE LAST gauge
LAST{name="blog",namespace="n"} 200
LAST{name="lapsed",namespace="n"} 0
LAST{name="pruned",namespace="n"} 50
# HELP POINT An instance's status.lastRestorePoint.takenAt, or 0 if it allows backups and has none.
# TYPE POINT gauge
POINT{name="blog",namespace="n"} 190
POINT{name="lapsed",namespace="n"} 0
POINT{name="pruned",namespace="n"} 50
`)
	if err := testutil.CollectAndCompare(state{cache, &lastBackups{}}, strings.NewReader(want), last, point); err != nil {
		t.Error(err)
	}
}

func TestAnOperationIsCountedOnce(t *testing.T) {
	moves := newTransitions(nil)
	phases := []opsv1alpha1.OperationPhase{opsv1alpha1.PhasePending, opsv1alpha1.PhasePending, opsv1alpha1.PhaseRunning,
		opsv1alpha1.PhaseRunning, opsv1alpha1.PhaseFailed, opsv1alpha1.PhaseFailed}
	for i := range len(phases) - 1 {
		moves.observe(backup("a", phases[i], "blog", 38), backup("a", phases[i+1], "blog", 38))
	}
	if got := testutil.ToFloat64(moves.finished.WithLabelValues("Backup", "velero", "Failed")); got != 1 {
		t.Errorf("counted %v times", got)
	}
	for histogram, want := range map[*prometheus.HistogramVec]float64{moves.wait: 7, moves.duration: 30} {
		var got dto.Metric
		if err := histogram.WithLabelValues("Backup", "velero").(prometheus.Metric).Write(&got); err != nil || got.GetHistogram().GetSampleSum() != want {
			t.Errorf("got %v, %v; want a sum of %v", &got, err, want)
		}
	}
}

func TestAPlanIsNotCounted(t *testing.T) {
	running, failed := backup("a", opsv1alpha1.PhaseRunning, "blog", 38), backup("a", opsv1alpha1.PhaseFailed, "blog", 38)
	admitted := &opsv1alpha1.Admitted{Facts: map[string]string{policy.FactPlanOnly: "true"}}
	running.Status.Admitted, failed.Status.Admitted = admitted, admitted
	moves := newTransitions(nil)
	if moves.observe(running, failed); testutil.CollectAndCount(moves.finished) != 0 {
		t.Error("a plan's failure is counted")
	}
	wantSeries(t, []client.Object{running}, "vworkspace_operation_running")
}

// wantSeries checks a collector's series of one metric. Each is its labels' values, in the order of their names, and its own.
func wantSeries(t *testing.T, objects []client.Object, metric string, want ...string) {
	t.Helper()
	cache := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).Build()
	wantSeriesOf(t, state{cache, &lastBackups{}}, metric, want...)
}

func wantSeriesOf(t *testing.T, collector prometheus.Collector, metric string, want ...string) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, family := range families {
		for _, series := range family.GetMetric() {
			line := ""
			for _, label := range series.GetLabel() {
				line += label.GetValue() + " "
			}
			if family.GetName() == metric {
				got = append(got, fmt.Sprintf("%s%.0f", line, series.GetGauge().GetValue()))
			}
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("%s is %q, want %q", metric, got, want)
	}
}

func TestMetricsFollowHealth(t *testing.T) {
	with := func(name string, health appsv1alpha1.Health, isStopped, isHeld bool) client.Object {
		i := instance(name, "", "Ready=True")
		i.Status.Health, i.Spec.Stopped = health, isStopped
		if isHeld {
			i.Status.Conditions = []metav1.Condition{{Type: "Suspended", Status: metav1.ConditionTrue, Reason: appsv1alpha1.ReasonOperationInProgress}}
		}
		return i
	}
	objects := []client.Object{
		with("dead", "Down", false, false), with("held", "Progressing", false, true), with("new", "", false, false),
		with("stopped", "Stopped", true, false), with("stopped-held", "Progressing", true, true),
	}
	wantSeries(t, objects, "vworkspace_instance_state",
		"dead n Degraded 1", "held n Suspended 1", "new n Ready 1", "stopped n Stopped 1", "stopped-held n Stopped 1")
	wantSeries(t, objects, "vworkspace_instance_health",
		"Down dead n 1", "Progressing held n 1", "Progressing stopped-held n 1", "Stopped stopped n 1", "Unknown new n 1")
	wantSeries(t, objects, "vworkspace_instance_held", "dead n 0", "held n 1", "new n 0", "stopped n 0", "stopped-held n 0")

	for reason, want := range map[string]string{"CuttingData": "held n 0", "ResumingApplication": "held n 1"} {
		backup := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "nightly"}}
		backup.Spec.Type, backup.Spec.TargetRef.Name = opsv1alpha1.TypeBackup, "held"
		backup.Status.Phase, backup.Status.Conditions = opsv1alpha1.PhaseRunning, []metav1.Condition{{Type: "Running", Reason: reason}}
		wantSeries(t, []client.Object{with("held", "Progressing", false, true), backup}, "vworkspace_instance_held", want)
	}
}

func TestScheduleMetrics(t *testing.T) {
	schedule := func(name, text string) client.Object {
		s := &opsv1alpha1.OperationSchedule{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name, CreationTimestamp: metav1.Unix(1, 0)}}
		s.Spec.Schedule, s.Spec.Operation.Type, s.Spec.Operation.TargetRef.Name = "0 * * * *", opsv1alpha1.TypeBackup, "blog"
		if err := yaml.UnmarshalStrict([]byte(text), s); err != nil {
			t.Fatal(err)
		}
		return s
	}
	stopped := instance("off", "")
	stopped.Status.Health = appsv1alpha1.HealthStopped
	objects := []client.Object{
		stopped, schedule("unseen", "{}"), schedule("paused", "spec: {suspend: true}"), schedule("never", `spec: {schedule: "0 0 30 2 *"}`),
		schedule("late", `status: {nextScheduleTime: "1970-01-01T02:00:00Z", conditions: [{type: Ready, reason: TickOverdue}]}`),
		schedule("failing", `status: {conditions: [{type: Ready, reason: TrimFailing}, {type: LastOperationSucceeded, status: "False"}]}`),
		schedule("idle", `{spec: {operation: {targetRef: {name: "off"}}}, status: {conditions: [{type: Ready, reason: TickOverdue}]}}`),
	}
	wantSeries(t, objects, "vworkspace_schedule_state", "failing n OperationFailed blog Backup 1", "idle n TargetStopped off Backup 1",
		"late n TickOverdue blog Backup 1", "never n Scheduled blog Backup 1", "paused n Suspended blog Backup 1", "unseen n Scheduled blog Backup 1")
	wantSeries(t, objects, "vworkspace_schedule_overdue_timestamp_seconds",
		"failing n blog Backup 7200", "late n blog Backup 10800", "never n blog Backup 0", "unseen n blog Backup 7200")
}

func TestAHeldEditCountsOnlyOnceItHasFailed(t *testing.T) {
	for ready, c := range map[string]struct {
		phase appsv1alpha1.HeldEditPhase
		want  string
	}{"Ready=Unknown": {appsv1alpha1.HeldEditPending, "Ready"}, "Ready=False": {appsv1alpha1.HeldEditFailed, "Failed"}} {
		held := instance("a", "", ready)
		held.Status.HeldEdit = &appsv1alpha1.HeldEdit{Phase: c.phase, ReleasedReady: &instance("a", "", "Ready=True").Status.Conditions[0]}
		if got := stateOf(held); got != c.want {
			t.Errorf("an edit that is %s gives %s, want %s", c.phase, got, c.want)
		}
	}
}
