package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const fleetUpgrade = "operation: {type: Upgrade, parameters: {targetVersion: 1.1.0}}\n"

// smallFleet is a FleetOperation over the instances of one namespace.
type smallFleet struct {
	*harness.Env
	t         testing.TB
	namespace string
	*opsv1alpha1.FleetOperation
}

func newSmallFleet(t testing.TB) *smallFleet {
	env := harness.Shared(t)
	return &smallFleet{Env: env, t: t, namespace: env.Namespace(t)}
}

// install creates instances that have the same values, and waits until they are Ready.
func (f *smallFleet) install(values string, names ...string) {
	var instances []*appsv1alpha1.ApplicationInstance
	for _, name := range names {
		instance := f.Instance(f.namespace, name)
		instance.Spec.Values.Inline.Raw = []byte(values)
		f.Create(f.t, instance)
		instances = append(instances, instance)
	}
	for _, instance := range instances {
		f.AwaitCondition(f.t, instance, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	}
}

func (f *smallFleet) addPlaceholder(name string) {
	f.Create(f.t, &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: f.namespace, Name: name, Annotations: map[string]string{opsv1alpha1.TypeBackup.CapabilityAnnotation(): "velero"},
		},
		Spec: appsv1alpha1.ApplicationInstanceSpec{Mode: appsv1alpha1.ModePlaceholder, AppRef: appsv1alpha1.AppReference{CatalogID: "none"}},
	})
}

func (f *smallFleet) begin(spec string) {
	f.FleetOperation = &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{GenerateName: "small-"}}
	harness.Must(f.t, yaml.UnmarshalStrict([]byte(spec), &f.Spec))
	f.Spec.Selector.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": f.namespace}}
	f.CreateForTest(f.t, f.FleetOperation)
}

func mergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

func (f *smallFleet) await(phase opsv1alpha1.FleetPhase, counts opsv1alpha1.FleetCounts) {
	f.t.Helper()
	f.Await(f.t, f.FleetOperation, func() error {
		if f.Status.Phase != phase || f.Status.Counts != counts {
			return fmt.Errorf("it is %s with %+v, want %s with %+v", f.Status.Phase, f.Status.Counts, phase, counts)
		}
		return nil
	})
}

func (f *smallFleet) awaitVersions(want ...string) {
	f.t.Helper()
	f.Eventually(f.t, func() error {
		var instances appsv1alpha1.ApplicationInstanceList
		harness.Must(f.t, f.Client.List(f.t.Context(), &instances, client.InNamespace(f.namespace)))
		var got []string
		for _, instance := range instances.Items {
			got = append(got, instance.Status.DeployedVersion)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the deployed versions are %v, want %v", got, want)
		}
		return nil
	})
}

// awaitPhases waits until the namespace's Operations are in these phases, given in alphabetical order.
func (f *smallFleet) awaitPhases(want ...opsv1alpha1.OperationPhase) {
	f.t.Helper()
	f.Eventually(f.t, func() error {
		var ops opsv1alpha1.OperationList
		harness.Must(f.t, f.Client.List(f.t.Context(), &ops, client.InNamespace(f.namespace)))
		var got []opsv1alpha1.OperationPhase
		for _, op := range ops.Items {
			got = append(got, op.Status.Phase)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the Operations are %v, want %v", got, want)
		}
		return nil
	})
}

