package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	upgrade = "operation: {type: Upgrade, parameters: {targetVersion: 2.0.0}}\n"
	latest  = "operation: {type: Upgrade, parameters: {toLatest: true}}\n"
	backup  = "operation: {type: Backup}\n"
	hourly  = "schedule: 0 * * * *\n"
	canary  = "stages: [{name: canary, count: 1, soak: 5m}]\n"
)

// world has one FleetOperation, created on 1 March 2026 at 00:30 UTC, and tenants t00, t01 and so on.
// Each has an instance "app" at version 1.0.0. The tests do the work of the other controllers.
type world struct {
	*server
	t          testing.TB
	clock      *clocktesting.FakePassiveClock
	id         Identity
	reconciler *Reconciler
	// refusals answers the creation of an Operation, by its namespace.
	refusals map[string]error
}

func newWorld(t testing.TB, tenants int, spec string) *world {
	t.Helper()
	w := &world{t: t, clock: clocktesting.NewFakePassiveClock(time.Date(2026, 3, 1, 0, 30, 0, 0, time.UTC)), refusals: map[string]error{}}
	w.server = &server{
		stored: NewCaches(), cached: NewCaches(), undelivered: map[toolscache.Indexer][]change{}, requests: map[string]int{}, admit: w.admit,
		onInstance: func(instance *appsv1alpha1.ApplicationInstance) { w.reconciler.forInstance(t.Context(), instance) },
	}
	w.restart()
	for i := range tenants {
		w.addTenant(fmt.Sprintf("t%02d", i))
	}
	fleet := &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "fleet", Generation: 1, CreationTimestamp: w.now()}}
	w.must(yaml.UnmarshalStrict([]byte(spec), &fleet.Spec))
	opsv1alpha1.SetObjectDefaults_FleetOperation(fleet)
	w.put(fleet)
	w.id = Identity{fleet.Name, fleet.UID}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) now() metav1.Time {
	return metav1.NewTime(w.clock.Now()).Rfc3339Copy()
}

func (w *world) step(period time.Duration) {
	w.clock.SetTime(w.clock.Now().Add(period))
}

// restart loses all that the process knows, and leaves the caches as far behind as they are.
func (w *world) restart() {
	w.reconciler = New(w.cached, w.server, w.server, &events.FakeRecorder{}, w.clock)
}

func (w *world) addTenant(name string) {
	gated := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}
	w.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: gated}})
	w.put(&appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: name, Name: "app", CreationTimestamp: w.now(),
			Annotations: map[string]string{opsv1alpha1.TypeUpgrade.CapabilityAnnotation(): "helm"},
		},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			AppRef: appsv1alpha1.AppReference{CatalogID: "blog"},
			Chart:  &appsv1alpha1.ChartSpec{URL: "oci://127.0.0.1/charts", Name: "blog", Version: "1.0.0"},
		},
		Status: appsv1alpha1.ApplicationInstanceStatus{
			Health: appsv1alpha1.HealthHealthy, Revisions: []appsv1alpha1.Revision{{Number: 1, Version: "1.0.0", Outcome: "Deployed"}},
		},
	})
}

// publish makes a version the catalog's only one.
func (w *world) publish(version string) {
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "blog"}}
	w.must(yaml.UnmarshalStrict(fmt.Appendf(nil,
		"{spec: {chart: {url: 'oci://127.0.0.1/charts', name: blog}}, status: {versions: [{version: %s}]}}", version), entry))
	w.put(entry)
}

func (w *world) admit(op *opsv1alpha1.Operation) error {
	if err := w.refusals[op.Namespace]; err != nil {
		return err
	}
	instance := w.instance(op.Namespace)
	op.Status = opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending, Admitted: &opsv1alpha1.Admitted{
		TargetUID: instance.UID, Fleet: &opsv1alpha1.AdmittedFleet{Name: w.id.Name, UID: w.id.UID},
	}}
	if op.Spec.Type != opsv1alpha1.TypeUpgrade {
		return nil
	}
	var asked struct {
		TargetVersion string
		ToRevision    int64
	}
	w.must(json.Unmarshal(op.Spec.Parameters.Raw, &asked))
	rules := policy.Instances{Entries: all[appsv1alpha1.CatalogEntry](w.stored.Entries)}
	version := cmp.Or(asked.TargetVersion, rules.AvailableVersion(instance))
	if revision := policy.FindRevision(&instance.Status, asked.ToRevision); revision != nil {
		version = revision.Version
	}
	op.Status.Admitted.Facts = map[string]string{fleetpolicy.FactToVersion: version, fleetpolicy.FactCatalogID: "blog"}
	return nil
}

