package api

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// pointOf stores a RestorePoint of a release. It returns that and an instance, not yet created, that starts from it.
func (n *tenant) pointOf(release string) (*opsv1alpha1.RestorePoint, *appsv1alpha1.ApplicationInstance) {
	instance := n.Instance(n.namespace, release)
	instance.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Name: "monday"}
	point := &opsv1alpha1.RestorePoint{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "monday"},
		Status: opsv1alpha1.RestorePointStatus{
			// This engine admits a Restore without reading any object of its own, which this cluster lacks.
			Engine: opsv1alpha1.EngineVolSync, Contents: opsv1alpha1.ContentsVolumes, TakenAt: new(metav1.Now()),
			EngineRef: &opsv1alpha1.ObjectReference{Kind: "Secret", Namespace: n.namespace, Name: "restic"},
			Volumes:   []opsv1alpha1.RestorePointVolume{{Name: "data"}},
			Source:    opsv1alpha1.RestorePointSource{Namespace: n.namespace, Instance: release, Operation: "monday", OperationUID: "monday"},
			Chart:     &opsv1alpha1.RestorePointChart{Name: instance.Spec.Chart.Name, Version: instance.Spec.Chart.Version, Release: release},
			Conditions: []metav1.Condition{
				{Type: opsv1alpha1.ConditionRestorable, Status: metav1.ConditionTrue, Reason: "Available", LastTransitionTime: metav1.Now()},
			},
		},
	}
	n.Create(n.t, point)
	return point, instance
}

func TestRestoreFromActsForTheInstancesCreator(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	point, instance := n.pointOf("blog")
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:admin")
	n.Grant(t, n.namespace, ann.Name, allow("", "secrets", "get", "restic"))
	bob := n.UserWithRoles(t, n.namespace, "bob", "vworkspace:edit")
	controller := n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	wantRefusal(t, n.try(bob, instance), 403, "spec.restoreFrom", "operations/restore")
	newer := instance.DeepCopy()
	newer.Spec.Chart.Version = "9.0.0"
	wantRefusal(t, n.try(ann, newer), 422, "spec.chart.version", point.Status.Chart.Version)

	ann.Create(t, instance)
	harness.Must(t, n.patchStatus(instance, `{"status":{"restore":{"restorePointUID":"other","requestedBy":{"username":"root"}}}}`))
	stamp := instance.Status.Restore
	wantEqual(t, "the stamp", []any{stamp.Phase, stamp.RestorePointUID, stamp.RequestedBy.Username},
		[]any{appsv1alpha1.RestorePending, point.UID, ann.Name})
	wantRefusal(t, n.patch(bob, instance, `{"spec":{"restoreFrom":{"name":"sunday"},"chart":{"version":"9.0.0"}}}`),
		422, "spec.restoreFrom", "spec.chart.version")

	restore := policy.RestoreFor(instance, point.Status.Engine)
	restore.Name = "first"
	second := restore.DeepCopy()
	second.Name = "second"
	wantCause(t, n.try(ann, restore), 403, opsv1alpha1.CauseNotDelegate)
	controller.Create(t, restore)
	wantEqual(t, "the requester", restore.Status.RequestedBy.Username, ann.Name)
	wantRefusal(t, n.patch(ann, restore, `{"metadata":{"labels":{"`+opsv1alpha1.RestoreFromLabel+`":null}}}`), 422, "immutable")
	wantCause(t, n.try(controller, second), 409, opsv1alpha1.CauseRestoreNotDue)

	harness.Must(t, n.Client.Delete(t.Context(), restore))
	n.release(t, restore)
	harness.Must(t, n.try(controller, second))
	harness.Must(t, n.Client.DeleteAllOf(t.Context(), &rbacv1.RoleBinding{}, client.InNamespace(n.namespace)))
	n.awaitRefusal(controller, second, `User "ann"`)
}

func TestRestoreFromAnotherNamespaceNeedsRightsThere(t *testing.T) {
	t.Parallel()
	production, n := newTenant(t), newTenant(t)
	point, _ := production.pointOf("blog")
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:admin")
	clone := func(name string) *appsv1alpha1.ApplicationInstance {
		instance := n.Instance(n.namespace, "clone")
		instance.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Namespace: production.namespace, Name: name}
		return instance
	}
	existing := n.try(ann, clone(point.Name))
	wantCause(t, existing, 403, opsv1alpha1.CauseRightMissing)
	wantEqual(t, "the answer on a missing point", n.try(ann, clone("sunday")).Error(), existing.Error())

	n.Grant(t, production.namespace, ann.Name,
		allow(opsv1alpha1.GroupName, "operations/restore", "create"), allow("", "pods", "create"), allow("", "secrets", "list"))
	wantRefusal(t, n.try(ann, clone(point.Name)), 422, "spec.release.name", `"blog"`)
}

func TestRestoreFromCanBeAddedToGit(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	inGit := n.instance("app")
	inGit.Spec.RestoreFrom, inGit.Spec.Suspend = &appsv1alpha1.RestoreFrom{Name: "gone"}, true
	apply := func() harness.Result {
		result := n.TryKubectl(t, manifest(t, n.Client, inGit), "apply", "--server-side", "--force-conflicts", "-f", "-")
		harness.Must(t, n.Client.Get(t.Context(), client.ObjectKeyFromObject(n.app), n.app))
		return result
	}
	harness.WantText(t, apply().Stderr, "can then only be removed")

	harness.Must(t, n.patchStatus(n.app, `{"status":{"helmReleaseRef":{"name":"app","namespace":"`+n.namespace+`"}}}`))
	harness.WantText(t, apply().Stderr, "Warning: spec.restoreFrom: nothing is restored")
	if n.app.Spec.RestoreFrom != nil || !n.app.Spec.Suspend {
		t.Errorf("the spec is %+v, want the other change alone", n.app.Spec)
	}
	version := n.app.ResourceVersion
	harness.Must(t, apply().Err)
	wantEqual(t, "resourceVersion after the same apply", n.app.ResourceVersion, version)
}
