package api

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

var restorePoints = opsv1alpha1.SchemeGroupVersion.WithResource("restorepoints")

// restorePoint returns a point of app, not yet created.
func (n *tenant) restorePoint(name string, policy opsv1alpha1.DeletionPolicy) *opsv1alpha1.RestorePoint {
	return &opsv1alpha1.RestorePoint{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: name},
		Spec:       opsv1alpha1.RestorePointSpec{DeletionPolicy: policy},
		Status: opsv1alpha1.RestorePointStatus{
			Engine: opsv1alpha1.EngineSnapshot, Source: opsv1alpha1.RestorePointSource{Namespace: n.namespace, Instance: "app"},
		},
	}
}

func TestRestorePointsAreListedAndSelected(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	point, other := n.restorePoint("nightly", ""), n.restorePoint("other", "")
	point.Status.TakenAt = new(metav1.NewTime(time.Now().Add(-241 * time.Hour)))
	point.Status.ExpiresAt = new(metav1.NewTime(time.Now().Add(481 * time.Hour)))
	point.Status.SizeBytes, point.Status.Chart = 1536<<20, &opsv1alpha1.RestorePointChart{Version: "1.2.3"}
	other.Status.Source.Instance = "other"
	n.Create(t, point, other)
	viewer := n.UserWithRoles(t, n.namespace, "viewer", "vworkspace:view")
	table := viewer.Kubectl(t, "get", "rp", "-n", n.namespace, "--field-selector", "status.source.instance=app")
	wantEqual(t, "the table", strings.Join(strings.Fields(table), " "),
		"NAME INSTANCE ENGINE VERSION SIZE AGE EXPIRES OFFSITE RESTORABLE nightly app snapshot 1.2.3 1.5Gi 10d 20d false Unknown")
	manifest := call{method: http.MethodGet, path: collection(restorePoints, n.namespace) + "/nightly/manifest"}
	manifest.want(t, viewer.Config, 404, "holds only volumes")
	manifest.want(t, n.NewUser(t, "stranger").Config, 403)
}

func TestEveryRightInANamespaceForgesNoRestorePoint(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	owner := n.UserWithRoles(t, n.namespace, "owner", "cluster-admin")
	point := n.restorePoint("nightly", "")
	wantCause(t, n.try(owner, point), 403, opsv1alpha1.CauseNotDelegate)
	n.Create(t, point)
	const redirect = `{"status":{"engineRef":{"kind":"Backup","name":"theirs"}}}`
	wantCause(t, owner.Client.Status().Patch(t.Context(), point, merge(redirect)), 403, opsv1alpha1.CauseNotDelegate)
	harness.Must(t, n.patch(owner, point, redirect))
	wantEqual(t, "engineRef", point.Status.EngineRef, nil)
}

func TestWhatCantBePinnedOrDeletedAloneSaysSo(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	restic, neighbour := n.restorePoint("restic", ""), n.restorePoint("nightly.app", "")
	restic.Status.Engine = opsv1alpha1.EngineVolSync
	neighbour.Status.EngineRef = &opsv1alpha1.ObjectReference{Kind: "Backup", Name: "nightly"}
	n.Create(t, restic, neighbour)
	const both = `{"spec":{"pinned":true,"deletionPolicy":"Delete"}}`
	wantRefusal(t, n.patch(n.User, restic, both), 422, "spec.pinned", "spec.deletionPolicy", "retain")
	wantRefusal(t, n.patch(n.User, neighbour, both), 422, "spec.pinned", "spec.deletionPolicy", "backup nightly")
}

func TestOnlyAClusterAdministratorSetsRecovers(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	owner := n.UserWithRoles(t, n.namespace, "owner", "cluster-admin")
	n.Grant(t, "", owner.Name, allow("", "namespaces namespaces/status", "create patch"))
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
	recovers := func(value string) string {
		return `{"metadata":{"annotations":{"` + opsv1alpha1.RecoversAnnotation + `":` + value + `}}}`
	}
	// The policy takes a moment after the cluster's start.
	n.Eventually(t, func() error {
		if owner.Client.Patch(t.Context(), namespace, merge(recovers(`"a"`)), client.DryRunAll) == nil {
			return errors.New("a tenant may set it")
		}
		return nil
	})
	const refused = "ask the cluster's administrator"
	wantRefusal(t, owner.Client.Status().Patch(t.Context(), namespace, merge(recovers(`"a"`))), 403, refused)
	fresh := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace + "-new"}}
	harness.Must(t, n.try(owner, fresh))
	fresh.Annotations = map[string]string{opsv1alpha1.RecoversAnnotation: "a"}
	wantRefusal(t, n.try(owner, fresh), 403, refused)

	harness.Must(t, n.patch(n.User, namespace, recovers(`"a"`)))
	wantRefusal(t, n.patch(owner, namespace, recovers(`"a,b"`)), 403, refused)
	harness.Must(t, n.patch(owner, namespace, `{"metadata":{"labels":{"other":"change"}}}`))
	harness.Must(t, n.patch(owner, namespace, recovers("null")))
}
