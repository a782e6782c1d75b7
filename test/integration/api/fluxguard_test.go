package api

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const guardMessage = "change the instance instead"

// fluxWrites tries each write of an object as a dry run.
func (n *tenant) fluxWrites(user *harness.User, object *unstructured.Unstructured) map[string]error {
	ctx, dry := n.t.Context(), client.NewDryRunClient(user.Client)
	twin := object.DeepCopy()
	twin.SetName(object.GetName() + "-twin")
	twin.SetResourceVersion("")
	return map[string]error{
		"create":   dry.Create(ctx, twin),
		"patch":    dry.Patch(ctx, object.DeepCopy(), merge(`{"spec":{"suspend":true}}`)),
		"unlabel":  dry.Patch(ctx, object.DeepCopy(), merge(`{"metadata":{"labels":null}}`)),
		"update":   dry.Update(ctx, object.DeepCopy()),
		"status":   dry.Status().Patch(ctx, object.DeepCopy(), merge(notReady("Made", "up"))),
		"delete":   dry.Delete(ctx, object.DeepCopy()),
		"by label": dry.DeleteAllOf(ctx, object.DeepCopy(), client.InNamespace(n.namespace), client.MatchingLabels(object.GetLabels())),
	}
}

func TestFluxGuard(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	helm, sources := allow("helm.toolkit.fluxcd.io", "*", "*"), allow("source.toolkit.fluxcd.io", "*", "*")
	tenant := n.user("tenant", helm, sources)
	// Flux and Velero have such rights, without being in system:masters.
	platform := n.UserWithRules(t, "", n.namespace+"-platform", helm, sources)
	ours := n.createAll(ownRelease, ownRepository, ownRegistry, ownChart)
	// The policy takes a moment after the cluster's start.
	n.Eventually(t, func() error {
		if tenant.Client.Delete(t.Context(), ours[0].DeepCopy(), client.DryRunAll) == nil {
			return errors.New("the tenant may delete the HelmRelease")
		}
		return nil
	})

	for _, object := range ours {
		for write, err := range n.fluxWrites(tenant, object) {
			if err == nil || !strings.Contains(err.Error(), guardMessage) {
				t.Errorf("%s, %s by a tenant: got %v", object.GetKind(), write, err)
			}
		}
		for write, err := range n.fluxWrites(platform, object) {
			if err != nil {
				t.Errorf("%s, %s with the right in all namespaces: %v", object.GetKind(), write, err)
			}
		}
	}
	controller := n.ServiceAccount(t, cluster.SystemNamespace, "vworkspace-"+cluster.Controller)
	writes := n.fluxWrites(controller, ours[0])
	harness.Must(t, errors.Join(writes["create"], writes["patch"], writes["delete"]))

	for _, text := range []string{ownRelease, ownRepository, ownChart} {
		theirs := n.parse(text)
		theirs.SetName("theirs")
		theirs.SetLabels(map[string]string{"of": "tenant"})
		tenant.Create(t, theirs)
		for write, err := range n.fluxWrites(tenant, theirs) {
			if err != nil {
				t.Errorf("%s, %s of the tenant's own: %v", theirs.GetKind(), write, err)
			}
		}
		wantRefusal(t, n.patch(tenant, theirs, `{"metadata":{"labels":{"app.vworkspace.io/application-instance":"app"}}}`), 403, guardMessage)
	}
}

func TestFluxGuardHoldsUpNoCleaning(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	owner, owned := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "owner"}}, n.parse(ownRegistry)
	n.Create(t, owner)
	owned.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}})
	n.Create(t, owned)
	others := n.createAll(ownRelease, ownChart)

	harness.Must(t, n.Client.Delete(t.Context(), owner))
	n.AwaitGone(t, owned)
	harness.Must(t, n.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}))
	for _, object := range others {
		n.AwaitGone(t, object)
	}
}
