//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
	"github.com/vworkspace-io/vworkspace-apiserver/test/oldoperator"
)

// One node of its own serves both halves, since each needs the whole cluster.
func TestPodsOutliveTheMoveAndTheLossOfOurStore(t *testing.T) {
	t.Setenv("NODE_ARGO", "0")
	t.Setenv("NODE_CSI", "0")
	values := fmt.Sprintf(`{"workload": {"enabled": true, "image": %q}}`, node.ShellImage)
	site := oldoperator.Start(t, cluster.Options{Node: true}, values)
	wantRunning := func(after string, want []string) {
		t.Helper()
		if diff := cmp.Diff(want, site.Running(t)); diff != "" {
			t.Fatalf("after %s:\n%s", after, diff)
		}
	}
	before := site.Running(t)
	if pods := slices.DeleteFunc(slices.Clone(before), func(line string) bool { return !strings.Contains(line, "containerd://") }); len(pods) != 2 {
		t.Fatalf("want two running Pods in %q", before)
	}

	move := func(want string) {
		t.Helper()
		if out, err := site.Move(t.Context(), t); !strings.Contains(out, want) {
			t.Fatalf("want %q; got %v\n%s", want, err, out)
		}
	}
	move(oldoperator.InstallNow)
	site.Install(t)
	move("are not loaded")
	site.AllowRepository(t)
	move("The move is complete")
	site.AwaitTakeOver(t)
	wantRunning("the move", before)

	// Beside the two that moved, one instance is the new server's own.
	own := site.Instance(oldoperator.Namespace, "shop")
	own.Spec.Values.Inline.Raw = []byte(values)
	created := own.DeepCopy()
	site.Create(t, created)
	site.AwaitCondition(t, created, "Ready", metav1.ConditionTrue, "")
	before = site.Running(t)

	components := []string{cluster.APIServer, cluster.KubeControllerManager, cluster.SourceController, cluster.HelmController, cluster.Controller}
	for _, name := range slices.Backward(components) {
		site.StopComponent(t, name)
	}
	harness.Must(t, os.RemoveAll(site.Path("data", cluster.APIServer)))
	for _, name := range components {
		site.StartComponent(t, name)
	}
	if left := site.Kubectl(t, "get", "applicationinstances", "--all-namespaces", "--output", "name"); left != "" {
		t.Fatalf("the store still holds %s", left)
	}
	// The garbage collector has had its chance once it has taken something that the lost instance did own.
	bait := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: oldoperator.Namespace, Name: "bait", OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "apps.vworkspace.io/v1alpha1", Kind: "ApplicationInstance", Name: created.Name, UID: created.UID},
	}}}
	site.Create(t, bait)
	site.AwaitGone(t, bait)
	wantRunning("the loss of the store", before)

	harness.Must(t, site.Apply(t.Context(), "apiVersion: ops.vworkspace.io/v1alpha1\nkind: Cluster\nmetadata: {name: prod}\nspec: {}"))
	site.AllowRepository(t)
	const head = "apiVersion: apps.vworkspace.io"
	_, blog, _ := strings.Cut(site.Manifests, head)
	blog, _, _ = strings.Cut(blog, "---")
	harness.Must(t, site.Apply(t.Context(), head+blog))
	site.Create(t, own)
	site.AwaitCondition(t, own, "Ready", metav1.ConditionTrue, "")
	site.AwaitCondition(t, site.Instance(oldoperator.Namespace, "blog"), "Ready", metav1.ConditionTrue, "")
	wantRunning("applying the manifests again", before)
}
