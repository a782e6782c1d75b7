package restorepoint

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// guarded is a world with the instance "blog", which was created at noon, under a recovery point objective of 26h.
type guarded struct {
	*world
	instance *appsv1alpha1.ApplicationInstance
	settings *opsv1alpha1.Cluster
	recorder *events.FakeRecorder
}

func newGuarded(t *testing.T) guarded {
	g := guarded{world: newWorld(t), recorder: events.NewFakeRecorder(10)}
	g.instance = &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "blog", CreationTimestamp: metav1.NewTime(noon)},
	}
	g.settings = &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	g.settings.Spec.NamespacePolicies = []opsv1alpha1.NamespacePolicy{
		{Name: "free", NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"plan": "free"}}},
		{Name: "all", RecoveryPointObjective: "26h"},
	}
	g.must(g.live.Create(t.Context(), g.settings))
	g.must(g.live.Create(t.Context(), g.instance))
	g.expect(0, "", 0, "")
	g.instance.Status.ObservedGeneration = 1
	g.must(g.live.Status().Update(t.Context(), g.instance))
	return g
}

// expect reconciles twice, some time after noon. It checks the condition, the wake-up, the Event, and that the second pass is idle.
func (g guarded) expect(elapsed time.Duration, want string, wake time.Duration, event string) {
	g.t.Helper()
	var versions [2]string
	for i := range versions {
		later := time.Duration(i) * time.Minute
		g.now.SetTime(noon.Add(elapsed + later))
		request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(g.instance)}
		result, err := newest{client: g.live, events: g.recorder, clock: g.now}.Reconcile(g.t.Context(), request)
		g.must(err)
		g.must(g.live.Get(g.t.Context(), request.NamespacedName, g.instance))
		condition := ptr.Deref(meta.FindStatusCondition(g.instance.Status.Conditions, appsv1alpha1.ConditionProtected), metav1.Condition{})
		got := strings.Trim(string(condition.Status)+"/"+condition.Reason, "/")
		if got != want || result.RequeueAfter != max(0, wake-later) {
			g.t.Errorf("after %s: %q and another pass in %s, want %q and %s", elapsed+later, got, result.RequeueAfter, want, wake-later)
		}
		versions[i] = g.instance.ResourceVersion
	}
	var sent []string
	for len(g.recorder.Events) > 0 {
		sent = append(sent, strings.Fields(<-g.recorder.Events)[0])
	}
	if versions[0] != versions[1] || strings.Join(sent, " ") != event {
		g.t.Errorf("after %s: versions %v and Events %q, want no write at rest and %q", elapsed, versions, sent, event)
	}
}

// takePoint gives the instance a restorable point that is taken at noon.
func (g guarded) takePoint(name string) *opsv1alpha1.RestorePoint {
	point := &opsv1alpha1.RestorePoint{}
	point.Namespace, point.Name = team, g.velero(name, `{status: {startTimestamp: "2026-03-10T12:00:00Z"}}`).GetName()
	g.settle(velero, point.Name)
	g.must(g.live.Get(g.t.Context(), client.ObjectKeyFromObject(point), point))
	return point
}

func (g guarded) mark(point *opsv1alpha1.RestorePoint, conditionType string, status metav1.ConditionStatus) {
	meta.SetStatusCondition(&point.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: "Tested", LastTransitionTime: metav1.NewTime(g.now.Now()),
	})
	g.must(g.live.Status().Update(g.t.Context(), point))
}

func TestProtectedFollowsTheClockThePointsAndThePolicy(t *testing.T) {
	g := newGuarded(t)
	g.expect(0, "False/AwaitingFirstBackup", 26*time.Hour, "")
	point := g.takePoint("first")
	g.expect(time.Hour, "True/ObjectiveMet", 25*time.Hour, "Normal")
	g.expect(26*time.Hour, "False/RestorePointTooOld", 0, "Warning")

	g.settings.Spec.NamespacePolicies[1].RecoveryPointObjective = "48h"
	g.must(g.live.Update(t.Context(), g.settings))
	g.expect(27*time.Hour, "True/ObjectiveMet", 21*time.Hour, "Normal")
	g.mark(point, opsv1alpha1.ConditionRestorable, metav1.ConditionFalse)
	g.expect(28*time.Hour, "False/AwaitingFirstBackup", 20*time.Hour, "Warning")
	g.mark(point, opsv1alpha1.ConditionRestorable, metav1.ConditionTrue)
	g.expect(29*time.Hour, "True/ObjectiveMet", 19*time.Hour, "Normal")
	g.must(g.live.Delete(t.Context(), point))
	g.expect(48*time.Hour, "False/NoRestorePoint", 0, "Warning")

	var namespace corev1.Namespace
	g.must(g.live.Get(t.Context(), client.ObjectKey{Name: team}, &namespace))
	metav1.SetMetaDataLabel(&namespace.ObjectMeta, "plan", "free")
	g.must(g.live.Update(t.Context(), &namespace))
	g.expect(49*time.Hour, "", 0, "")
}

func TestLastVerifiedTimeIsThatOfTheLatestProof(t *testing.T) {
	g := newGuarded(t)
	first, second, third := g.takePoint("first"), g.takePoint("second"), g.takePoint("third")
	g.expect(0, "True/ObjectiveMet", 26*time.Hour, "")
	if got := g.instance.Status.LastVerifiedTime; got != nil {
		t.Errorf("it is %s before any proof", got)
	}
	for hour, change := range []func(){
		func() { g.mark(second, opsv1alpha1.ConditionVerified, metav1.ConditionTrue) },
		func() { g.mark(first, opsv1alpha1.ConditionVerified, metav1.ConditionTrue) },
		func() { g.mark(third, opsv1alpha1.ConditionVerified, metav1.ConditionFalse) },
		func() { g.must(g.live.Delete(t.Context(), first)) },
	} {
		elapsed := time.Duration(hour) * time.Hour
		g.now.SetTime(noon.Add(elapsed))
		change()
		g.expect(elapsed, "True/ObjectiveMet", 26*time.Hour-elapsed, "")
		if got, want := g.instance.Status.LastVerifiedTime, metav1.NewTime(noon.Add(min(elapsed, time.Hour))); !got.Equal(&want) {
			t.Errorf("after %s it is %v, want %s", elapsed, got, want)
		}
	}
}
