package applicationinstance

import (
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// install is a new instance "blog" whose Flux objects exist, with the means to act as Flux.
type install struct {
	*bench
	source  *sourcev1.OCIRepository
	release *helmv2.HelmRelease
}

func newInstall(t *testing.T, more ...client.Object) install {
	instance := newInstance("blog")
	// As the server creates it.
	instance.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionUnknown, Reason: "Reconciling"}}
	i := install{release: flux.Release(inputOf(instance), nil)}
	i.source, _ = flux.Source(inputOf(instance), nil).(*sourcev1.OCIRepository)
	(&pass{stored: instance}).recordOrigin(&i.release.ObjectMeta)
	i.source.Generation, i.release.Generation = 1, 1
	i.bench = newBench(t, append(more, gatedNamespace(), instance, i.source, i.release)...)
	return i
}

func fluxSays(conditions ...string) []metav1.Condition {
	var all []metav1.Condition
	for _, text := range conditions {
		name, status, _ := strings.Cut(text, "=")
		all = append(all, metav1.Condition{Type: name, Status: metav1.ConditionStatus(status), Reason: "Progressing", ObservedGeneration: 1})
	}
	return all
}

func (i install) store(object client.Object) {
	i.t.Helper()
	if err := i.client.Update(i.t.Context(), object); err != nil {
		i.t.Fatal(err)
	}
}

func (i install) fetch() {
	i.source.Status = sourcev1.OCIRepositoryStatus{
		ObservedGeneration: 1, Conditions: fluxSays("Ready=True"), Artifact: &fluxmeta.Artifact{Revision: "1.0.0@sha256:a"},
	}
	i.store(i.source)
}

// loseChart does what a restarted source-controller does first.
func (i install) loseChart() {
	i.source.Status.Conditions, i.source.Status.Artifact = fluxSays("Reconciling=True", "Ready=Unknown"), nil
	i.store(i.source)
}

func (i install) end(status string, conditions ...string) {
	i.release.Status = helmv2.HelmReleaseStatus{
		ObservedGeneration: 1, LastAttemptedGeneration: 1, LastAttemptedRevision: "1.0.0", LastAttemptedRevisionDigest: "sha256:a",
		Conditions: fluxSays(conditions...),
		History:    helmv2.Snapshots{{Name: "web", Namespace: "team", Version: 1, Status: status, ChartName: "demo", ChartVersion: "1.0.0"}},
	}
	if status == "failed" {
		i.release.Status.Failures = 1
	}
	i.store(i.release)
}

// fluxTouches shows the reconciler a change of another release's conditions.
func (i install) fluxTouches(elapsed time.Duration, shard string, before, after []metav1.Condition) {
	old := &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{UID: "other", Labels: map[string]string{flux.ShardLabel: shard}}}
	current := old.DeepCopy()
	old.Status.Conditions, current.Status.Conditions = before, after
	i.time.SetTime(start.Add(elapsed))
	watcher := activityWatcher{handler.Funcs{}, &i.fluxActivity, i.time}
	watcher.Update(i.t.Context(), event.UpdateEvent{ObjectOld: old, ObjectNew: current}, nil)
}

func (i install) stored() *appsv1alpha1.ApplicationInstance {
	i.t.Helper()
	instance := newInstance("blog")
	if err := i.client.Get(i.t.Context(), client.ObjectKeyFromObject(instance), instance); err != nil {
		i.t.Fatal(err)
	}
	return instance
}

func (i install) expectReady(elapsed time.Duration, want string) {
	i.t.Helper()
	if got, _ := i.at(elapsed, "blog", "Ready"); !strings.HasPrefix(got, want) {
		i.t.Fatalf("after %s: %q, want %q", elapsed, got, want)
	}
}

var (
	atRest   = fluxSays("Ready=True")
	checking = fluxSays("Reconciling=True", "Ready=True")
	inHand   = fluxSays("Reconciling=True", "Ready=Unknown")
)

const (
	installing  = "Installing: Installing chart"
	notPickedUp = "Installing: Flux has not picked the release up"
)