func TestFleetHaltsAtAFailedCanaryAndGoesOnWhenAllowed(t *testing.T) {
	t.Parallel()
	f := newSmallFleet(t)
	f.install(`{"fail":{"applyAtVersion":"1.1.0"}}`, "a")
	f.install("{}", "b")
	inGit := f.Instance(f.namespace, "c")
	harness.Must(t, f.Client.Create(t.Context(), inGit, client.FieldOwner("kustomize-controller")))
	f.AwaitCondition(t, inGit, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")

	f.begin(fleetUpgrade + "stages: [{name: canary, count: 1}]")
	f.await(opsv1alpha1.FleetHalted, opsv1alpha1.FleetCounts{Total: 3, Waiting: 1, Failed: 1, Skipped: 1})
	f.awaitVersions("1.0.0", "1.0.0", "1.0.0")
	if f.Status.Failures[0].Reason != "HelmUpgradeFailed" || f.Status.Skips[0].Reason != fleet.SkipGitOpsOwned {
		t.Errorf("the failures are %+v, and the skips %+v", f.Status.Failures, f.Status.Skips)
	}
	harness.Must(t, f.Client.Patch(t.Context(), f.FleetOperation, mergePatch(`{"spec":{"maxFailures":1}}`)))
	f.await(opsv1alpha1.FleetFailed, opsv1alpha1.FleetCounts{Total: 3, Succeeded: 1, Failed: 1, Skipped: 1})
	f.awaitVersions("1.0.0", "1.1.0", "1.0.0")
}

func TestFleetRollsBackACanaryThatWasDownForAMoment(t *testing.T) {
	t.Parallel()
	f := newSmallFleet(t)
	f.install("{}", "a", "b")
	f.begin(fleetUpgrade + "stages: [{name: canary, count: 1, soak: 1h}]")
	f.AwaitCondition(t, f.FleetOperation, opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, "Soaking")
	f.awaitVersions("1.1.0", "1.0.0")

	// No Pod runs here. The instance's own controller sets this back at once.
	canary := f.Instance(f.namespace, "a")
	harness.Must(t, f.Client.Status().Patch(t.Context(), canary, mergePatch(`{"status":{"health":"Down"}}`)))
	f.await(opsv1alpha1.FleetHalted, opsv1alpha1.FleetCounts{Total: 2, Waiting: 1, Failed: 1})
	f.awaitPhases(opsv1alpha1.PhaseSucceeded, opsv1alpha1.PhaseSucceeded)
	f.awaitVersions("1.0.0", "1.0.0")
	harness.Must(t, f.Client.Get(t.Context(), client.ObjectKeyFromObject(canary), canary))
	if !policy.HasEverFailed(canary, "1.1.0") {
		t.Errorf("the canary's annotations are %v", canary.Annotations)
	}
}

func TestFleetTicksCancelsAndPrunes(t *testing.T) {
	t.Parallel()
	f := newSmallFleet(t)
	f.addPlaceholder("a")
	f.begin("{schedule: 0 0 1 1 *, operation: {type: Backup, approvals: {required: true}}}")
	f.AwaitCondition(t, f.FleetOperation, opsv1alpha1.ConditionRunning, metav1.ConditionFalse, "Pending")
	const tick = `{"status":{"nextScheduleTime":"2020-01-01T00:00:00Z"}}`
	harness.Must(t, f.Client.Status().Patch(t.Context(), f.FleetOperation, mergePatch(tick)))
	f.AwaitCondition(t, f.FleetOperation, opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, opsv1alpha1.ReasonAwaitingApproval)

	harness.Must(t, f.Client.Patch(t.Context(), f.FleetOperation, mergePatch(`{"spec":{"operation":{"timeout":"1h"}}}`)))
	f.await(opsv1alpha1.FleetSucceeded, opsv1alpha1.FleetCounts{Total: 1, Skipped: 1})
	f.awaitPhases(opsv1alpha1.PhaseCancelled)

	f.addPlaceholder("b")
	harness.Must(t, f.Client.Status().Patch(t.Context(), f.FleetOperation, mergePatch(tick)))
	f.awaitPhases(opsv1alpha1.PhasePending, opsv1alpha1.PhasePending)

	// A second person's approval reaches the Operations, which then wait for Velero.
	approver := f.UserWithRoles(t, "", f.namespace+"-approver", "vworkspace:approver")
	harness.Must(t, approver.Client.Patch(t.Context(), f.FleetOperation, mergePatch(`{"spec":{"approvals":{"decision":"Approved"}}}`)))
	f.AwaitCondition(t, f.FleetOperation, opsv1alpha1.ConditionBlocked, metav1.ConditionTrue, opsv1alpha1.ReasonDependencyMissing)

	harness.Must(t, f.Client.Delete(t.Context(), f.FleetOperation))
	f.awaitPhases(opsv1alpha1.PhaseCancelled, opsv1alpha1.PhaseCancelled)
}

// BenchmarkFleetRun compares a run with a plain client that creates the same Operations one by one.
// They wait for approval, so that no engine's work is measured. Each time ends when the controller has reported on all.
func BenchmarkFleetRun(b *testing.B) {
	const instances, work = 1000, "operation: {type: Backup, engine: velero, approvals: {required: true}, parameters: {scope: Application}}"
	measure := func(create func(*smallFleet)) time.Duration {
		f := newSmallFleet(b)
		for i := range instances {
			f.addPlaceholder(fmt.Sprint("app-", i))
		}
		last := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: fmt.Sprint("app-", instances-1)}}
		f.AwaitCondition(b, last, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
		changes, err := f.Clientset.OpsV1alpha1().Operations(f.namespace).Watch(b.Context(), metav1.ListOptions{})
		harness.Must(b, err)
		defer changes.Stop()
		ended := make(chan int, 1)
		go func() {
			reported := map[string]bool{}
			for change := range changes.ResultChan() {
				if op, isOperation := change.Object.(*opsv1alpha1.Operation); isOperation && op.Status.ObservedGeneration > 0 {
					if reported[op.Name] = true; len(reported) == instances {
						break
					}
				}
			}
			ended <- len(reported)
		}()
		began := time.Now()
		create(f)
		if reported := <-ended; reported != instances {
			b.Fatalf("the watch ended after %d Operations", reported)
		}
		return time.Since(began)
	}
	var plain, run time.Duration
	for b.Loop() {
		plain += measure(func(f *smallFleet) {
			var spec opsv1alpha1.FleetOperationSpec
			harness.Must(b, yaml.UnmarshalStrict([]byte(work), &spec))
			for i := range instances {
				name := fmt.Sprint("app-", i)
				f.Create(b, &opsv1alpha1.Operation{
					ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name}, Spec: fleet.SpecFor(&spec.Operation, name),
				})
			}
		})
		run += measure(func(f *smallFleet) { f.begin(work) })
	}
	b.ReportMetric(plain.Seconds()*1000/float64(b.N*instances), "plain-ms/instance")
	b.ReportMetric(run.Seconds()*1000/float64(b.N*instances), "fleet-ms/instance")
	b.ReportMetric(run.Seconds()/plain.Seconds(), "ratio")
}
