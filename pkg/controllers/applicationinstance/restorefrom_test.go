package applicationinstance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// restoreBench has the instance blog, which starts from the point monday, and all that an install needs.
type restoreBench struct {
	*bench
	// refusal is the server's answer to a new Operation.
	refusal error
}

func newRestoreBench(t *testing.T, objects ...client.Object) *restoreBench {
	instance := newInstance("blog")
	instance.Finalizers, instance.Spec.RestoreFrom = []string{appsv1alpha1.Finalizer}, &appsv1alpha1.RestoreFrom{Name: "monday"}
	instance.Status.Restore = &appsv1alpha1.RestoreStatus{Phase: appsv1alpha1.RestorePending, RestorePointUID: "monday"}
	deployer := named(appsv1alpha1.DeployerServiceAccount)
	b := &restoreBench{bench: newBench(t, append(objects, gatedNamespace(), instance, monday(),
		&corev1.ServiceAccount{ObjectMeta: deployer}, &rbacv1.RoleBinding{ObjectMeta: deployer})...)}
	b.client = interceptor.NewClient(b.client.(client.WithWatch), interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if operation, ok := object.(*opsv1alpha1.Operation); ok && b.refusal != nil {
				return b.refusal
			} else if ok {
				operation.Status = opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending, Admitted: &opsv1alpha1.Admitted{TargetUID: "blog"}}
			}
			return c.Create(ctx, object, options...)
		},
	})
	b.client = client.WithFieldOwner(b.client, appsv1alpha1.ManagedByOperator)
	b.deployer = func(string) (client.Client, error) { return b.client, nil }
	b.caches = newCaches(router{}, false, func(options apiwatch.Options) client.Reader { return indexed{b.live, options} })
	return b
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "team", Name: name}
}

func monday() *opsv1alpha1.RestorePoint {
	return &opsv1alpha1.RestorePoint{ObjectMeta: released("monday"), Status: opsv1alpha1.RestorePointStatus{
		Engine: opsv1alpha1.EngineVelero, Volumes: []opsv1alpha1.RestorePointVolume{{Name: "data"}},
	}}
}

func boundClaim(name string, annotations map[string]string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: released(name), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "volume"}}
	claim.Annotations = annotations
	return claim
}

func keptClaim() *corev1.PersistentVolumeClaim {
	return boundClaim("data", map[string]string{appsv1alpha1.ClaimOfAnnotation: "web"})
}

func restoredClaim(annotations map[string]string) *corev1.PersistentVolumeClaim {
	claim := boundClaim("data", annotations)
	keptdata.MarkRestoredClaim(claim, newInstance("blog"))
	return claim
}

func (b *restoreBench) instance() *appsv1alpha1.ApplicationInstance {
	instance := newInstance("blog")
	b.must(b.live.Get(b.t.Context(), client.ObjectKeyFromObject(instance), instance))
	return instance
}

func (b *restoreBench) edit(change func(*appsv1alpha1.ApplicationInstance)) {
	instance := b.instance()
	change(instance)
	status := instance.Status
	b.must(b.client.Update(b.t.Context(), instance))
	instance.Status = status
	b.must(b.client.Status().Update(b.t.Context(), instance))
}

func (b *restoreBench) operations() []opsv1alpha1.Operation {
	var list opsv1alpha1.OperationList
	b.must(b.live.List(b.t.Context(), &list))
	return list.Items
}

// move gives the instance's Operation a phase, and one condition that is True.
func (b *restoreBench) move(phase opsv1alpha1.OperationPhase, conditionType, reason string, steps ...opsv1alpha1.StepStatus) {
	operation := &opsv1alpha1.Operation{ObjectMeta: named(b.instance().Status.Restore.Operation)}
	b.must(b.live.Get(b.t.Context(), client.ObjectKeyFromObject(operation), operation))
	operation.Status.Phase, operation.Status.Steps = phase, steps
	operation.Status.Conditions = []metav1.Condition{{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: "the cause"}}
	b.must(b.client.Update(b.t.Context(), operation))
}

func (b *restoreBench) exists(object client.Object) bool {
	found, err := find(b.t.Context(), b.live, "team", object.GetName(), object)
	b.must(err)
	return found
}