func TestAnInstallBehindABacklogCostsThreeStatusWritesAndTwoEvents(t *testing.T) {
	settings := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	settings.Spec.NamespacePolicies = []opsv1alpha1.NamespacePolicy{{Name: "all", RecoveryPointObjective: "26h"}}
	i := newInstall(t, settings)
	versions := map[string]bool{}
	look := func(elapsed time.Duration, want string) {
		t.Helper()
		i.expectReady(elapsed, want)
		versions[i.stored().ResourceVersion] = true
	}
	look(0, "Reconciling: Fetching")
	if !meta.IsStatusConditionFalse(i.stored().Status.Conditions, appsv1alpha1.ConditionProtected) {
		t.Error("the first status lacks Protected, which then costs a write of its own")
	}
	i.fetch()
	// For two hours, Flux takes four minutes over each release ahead.
	elapsed := time.Duration(0)
	for ; elapsed < 2*time.Hour; elapsed += 4 * time.Minute {
		i.fluxTouches(elapsed, "", inHand, atRest)
		i.fluxTouches(elapsed, "", nil, inHand)
		look(elapsed, installing)
		look(elapsed+3*time.Minute, installing)
	}
	i.memory.forget(client.ObjectKeyFromObject(i.stored()))
	look(elapsed, installing)
	i.loseChart()
	look(elapsed, installing)
	i.fetch()
	i.end("deployed", "Ready=True")
	look(elapsed, "HelmReleaseReady")
	i.loseChart()
	look(elapsed, "HelmReleaseReady")
	if health := i.stored().Status.Health; len(versions) != 3 || len(i.recorder.Events) != 2 || health != appsv1alpha1.HealthHealthy {
		t.Errorf("%d writes and %d Events, and it is %s", len(versions), len(i.recorder.Events), health)
	}
}

func TestABacklogIsToldFromAnAbsentFlux(t *testing.T) {
	for name, tc := range map[string]struct {
		// others is called every half minute.
		others func(i install, elapsed time.Duration)
		limit  time.Duration
	}{
		"silent": {func(install, time.Duration) {}, time.Minute},
		"only another shard works": {func(i install, elapsed time.Duration) {
			i.fluxTouches(elapsed, "two", nil, inHand)
		}, time.Minute},
		"checks others for ever": {func(i install, elapsed time.Duration) {
			i.fluxTouches(elapsed, "", atRest, checking)
		}, 25 * time.Minute},
		"died at work": {func(i install, elapsed time.Duration) {
			if elapsed == 0 {
				i.fluxTouches(elapsed, "", nil, inHand)
			}
		}, 25 * time.Minute},
		"works, and then is silent": {func(i install, elapsed time.Duration) {
			if elapsed <= time.Hour {
				i.fluxTouches(elapsed, "", nil, inHand)
				i.fluxTouches(elapsed, "", inHand, atRest)
			}
		}, time.Hour + time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			i := newInstall(t)
			i.fetch()
			for elapsed := time.Duration(0); elapsed < tc.limit; elapsed += 30 * time.Second {
				tc.others(i, elapsed)
				i.expectReady(elapsed, installing)
			}
			i.expectReady(tc.limit, notPickedUp)
			i.fluxTouches(tc.limit, "", nil, inHand)
			i.expectReady(tc.limit, notPickedUp)
			i.release.Status.Conditions = inHand
			i.store(i.release)
			i.expectReady(tc.limit, installing)
			// Work on others excuses no delay in a release that Flux has in hand.
			i.fluxTouches(tc.limit+24*time.Minute, "", nil, inHand)
			i.expectReady(tc.limit+25*time.Minute, "Installing: Flux has not finished")
		})
	}
}

func TestAFailureOutlastsARestartOfSourceController(t *testing.T) {
	i := newInstall(t)
	i.fetch()
	i.end("failed", "Ready=False", "Released=False")
	i.expectReady(0, "HelmReleaseFailed")
	i.loseChart()
	i.expectReady(0, "HelmReleaseFailed")
}

func TestTheWaitForANewNamespacesDeployerIsNoNewsAtFirst(t *testing.T) {
	namespace := gatedNamespace()
	namespace.CreationTimestamp = metav1.NewTime(start)
	b := newBench(t, namespace, newInstance("blog"))
	if got, wake := b.at(time.Second, "blog", "Ready"); got != ": " || wake != newNamespacePatience-time.Second {
		t.Errorf("at first: %q, and another pass in %s", got, wake)
	}
	b.expect(newNamespacePatience, "blog", "Ready", "Waiting for ServiceAccount", 0)

	deployer := metav1.ObjectMeta{Namespace: "team", Name: appsv1alpha1.DeployerServiceAccount}
	b = newBench(t, namespace, newInstance("blog"), &corev1.ServiceAccount{ObjectMeta: deployer}, &rbacv1.RoleBinding{ObjectMeta: deployer})
	b.client = client.WithFieldOwner(b.client, appsv1alpha1.ManagedByOperator)
	b.expect(0, "blog", "Ready", "Fetching chart", time.Minute)
}