func (w *world) fleet() *opsv1alpha1.FleetOperation {
	return find[opsv1alpha1.FleetOperation](w.stored.Fleets, w.id.Name).DeepCopy()
}

// edit merges YAML into the spec.
func (w *world) edit(spec string) {
	fleet := w.fleet()
	w.must(yaml.UnmarshalStrict([]byte(spec), &fleet.Spec))
	fleet.Generation++
	w.put(fleet)
}

func (w *world) instance(tenant string) *appsv1alpha1.ApplicationInstance {
	return find[appsv1alpha1.ApplicationInstance](w.stored.Instances, tenant+"/app").DeepCopy()
}

func (w *world) change(tenant string, change func(*appsv1alpha1.ApplicationInstance)) {
	instance := w.instance(tenant)
	change(instance)
	w.put(instance)
}

func (w *world) setHealth(tenant string, health appsv1alpha1.Health) {
	w.change(tenant, func(instance *appsv1alpha1.ApplicationInstance) { instance.Status.Health = health })
}

// operations returns copies of those in some phases, or of all, by tenant and then by age.
func (w *world) operations(phases ...opsv1alpha1.OperationPhase) []*opsv1alpha1.Operation {
	var ops []*opsv1alpha1.Operation
	for _, op := range all[opsv1alpha1.Operation](w.stored.Operations) {
		if len(phases) == 0 || slices.Contains(phases, op.Status.Phase) {
			ops = append(ops, op.DeepCopy())
		}
	}
	slices.SortFunc(ops, func(a, b *opsv1alpha1.Operation) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(len(a.UID), len(b.UID)), cmp.Compare(a.UID, b.UID))
	})
	return ops
}

// unfinished returns a tenant's one unfinished Operation.
func (w *world) unfinished(tenant string) *opsv1alpha1.Operation {
	w.t.Helper()
	ops := slices.DeleteFunc(w.operations("Pending", "Running"), func(op *opsv1alpha1.Operation) bool { return op.Namespace != tenant })
	if len(ops) != 1 {
		w.t.Fatalf("%s has %d unfinished Operations; the status is %s", tenant, len(ops), w.summary())
	}
	return ops[0]
}

func (w *world) block(op *opsv1alpha1.Operation, reason string) {
	op.Status.Conditions = []metav1.Condition{{Type: opsv1alpha1.ConditionBlocked, Status: metav1.ConditionTrue, Reason: reason}}
	w.put(op)
}

func (w *world) start(op *opsv1alpha1.Operation) {
	op.Status.Phase, op.Status.Conditions = opsv1alpha1.PhaseRunning, nil
	w.put(op)
}

func (w *world) end(op *opsv1alpha1.Operation, phase opsv1alpha1.OperationPhase, reason string) {
	op.Status.Phase, op.Status.FinishedAt = phase, new(w.now())
	op.Status.Conditions = []metav1.Condition{{Type: string(phase), Status: metav1.ConditionTrue, Reason: reason, Message: "as it went"}}
	w.put(op)
}

func (w *world) succeed(op *opsv1alpha1.Operation) {
	if version := fleetpolicy.VersionOf(op).Version; version != "" {
		w.change(op.Namespace, func(instance *appsv1alpha1.ApplicationInstance) {
			instance.Spec.Chart.Version = version
			instance.Status.Revisions = append(instance.Status.Revisions, appsv1alpha1.Revision{
				Number: int64(len(instance.Status.Revisions) + 1), Version: version, Outcome: "Deployed", Operation: op.Name,
			})
		})
	}
	w.end(op, opsv1alpha1.PhaseSucceeded, "Done")
}