// want makes a pass. State is the phase, the health, the number of Operations, and "installed" if Flux has been given anything.
func (b *restoreBench) want(state string, ready ...string) {
	b.t.Helper()
	condition, _ := b.at(0, "blog", appsv1alpha1.ConditionReady)
	status := b.instance().Status
	got := fmt.Sprint(status.Restore.Phase, " ", status.Health, " ", len(b.operations()))
	if b.exists(&sourcev1.OCIRepository{ObjectMeta: named("web" + flux.SourceSuffix)}) {
		got += " installed"
	}
	for _, part := range ready {
		if !strings.Contains(condition, part) {
			b.t.Errorf("Ready is %q, which lacks %q", condition, part)
		}
	}
	if got != state {
		b.t.Fatalf("got %q with Ready %q, want %q", got, condition, state)
	}
}

var settled = opsv1alpha1.StepStatus{Name: claims.StepSettle, State: opsv1alpha1.StepSucceeded}

func TestNothingIsInstalledUntilTheDataIsInPlace(t *testing.T) {
	b := newRestoreBench(t)
	b.want("Pending Progressing 1", "Restoring: ")
	created := b.operations()[0]
	got := fmt.Sprint(created.Spec.Engine, " ", string(created.Spec.Parameters.Raw))
	if got != `velero {"inPlace":true,"restorePoint":"monday"}` {
		t.Errorf("the Restore is %s", got)
	}
	b.move(opsv1alpha1.PhasePending, opsv1alpha1.ConditionBlocked, opsv1alpha1.ReasonAwaitingApproval)
	b.want("Pending Progressing 1", "Restoring: ", created.Name, "AwaitingApproval", "the cause")
	b.put(restoredClaim(map[string]string{helmstore.HookAnnotation: "pre-install"}))
	b.move(opsv1alpha1.PhaseRunning, opsv1alpha1.ConditionRunning, "SwappingVolumes")
	b.want("Pending Progressing 1", "Restoring: ", "SwappingVolumes")

	b.move(opsv1alpha1.PhaseRunning, opsv1alpha1.ConditionRunning, "RunningHooks", settled)
	claimCache := b.caches.claims
	b.caches.claims = newBench(t).caches.claims
	b.want("Pending Progressing 1")
	b.caches.claims = claimCache
	b.want("Done Progressing 1 installed")
	if release := (&helmv2.HelmRelease{ObjectMeta: named("web")}); !b.exists(release) || len(release.Spec.PostRenderers) != 1 {
		t.Errorf("the install would let a hook delete its claim: %+v", release.Spec)
	}
	b.move(opsv1alpha1.PhaseFailed, opsv1alpha1.ConditionFailed, "HookFailed")
	b.must(b.client.Delete(t.Context(), monday()))
	b.want("Done Progressing 1 installed")
	if claim := keptClaim(); !b.exists(claim) || keptdata.IsRestoredFor(claim, b.instance()) {
		t.Errorf("the install has not taken the claim: %v", claim.Annotations)
	}
}

func TestAFailedRestoreBlocksUntilSomeoneActs(t *testing.T) {
	retry := func(b *restoreBench, value string) {
		b.edit(func(i *appsv1alpha1.ApplicationInstance) {
			i.Annotations = map[string]string{appsv1alpha1.RetryAnnotation: value}
		})
	}
	b := newRestoreBench(t)
	b.refusal = apierrors.NewForbidden(opsv1alpha1.Resource("operations"), "x", errors.New("ann has left"))
	b.want("Pending Unknown 0", "RestoreFailed: ", "ann has left")
	b.expect(0, "blog", appsv1alpha1.ConditionBlocked, "RestoreFailed", refusedRestoreInterval)
	b.refusal = nil
	b.want("Pending Progressing 1")

	b.put(restoredClaim(nil))
	b.move(opsv1alpha1.PhaseFailed, opsv1alpha1.ConditionFailed, "NoRoom")
	b.want("Pending Unknown 1", "RestoreFailed: ", "NoRoom", "the cause", appsv1alpha1.RetryAnnotation, "remove spec.restoreFrom")
	b.want("Pending Unknown 1")
	retry(b, "again")
	b.want("Pending Progressing 2")
	b.must(b.client.Delete(t.Context(), &opsv1alpha1.Operation{ObjectMeta: named(b.instance().Status.Restore.Operation)}))
	b.want("Pending Unknown 1", "RestoreFailed: ", "has been deleted")
	// A value that it has had before is new too.
	retry(b, "")
	b.want("Pending Progressing 2")

	b.move(opsv1alpha1.PhaseCancelled, opsv1alpha1.ConditionCancelled, "ApprovalDenied")
	b.want("Pending Unknown 2", "RestoreFailed: ", "ApprovalDenied")
	replaced := monday()
	replaced.UID = "later"
	b.put(replaced)
	retry(b, "once more")
	b.want("Pending Unknown 2", "RestoreFailed: ", "team/monday", "is gone")
}

