package applicationinstance

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// indexed is a cache with a watch's transform and index, over the fake cluster.
type indexed struct {
	client.Reader
	options apiwatch.Options
}

func (c indexed) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	wanted := (&client.ListOptions{}).ApplyOptions(options)
	if err := c.Reader.List(ctx, list, client.InNamespace(wanted.Namespace)); err != nil {
		return err
	}
	var items []runtime.Object
	for _, object := range workloads.Items(list) {
		if _, err := c.options.Transform(object); err != nil {
			return err
		}
		if wanted.FieldSelector == nil {
			items = append(items, object)
		} else if key, _ := wanted.FieldSelector.RequiresExactMatch(ownerIndex); slices.Contains(c.options.Indexes[ownerIndex](object), key) {
			items = append(items, object)
		}
	}
	return meta.SetList(list, items)
}

// newApplicationBench has the instance blog, whose release web is deployed and holds the objects.
func newApplicationBench(t *testing.T, objects ...client.Object) *bench {
	instance := newInstance("blog")
	instance.Status = appsv1alpha1.ApplicationInstanceStatus{Health: appsv1alpha1.HealthHealthy, DeployedVersion: "1.0.0"}
	b := newBench(t, append(objects, gatedNamespace(), instance, flux.Release(inputOf(instance), nil))...)
	b.caches = newCaches(router{}, false, func(options apiwatch.Options) client.Reader { return indexed{b.client, options} })
	return b
}

// step runs a part of a pass some time after the start, and stores the status.
func (b *bench) step(elapsed time.Duration, part func(*pass, context.Context) error) *pass {
	b.t.Helper()
	b.time.SetTime(start.Add(elapsed))
	ctx, instance := b.t.Context(), newInstance("blog")
	b.must(b.client.Get(ctx, client.ObjectKeyFromObject(instance), instance))
	p := &pass{reconciler: b.reconciler, note: b.memory.of(instance), stored: instance, instance: instance, status: instance.Status.DeepCopy()}
	b.must(errors.Join(p.observe(ctx), p.observeApplication(ctx), part(p, ctx), p.storeStatus(ctx)))
	return p
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// put replaces an object, status and all.
func (b *bench) put(object client.Object) {
	b.t.Helper()
	b.must(client.IgnoreNotFound(b.client.Delete(b.t.Context(), object)))
	b.must(b.client.Create(b.t.Context(), object))
}

func released(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "team", Name: name, UID: types.UID(name),
		Labels: map[string]string{flux.OriginNameLabel: "web", flux.OriginNamespaceLabel: "team"},
	}
}

func database(wanted, available int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: released("db"), Spec: appsv1.StatefulSetSpec{Replicas: &wanted},
		Status: appsv1.StatefulSetStatus{UpdatedReplicas: wanted, AvailableReplicas: available},
	}
}

// podOf returns a Pod of a StatefulSet or Job that was created some time after the start.
func podOf(kind, owner string, created time.Duration, status corev1.PodStatus) *corev1.Pod {
	return &corev1.Pod{Status: status, ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: owner + "-0", CreationTimestamp: metav1.NewTime(start.Add(created)),
		OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)}},
	}}
}

func exited(phase corev1.PodPhase) corev1.PodStatus {
	return corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "app", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3}}},
	}}
}

// helmSecret returns a revision with StatefulSet db, claim data and the hook migrate, created at the start.
func helmSecret(revision int, status helmstore.Status) *corev1.Secret {
	const payload = `{"hooks":[{"kind":"Job","name":"migrate"}],"manifest":"{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}}` +
		`\n---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}"}`
	name := helmstore.SecretName("web", revision)
	return &corev1.Secret{
		Type: helmstore.SecretType, Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, []byte(payload))},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(start),
			Labels: map[string]string{"owner": "helm", "name": "web", "status": string(status), "version": fmt.Sprint(revision)},
		},
	}
}

