package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// This test changes the whole cluster, so it runs alone.
func TestHistoryBoundsFinishedOperations(t *testing.T) {
	o := newOpTarget(t, opPlaceholder)
	namespace := o.instance.Namespace
	local := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "history"}}
	o.CreateForTest(t, local)
	setHistory := func(history string) {
		o.patch(local, `{"spec":{"namespacePolicies":[{"name":"all","allowedOperationTemplates":["*"],"history":`+history+`}]}}`)
	}
	finished := func(name, manager string) *opsv1alpha1.Operation {
		op := o.command(name)
		harness.Must(t, o.Client.Create(t.Context(), op, client.FieldOwner(manager)))
		o.patch(op, `{"spec":{"cancel":true}}`)
		o.await(op, "Cancelled")
		return op
	}
	setHistory(`{"keepAtLeast":"1h"}`)
	deleted, plain, fromGit := finished("deleted", "ann"), finished("plain", "ann"), finished("from-git", "kustomize-controller")

	ann := o.UserWithRoles(t, namespace, "ann", "vworkspace:admin")
	deletion := ann.TryKubectl(t, "", "-n", namespace, "delete", "operations.ops.vworkspace.io", "deleted", "--wait=false")
	harness.Must(t, deletion.Err)
	harness.WantText(t, deletion.Stderr, "history.keepAtLeast", "its deletion waits")
	o.Eventually(t, func() error { return o.hasEvent("HistoryKept") })
	removal := ann.TryKubectl(t, "", "-n", namespace, "patch", "operations.ops.vworkspace.io", "deleted", "--type=merge",
		"-p", `{"metadata":{"finalizers":null}}`)
	harness.WantText(t, removal.Stderr, "Forbidden", "history.keepAtLeast")
	harness.Must(t, o.Client.Get(t.Context(), client.ObjectKeyFromObject(deleted), deleted))

	// A change of the policy reaches what has already finished.
	setHistory(`{"keepAtMost":"1s"}`)
	o.AwaitGone(t, deleted)
	o.AwaitGone(t, plain)
	later := o.command("later")
	later.Spec.Cancel = new(true)
	o.Create(t, later)
	o.AwaitGone(t, later)
	harness.Must(t, o.Client.Get(t.Context(), client.ObjectKeyFromObject(fromGit), fromGit))

	setHistory(`{"keepAtLeast":"1h"}`)
	harness.Must(t, o.Client.Delete(t.Context(), fromGit))
	harness.Must(t, o.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	o.AwaitGone(t, fromGit)
}

func (o *opTarget) hasEvent(reason string) error {
	var events corev1.EventList
	err := o.Client.List(o.t.Context(), &events, client.InNamespace(o.instance.Namespace), client.MatchingFields{"reason": reason})
	if err == nil && len(events.Items) == 0 {
		return fmt.Errorf("no Event has the reason %s", reason)
	}
	return err
}