func TestAnInterruptedRestoreResumes(t *testing.T) {
	b := newRestoreBench(t)
	b.want("Pending Progressing 1")
	// The controller has crashed before it could store the Operation's name.
	b.edit(func(i *appsv1alpha1.ApplicationInstance) {
		i.Status.Restore.Operation, i.Annotations = "", map[string]string{appsv1alpha1.RetryAnnotation: "meanwhile"}
	})
	b.want("Pending Progressing 1")
	b.edit(func(i *appsv1alpha1.ApplicationInstance) { i.Annotations = nil })
	b.put(restoredClaim(nil))
	b.move(opsv1alpha1.PhaseFailed, opsv1alpha1.ConditionFailed, policy.ReasonStoreRestored)
	b.want("Pending Progressing 2")

	// This time the snapshot is older than the install.
	b.move(opsv1alpha1.PhaseFailed, opsv1alpha1.ConditionFailed, policy.ReasonStoreRestored)
	b.put(flux.Release(inputOf(b.instance()), nil))
	b.want("Skipped Progressing 2 installed")
}

func TestRemovingRestoreFromWaitsForTheRestoreToStop(t *testing.T) {
	b := newRestoreBench(t)
	b.want("Pending Progressing 1")
	b.edit(func(i *appsv1alpha1.ApplicationInstance) { i.Spec.RestoreFrom = nil })
	b.want("Pending Progressing 1", "Restoring: ", "to stop")
	b.move(opsv1alpha1.PhaseCancelled, opsv1alpha1.ConditionCancelled, "RestoreFromRemoved")
	b.want("Skipped Progressing 1 installed")
}

func TestRestoreFromDoesNothingOverAnExistingApplication(t *testing.T) {
	record := &corev1.Secret{ObjectMeta: named(helmstore.SecretName("web", 1))}
	record.Labels = map[string]string{
		helmstore.OwnerLabel: helmstore.Owner, helmstore.NameLabel: "web", helmstore.VersionLabel: "1", helmstore.StatusLabel: "deployed",
	}
	leftover := keptClaim()
	leftover.Annotations[appsv1alpha1.LeftoverAnnotation] = "true"
	ours := func() *helmv2.HelmRelease { return flux.Release(inputOf(newInstance("blog")), nil) }
	for name, c := range map[string]struct {
		object client.Object
		want   string
	}{
		"a kept claim":          {keptClaim(), "Skipped Progressing 0 installed"},
		"its HelmRelease":       {ours(), "Skipped Progressing 0 installed"},
		"another's HelmRelease": {&helmv2.HelmRelease{ObjectMeta: named("web")}, "Skipped Unknown 0"},
		"Helm's record":         {record, "Skipped Unknown 0"},
		"an uninstall":          {deleted(ours(), "flux"), "Pending Progressing 0"},
		"a leftover":            {leftover, "Pending Progressing 1"},
	} {
		t.Run(name, func(t *testing.T) { newRestoreBench(t, c.object).want(c.want) })
	}
}

func TestNoEmptyApplicationWhereKeptDataGoesBeforeTheInstall(t *testing.T) {
	skipped := func() *restoreBench {
		b := newRestoreBench(t, keptClaim())
		b.must(b.client.Delete(t.Context(), &rbacv1.RoleBinding{ObjectMeta: named(appsv1alpha1.DeployerServiceAccount)}))
		b.want("Skipped Progressing 0", "Waiting for ServiceAccount")
		b.must(b.client.Delete(t.Context(), keptClaim()))
		b.put(&rbacv1.RoleBinding{ObjectMeta: named(appsv1alpha1.DeployerServiceAccount)})
		b.want("Pending Progressing 0", "have gone")
		return b
	}
	skipped().want("Pending Progressing 1")

	b := skipped()
	b.edit(func(i *appsv1alpha1.ApplicationInstance) { i.Status.Restore.RestorePointUID = "" })
	b.want("Pending Unknown 0", "RestoreFailed: ", "not available")
}