func (b *bench) wantHealth(elapsed time.Duration, want appsv1alpha1.Health, inMessage string) *pass {
	b.t.Helper()
	p := b.step(elapsed, (*pass).setHealth)
	degraded := meta.FindStatusCondition(p.status.Conditions, appsv1alpha1.ConditionDegraded)
	isSick := want == appsv1alpha1.HealthDown || want == appsv1alpha1.HealthDegraded
	if p.status.Health != want || (degraded.Status == metav1.ConditionTrue) != isSick || !strings.Contains(degraded.Message, inMessage) {
		b.t.Errorf("after %s: %s with %+v, want %s and %q", elapsed, p.status.Health, degraded, want, inMessage)
	}
	return p
}

func TestHealthWaitsOutTheGracePeriod(t *testing.T) {
	b := newApplicationBench(t, database(2, 1), podOf("StatefulSet", "db", 0, exited(corev1.PodRunning)))
	if p := b.wantHealth(0, appsv1alpha1.HealthHealthy, ""); p.wake != gracePeriod {
		t.Errorf("the next pass is in %s", p.wake)
	}
	b.wantHealth(29*time.Second, appsv1alpha1.HealthHealthy, "")
	b.wantHealth(30*time.Second, appsv1alpha1.HealthDegraded, "StatefulSet db has 1 of 2 replicas available: Pod db-0 keeps crashing")

	b.put(database(2, 0))
	b.wantHealth(40*time.Second, appsv1alpha1.HealthDegraded, "0 of 2")
	down := b.wantHealth(70*time.Second, appsv1alpha1.HealthDown, "0 of 2").instance

	// A restart of the controller neither forgets it nor writes.
	b.memory.forget(client.ObjectKeyFromObject(down))
	if later := b.wantHealth(time.Hour, appsv1alpha1.HealthDown, "").instance; later.ResourceVersion != down.ResourceVersion {
		t.Error("the status was written again")
	}
	b.put(database(2, 2))
	b.wantHealth(time.Hour, appsv1alpha1.HealthHealthy, "recovered")
}

func TestAnInstanceSaysThatAWorkloadIsScaledToZero(t *testing.T) {
	b := newApplicationBench(t, database(0, 0))
	if instance := b.wantHealth(0, appsv1alpha1.HealthHealthy, "").instance; !policy.IsScaledToZero(instance) {
		t.Errorf("without replicas, the conditions are %v", instance.Status.Conditions)
	}
	b.put(database(1, 1))
	if instance := b.wantHealth(time.Minute, appsv1alpha1.HealthHealthy, "").instance; policy.IsScaledToZero(instance) {
		t.Errorf("with a replica, the conditions are %v", instance.Status.Conditions)
	}
}

func TestProbesThatFailWhileABackupPausesAreNoFault(t *testing.T) {
	backup := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "nightly"}, Spec: opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup},
		Status: opsv1alpha1.OperationStatus{
			Phase: opsv1alpha1.PhaseRunning, Admitted: &opsv1alpha1.Admitted{TargetUID: "blog"},
			Conditions: []metav1.Condition{{Type: opsv1alpha1.ConditionRunning, Reason: "CuttingData"}},
		},
	}
	b := newApplicationBench(t, database(1, 0), backup)
	b.wantHealth(0, appsv1alpha1.HealthHealthy, "")
	b.wantHealth(time.Minute, appsv1alpha1.HealthProgressing, "")
	b.must(b.client.Delete(t.Context(), backup))
	b.wantHealth(2*time.Minute, appsv1alpha1.HealthDown, "0 of 1")

	// The next Backup doesn't hide that.
	backup.ResourceVersion = ""
	b.must(b.client.Create(t.Context(), backup))
	b.wantHealth(3*time.Minute, appsv1alpha1.HealthDown, "0 of 1")
}

func TestTheMomentsBetweenCrashesAreNoRecovery(t *testing.T) {
	b := newApplicationBench(t, database(1, 0), podOf("StatefulSet", "db", 0, exited(corev1.PodRunning)))
	b.wantHealth(0, appsv1alpha1.HealthHealthy, "")
	b.wantHealth(time.Minute, appsv1alpha1.HealthDown, "")

	b.put(database(1, 1))
	b.put(podOf("StatefulSet", "db", 0, corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Ready: true, RestartCount: 4, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start.Add(time.Minute))}},
	}}}))
	b.wantHealth(61*time.Second, appsv1alpha1.HealthDown, "exited with code 3")
	b.wantHealth(80*time.Second, appsv1alpha1.HealthHealthy, "")
}

