//go:build e2e

package e2e

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

func TestNodeRoundsAndExpandsAClaim(t *testing.T) {
	b := newNodeBench(t)
	claim := b.Claim(b.namespace, "data")
	claim.Spec.StorageClassName = new(node.RoundedStorageClass)
	b.Create(t, claim)
	b.awaitField("pvc/data", ".status.capacity.storage", "64Mi")
	b.Kubectl(t, "patch", "--namespace", b.namespace, "pvc/data", "--patch", `{"spec":{"resources":{"requests":{"storage":"65Mi"}}}}`)
	b.awaitField("pvc/data", ".status.capacity.storage", "128Mi")
}

func TestNodeGivesClaimsOfOneNameOneDirectory(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	first, second := env.Namespace(t), env.Namespace(t)
	// The class is shared with other tests, and the namespace's name is this test's alone.
	name := first
	for _, namespace := range []string{first, second} {
		claim := env.Claim(namespace, name)
		claim.Spec.StorageClassName = new(node.NamedStorageClass)
		env.Create(t, claim)
	}
	env.Shell(t, first, name, "echo written >/data/file")
	harness.WantText(t, env.Shell(t, second, name, "cat /data/file"), "written")
}
