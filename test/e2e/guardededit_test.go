//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestBadVersionInGitIsTriedOnceAndUndone(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	blog := d.notes("blog", d.pushChart("1.0.0"), "damageAtVersion: 2.0.0")
	blog.Spec.UpgradePolicy = &appsv1alpha1.UpgradePolicy{OnFailure: appsv1alpha1.OnFailureRollbackAndRestore}
	git := d.StartGitOps(t, blog)
	d.wantVersion("1.0.0")
	d.write("older", blogWeb, blogDB)
	d.ends(d.backup("monday", ""), "Succeeded/VolumeSnapshotReady")
	d.pushChart("1.1.0")
	git.CommitVersion("1.1.0")
	d.wantVersion("1.1.0")
	d.write("precious", blogWeb, blogDB)
	old := d.volumesOf(blogWebClaim)

	d.pushChart("2.0.0")
	git.CommitVersion("2.0.0")
	upgrade := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace}}
	d.Await(t, blog, func() error {
		if held := blog.Status.HeldEdit; held != nil && held.Operation != "" {
			upgrade.Name = held.Operation
			return nil
		}
		return errors.New("the edit has no Upgrade")
	})
	d.ends(upgrade, "Failed/HelmUpgradeFailed: has put its data back")
	d.AwaitCondition(t, blog, appsv1alpha1.ConditionReady, metav1.ConditionFalse, appsv1alpha1.ReasonEditFailed)
	d.wantOnVolume(old[0], "damaged")
	d.wantRead("precious", blogWeb, blogDB)
	if blog.Spec.Chart.Version != "2.0.0" || blog.Status.DeployedVersion != "1.1.0" {
		t.Errorf("the spec has %s and %s runs, want Git's version and the old one", blog.Spec.Chart.Version, blog.Status.DeployedVersion)
	}

	// What is backed up meanwhile is the version that runs.
	if point := d.pointOf(d.ends(d.backup("meanwhile", ""), "Succeeded/VolumeSnapshotReady")); point.Status.Chart.Version != "1.1.0" {
		t.Errorf("a backup records version %s", point.Status.Chart.Version)
	}
	// A Revert leaves the spec to Git too.
	d.ends(d.restore("fromOperation: monday, inPlace: true, release: Revert"), "Succeeded/RestoredInPlace")
	d.wantRead("older", blogWeb, blogDB)
	git.CommitVersion("1.0.0")
	d.wantVersion("1.0.0")
	types := d.kubectl("get", "operations", "--output=jsonpath={.items[*].spec.type}")
	if harness.WantText(t, types, "Restore"); strings.Count(types, "Upgrade") != 2 {
		t.Errorf("the Operations are %s, want one attempt for each version", types)
	}
}