func TestADeletedWorkloadIsDown(t *testing.T) {
	b := newApplicationBench(t, helmSecret(1, helmstore.Deployed))
	b.wantHealth(0, appsv1alpha1.HealthHealthy, "")
	b.wantHealth(gracePeriod, appsv1alpha1.HealthDown, "StatefulSet db has been deleted")
	b.wantHealth(gracePeriod, appsv1alpha1.HealthDown, "Claim data has been deleted")
}

func TestAHooksPodIsNamedAfterItHasGone(t *testing.T) {
	hook := podOf("Job", "migrate", time.Second, exited(corev1.PodFailed))
	// The StatefulSet's Pod was sick before the upgrade.
	b := newApplicationBench(t, helmSecret(1, helmstore.Deployed), helmSecret(2, helmstore.PendingUpgrade), hook,
		database(1, 0), podOf("StatefulSet", "db", -time.Hour, exited(corev1.PodRunning)))
	want := func(state flux.State, want string) {
		t.Helper()
		p := b.step(time.Minute, func(p *pass, ctx context.Context) error { return p.trackFailedPod(ctx, state, false) })
		if got := strings.TrimSpace(p.withCulprit("")); got != want {
			t.Errorf("while %s: got %q, want %q", state.Phase, got, want)
		}
	}
	const named = "Pod migrate-0 of hook Job migrate has failed: container app exited with code 3."
	want(flux.State{Phase: flux.Upgrading}, named)
	b.must(b.client.Delete(t.Context(), hook))
	want(flux.State{Phase: flux.Upgrading}, named)
	b.put(helmSecret(2, helmstore.Failed))
	b.put(helmSecret(3, helmstore.Deployed))
	b.memory.forget(client.ObjectKey{Namespace: "team", Name: "blog"})
	want(flux.State{Phase: flux.RolledBack}, named)
	want(flux.State{Phase: flux.Deployed}, "")
}

func TestABrokenPodIsReplacedOnceBeforeARollback(t *testing.T) {
	broken := func() *corev1.Pod { return podOf("StatefulSet", "db", -time.Minute, exited(corev1.PodRunning)) }
	b := newApplicationBench(t, helmSecret(1, helmstore.Deployed), database(1, 0))
	wantReplaced := func(want bool) {
		t.Helper()
		b.put(broken())
		b.step(0, func(p *pass, ctx context.Context) error { return p.replaceStuckPods(ctx, false) })
		if err := b.client.Get(t.Context(), client.ObjectKeyFromObject(broken()), broken()); apierrors.IsNotFound(err) != want {
			t.Errorf("replaced should be %t, but reading the Pod gives %v", want, err)
		}
	}
	wantReplaced(false)
	b.put(helmSecret(3, helmstore.PendingRollback))
	wantReplaced(true)
	wantReplaced(false)
}

func TestARollbackThatFluxGaveUpOnCountsOnceItsPodsRun(t *testing.T) {
	const advice = "If the application works without that object, set spec.release.wait to false."
	state := flux.State{Phase: flux.Failed, UpgradeFailed: true, RollbackOutwaited: true, UpgradeMessage: "Stalled. " + advice}
	state.Message = state.UpgradeMessage + " The rollback failed too."
	b := newApplicationBench(t, database(1, 0))
	want := func(reason, ending string) {
		t.Helper()
		p := b.step(0, func(p *pass, ctx context.Context) error {
			p.status.FailedPod = &appsv1alpha1.FailedPod{Name: "db-0", Owner: "StatefulSet db", State: "keeps crashing"}
			return p.setOutcome(ctx, state, false)
		})
		if ready := p.previousReady(); ready.Reason != reason || !strings.HasSuffix(ready.Message, ending) {
			t.Errorf("got %+v, want %s and %q", ready, reason, ending)
		}
	}
	want(appsv1alpha1.ReasonHelmReleaseFailed, "Stalled. The rollback failed too.")
	b.put(database(1, 1))
	want(appsv1alpha1.ReasonRolledBack, "keeps crashing. Stalled.")
	b.put(database(1, 0))
	want(appsv1alpha1.ReasonRolledBack, "keeps crashing. Stalled.")
}

