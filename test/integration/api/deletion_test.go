package api

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const protect = `{"spec":{"deletionProtection":true}}`

func TestDeletionProtection(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	harness.Must(t, n.patch(n.User, n.app, protect))
	for _, err := range []error{
		n.Client.Delete(t.Context(), n.app),
		n.Client.Delete(t.Context(), n.app, client.DryRunAll),
		n.Client.Delete(t.Context(), n.app, client.GracePeriodSeconds(0)),
		n.Client.DeleteAllOf(t.Context(), n.app, client.InNamespace(n.namespace)),
	} {
		wantCause(t, err, 403, opsv1alpha1.CauseDeletionProtected)
		harness.WantText(t, err.Error(), `"app"`, "spec.deletionProtection", "set it to false")
	}

	// Both fields stay editable outside the gate, and once the deletion has begun.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
	harness.Must(t, n.patch(n.User, namespace, `{"metadata":{"labels":{"managed-by":null}}}`))
	n.awaitRefusal(n.User, n.instance("new"), "managed-by=vworkspace")
	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"deletionProtection":false,"deletionPolicy":"KeepData"}}`))
	harness.Must(t, n.Client.Delete(t.Context(), n.app))
	harness.Must(t, n.patch(n.User, n.app, `{"spec":{"deletionProtection":true,"deletionPolicy":"Orphan"}}`))
	n.release(t, n.app)
	n.AwaitGone(t, n.app)
}

func TestProtectionHoldsUpNoNamespace(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	harness.Must(t, n.patch(n.User, n.app, protect))
	harness.Must(t, n.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}))
	n.release(t, n.app)
	n.AwaitGone(t, n.app)
}

func TestDeletionWarnsOfClaims(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.createAll(`{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}},
		metadata: {name: files, annotations: {apps.vworkspace.io/claim-of: app, apps.vworkspace.io/on-uninstall: Deleted}}}`)
	editor := n.UserWithRoles(t, n.namespace, "editor", "vworkspace:edit")
	warnings := func(args string) string {
		result := editor.TryKubectl(t, "", strings.Fields("delete -n "+n.namespace+" "+args)...)
		harness.Must(t, result.Err)
		return result.Stderr
	}
	const warning = "Warning: deleting ApplicationInstance app also deletes claim files and its data; to keep the data, set spec.deletionPolicy to KeepData"
	harness.WantText(t, warnings("appinst app --dry-run=server"), warning)
	harness.Must(t, n.patch(editor, n.app, `{"spec":{"deletionPolicy":"KeepData"}}`))
	wantEqual(t, "warnings under KeepData", warnings("appinst app --dry-run=server"), "")
	harness.Must(t, n.patch(editor, n.app, `{"spec":{"deletionPolicy":"Delete"}}`))
	harness.WantText(t, warnings("--raw="+collection(instances, n.namespace)), warning)
}