func (w *world) fail(op *opsv1alpha1.Operation) {
	w.end(op, opsv1alpha1.PhaseFailed, "HelmUpgradeFailed")
}

func (w *world) catchUp() {
	for cache := range w.undelivered {
		w.deliver(cache, math.MaxInt)
	}
}

// pass reconciles once, after long enough for a survey, without bringing the caches forward.
func (w *world) pass() error {
	w.step(time.Second)
	_, err := w.reconciler.Reconcile(w.t.Context(), w.id)
	return err
}

// settle reconciles until nothing more is written, and ends the Operations that get cancelled.
func (w *world) settle() {
	w.t.Helper()
	for quiet, passes := 0, 0; quiet < 2; passes++ {
		before := w.version
		w.catchUp()
		w.must(w.pass())
		for _, op := range w.operations("Pending", "Running") {
			if op.Spec.CancelRequested() {
				w.end(op, opsv1alpha1.PhaseCancelled, "CancelRequested")
			}
		}
		if quiet++; w.version != before {
			quiet = 0
		}
		if passes > 100 {
			w.t.Fatalf("the writes don't end; the status is %s", w.summary())
		}
	}
}

// drain lets all Operations succeed, until no more come.
func (w *world) drain() {
	w.t.Helper()
	for w.settle(); len(w.operations("Pending", "Running")) > 0; w.settle() {
		for _, op := range w.operations("Pending", "Running") {
			w.succeed(op)
		}
	}
}

// wait lets time pass with the controller at work.
func (w *world) wait(period time.Duration) {
	w.t.Helper()
	for end := w.clock.Now().Add(period); w.clock.Now().Before(end); w.step(soakInterval) {
		w.settle()
	}
}

// tick goes to the next full hour.
func (w *world) tick() {
	w.t.Helper()
	w.clock.SetTime(w.clock.Now().Truncate(time.Hour).Add(time.Hour))
	w.settle()
}

// summary gives the run, the phase, the stage, the counts that aren't zero, and the reason of Blocked.
func (w *world) summary() string {
	status := w.fleet().Status
	parts := []string{string(status.Phase)}
	if status.Run != nil {
		parts = []string{fmt.Sprint(status.Run.Number), string(status.Phase), status.Stage}
	}
	c := status.Counts
	counts := map[string]int32{"waiting": c.Waiting, "running": c.Running, "succeeded": c.Succeeded, "failed": c.Failed, "skipped": c.Skipped}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			parts = append(parts, fmt.Sprintf("%s=%d", name, counts[name]))
		}
	}
	if blocked := meta.FindStatusCondition(status.Conditions, opsv1alpha1.ConditionBlocked); blocked != nil {
		parts = append(parts, "("+blocked.Reason+")")
	}
	return strings.Join(parts, " ")
}

func (w *world) want(summary string) {
	w.t.Helper()
	if got := w.summary(); got != summary {
		w.t.Fatalf("the status is %q, want %q", got, summary)
	}
}

// wantUnfinished names the tenants that have an unfinished Operation.
func (w *world) wantUnfinished(tenants ...string) {
	w.t.Helper()
	var got []string
	for _, op := range w.operations("Pending", "Running") {
		got = append(got, op.Namespace)
	}
	if !slices.Equal(got, tenants) {
		w.t.Fatalf("%v have unfinished Operations, want %v", got, tenants)
	}
}

func (w *world) wantListed(list []opsv1alpha1.FleetInstance, tenant, reason string, parts ...string) {
	w.t.Helper()
	index := slices.IndexFunc(list, func(listed opsv1alpha1.FleetInstance) bool { return listed.Namespace == tenant })
	if index < 0 || list[index].Reason != reason {
		w.t.Fatalf("%s is not listed with the reason %s: %+v", tenant, reason, list)
	}
	for _, part := range parts {
		if !strings.Contains(list[index].Message, part) {
			w.t.Errorf("the message %q lacks %q", list[index].Message, part)
		}
	}
}
