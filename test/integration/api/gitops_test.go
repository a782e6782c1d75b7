package api

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// Flux tries every object of a commit, and then applies them in the order of their groups and kinds.
func TestOneApplyBringsAnInstanceWithItsSchedules(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	apply := func(who *harness.User, dryRun string, objects ...client.Object) harness.Result {
		var manifests []string
		for _, object := range objects {
			manifests = append(manifests, manifest(t, n.Client, object))
		}
		return who.TryKubectl(t, strings.Join(manifests, "---\n"), "apply", "--server-side", "--dry-run="+dryRun, "-f", "-")
	}
	first := n.operation("first", opsv1alpha1.TypeBackup)
	nightly, curated := n.schedule("nightly", opsv1alpha1.TypeBackup), n.schedule("curated", opsv1alpha1.TypeBackup)
	first.Spec.TargetRef.Name, nightly.Spec.Operation.TargetRef.Name, curated.Spec.Operation.Template = "new", "new", n.namespace
	template := &opsv1alpha1.OperationTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: n.namespace}, Spec: opsv1alpha1.OperationTemplateSpec{Type: "Backup", Engine: "snapshot"},
	}
	commit := []client.Object{n.instance("new"), first, nightly, curated, template}

	tried := apply(n.User, "server", commit...)
	harness.Must(t, tried.Err)
	harness.WantText(t, tried.Stderr, `ApplicationInstance "new" doesn't exist yet`, `OperationTemplate "`+n.namespace+`" doesn't exist yet`)
	upgrader := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:upgrade")
	for _, object := range []client.Object{first, nightly, curated} {
		harness.WantText(t, apply(upgrader, "server", object).Stderr, `cannot create resource "operations/backup"`)
	}
	for _, object := range []client.Object{first, nightly} {
		harness.WantText(t, apply(n.User, "none", object).Stderr, "no such ApplicationInstance")
	}

	harness.Must(t, apply(n.User, "none", commit...).Err)
	harness.Must(t, n.Client.Delete(t.Context(), template))
}