func TestNoEmptyApplicationWhereRestoredDataGoesBeforeTheInstall(t *testing.T) {
	b := newRestoreBench(t)
	b.want("Pending Progressing 1")
	binding := &rbacv1.RoleBinding{ObjectMeta: named(appsv1alpha1.DeployerServiceAccount)}
	b.must(b.client.Delete(t.Context(), binding))
	b.put(restoredClaim(nil))
	b.move(opsv1alpha1.PhaseSucceeded, opsv1alpha1.ConditionSucceeded, "Restored")
	b.want("Done Progressing 1", "Waiting for ServiceAccount")
	b.want("Done Progressing 1", "Waiting for ServiceAccount")
	b.must(b.client.Delete(t.Context(), keptClaim()))
	b.put(binding)
	b.want("Done Unknown 1", "RestoreFailed: ", "Claim data has been deleted")
	b.edit(func(i *appsv1alpha1.ApplicationInstance) { i.Spec.RestoreFrom = nil })
	b.want("Done Progressing 1 installed")
}

func TestDeletionPolicyAppliesToRestoredData(t *testing.T) {
	for _, c := range []struct {
		policy appsv1alpha1.DeletionPolicy
		steps  []opsv1alpha1.StepStatus
		want   string
	}{
		{appsv1alpha1.DeletionPolicyDelete, []opsv1alpha1.StepStatus{settled}, "claims 1, kept 0, Secrets 1"},
		{appsv1alpha1.DeletionPolicyKeepData, []opsv1alpha1.StepStatus{settled}, "claims 2, kept 1, Secrets 3"},
		{appsv1alpha1.DeletionPolicyOrphan, []opsv1alpha1.StepStatus{settled}, "claims 2, kept 1, Secrets 3"},
		{appsv1alpha1.DeletionPolicyDelete, nil, "claims 1, kept 0, Secrets 3"},
		{appsv1alpha1.DeletionPolicyKeepData, nil, "claims 2, kept 0, Secrets 3"},
	} {
		password, saved := &corev1.Secret{ObjectMeta: named("password")}, &corev1.Secret{ObjectMeta: named(keptdata.CopyName("password", "blog"))}
		password.Annotations = map[string]string{helmstore.ReleaseNameAnnotation: "web", helmstore.ReleaseNamespaceAnnotation: "team"}
		saved.Annotations = map[string]string{keptdata.OriginalAnnotation: "password"}
		b := newRestoreBench(t, password, saved, &corev1.Secret{ObjectMeta: named("values")}, boundClaim("unrelated", nil))
		b.edit(func(i *appsv1alpha1.ApplicationInstance) { i.Spec.DeletionPolicy = c.policy })
		b.want("Pending Progressing 1")
		b.put(restoredClaim(nil))
		b.must(b.client.Delete(t.Context(), b.instance()))
		deletedAt := b.instance().DeletionTimestamp.Sub(start)
		if got, _ := b.at(deletedAt, "blog", appsv1alpha1.ConditionDeleting); !strings.Contains(got, "Waiting for Operation") {
			t.Errorf("%s: while the Restore runs: %s", c.policy, got)
		}
		b.move(opsv1alpha1.PhaseCancelled, opsv1alpha1.ConditionCancelled, "TargetDeleted", c.steps...)
		b.expect(0, "blog", appsv1alpha1.ConditionDeleting, "gone", 0)

		var all corev1.PersistentVolumeClaimList
		var secrets corev1.SecretList
		b.must(errors.Join(b.live.List(t.Context(), &all), b.live.List(t.Context(), &secrets)))
		got := fmt.Sprintf("claims %d, kept %d, Secrets %d", len(all.Items), len(keptdata.KeptClaims("web", all.Items)), len(secrets.Items))
		if got != c.want {
			t.Errorf("%s after %d steps: %s, want %s", c.policy, len(c.steps), got, c.want)
		}
	}
}

func TestAnUninstallMarksWhatItLeaves(t *testing.T) {
	b := newRestoreBench(t, keptClaim())
	b.want("Skipped Progressing 0 installed")
	b.must(b.client.Delete(t.Context(), b.instance()))
	b.at(0, "blog", appsv1alpha1.ConditionDeleting)
	if claim := keptClaim(); !b.exists(claim) || claim.Annotations[appsv1alpha1.LeftoverAnnotation] != "true" {
		t.Errorf("the claim's annotations are %v", claim.Annotations)
	}
}