func TestATimeoutNamesTheClaimsWithoutAVolume(t *testing.T) {
	claim := func(name, bound string) client.Object {
		return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: name, Annotations: map[string]string{appsv1alpha1.ClaimOfAnnotation: "web", boundAnnotation: bound},
		}}
	}
	p := newApplicationBench(t, claim("data", "yes"), claim("dumps", "")).step(0, (*pass).setHealth)
	const timedOut = "If an object is not meant to be ready yet, such as a claim that no Pod mounts, set spec.release.wait to false."
	if got := p.withCulprit(timedOut); got != "No volume is bound to claim dumps. "+timedOut {
		t.Errorf("got %q", got)
	}
	if got := p.withCulprit("A template is wrong."); got != "A template is wrong." {
		t.Errorf("got %q", got)
	}
}

func TestTheDeployedVersionOutlastsFluxsHistory(t *testing.T) {
	for status, want := range map[helmstore.Status]string{helmstore.Deployed: "1.0.0", helmstore.Failed: ""} {
		b := newApplicationBench(t, helmSecret(1, status), helmSecret(4, helmstore.Failed))
		p := b.step(0, func(p *pass, _ context.Context) error {
			p.setDeployedVersion(flux.State{Phase: flux.Failed})
			return nil
		})
		if p.status.DeployedVersion != want {
			t.Errorf("with a first revision that is %s: got %q, want %q", status, p.status.DeployedVersion, want)
		}
	}
}

func TestAStopWaitsForWhatItWouldHarm(t *testing.T) {
	backup := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "nightly"}, Spec: opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup},
		Status: opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseRunning, Admitted: &opsv1alpha1.Admitted{TargetUID: "blog"}},
	}
	claim := deleted(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "data"}}, "kubernetes.io/pvc-protection")
	for obstacle, want := range map[client.Object]int32{backup: 1, claim: 1, helmSecret(1, helmstore.Deployed): 0} {
		set, pod := database(1, 1), podOf("StatefulSet", "db", 0, corev1.PodStatus{})
		pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
		}}}
		b := newApplicationBench(t, obstacle, set, pod)
		b.step(0, func(p *pass, ctx context.Context) error {
			p.instance.Spec.Stopped, p.release.Spec.Suspend = true, true
			return p.stop(ctx)
		})
		if b.must(b.client.Get(t.Context(), client.ObjectKeyFromObject(set), set)); *set.Spec.Replicas != want {
			t.Errorf("beside a %T: %d replicas, want %d", obstacle, *set.Spec.Replicas, want)
		}
	}
}

func TestAStartGoesByTheLiveHold(t *testing.T) {
	for holder, want := range map[string]int32{"restore": 0, "": 1} {
		set := database(1, 1)
		workloads.Stop(set)
		b := newApplicationBench(t, set)
		b.step(0, func(p *pass, ctx context.Context) error {
			// The pass keeps the release as its cache had it.
			live := p.release.DeepCopy()
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, flux.HeldByAnnotation, holder)
			b.must(b.client.Update(ctx, live))
			return p.start(ctx)
		})
		if b.must(b.client.Get(t.Context(), client.ObjectKeyFromObject(set), set)); *set.Spec.Replicas != want {
			t.Errorf("held by %q: %d replicas, want %d", holder, *set.Spec.Replicas, want)
		}
	}
}

func TestARestoredStoreDoesNotUninstallALaterRelease(t *testing.T) {
	instance := deleted(newInstance("blog"), appsv1alpha1.Finalizer)
	instance.Status.HelmReleaseRef = &appsv1alpha1.HelmReleaseReference{Name: "web", Namespace: "team"}
	release := flux.Release(inputOf(instance), nil)
	release.CreationTimestamp = metav1.NewTime(start.Add(time.Hour))
	b := newBench(t, gatedNamespace(), instance, release)
	b.expect(2*time.Hour, "blog", "Deleting", "gone", 0)
	b.must(b.client.Get(t.Context(), client.ObjectKeyFromObject(release), release))
}
