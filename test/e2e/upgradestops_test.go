//go:build e2e

package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestUpgradeFallsBackToItsLastStop(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.install("migrateAtVersion: 1.5.0, damageAtVersion: 2.0.0, statefulSet: false", "blog")
	d.write("precious", blogWeb)
	d.CreateForTest(t, &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: d.namespace}, Spec: appsv1alpha1.CatalogEntrySpec{
		Chart:    &appsv1alpha1.CatalogChart{URL: d.pushChart("1.5.0"), Name: "notes"},
		Versions: &appsv1alpha1.VersionRules{Stops: []string{"1.5.0"}},
	}})

	upgrade := d.ends(d.upgradeTo("2.0.0", "onFailure: RollbackAndRestore"),
		"Failed/HelmUpgradeFailed: back at version 1.5.0 (the last stop that it reached on the way to 2.0.0), and Restore")
	d.wantVersion("1.5.0")
	// The first leg's Backup would lack the migration.
	if got, want := d.exec(blogWeb, readNote), "precious of "+blogWeb+", migrated"; got != want {
		t.Errorf("read %q, want %q", got, want)
	}
	steps := d.kubectl("get", "operation", upgrade.Name, "--output=jsonpath={range .status.steps[*]}{.name}={.state} {end}")
	const want = "BackingUp@1.5.0=Succeeded ChangingInstance@1.5.0=Succeeded AwaitingRelease@1.5.0=Succeeded " +
		"BackingUp=Undone ChangingInstance=Undone AwaitingRelease=Failed"
	if strings.TrimSpace(steps) != want {
		t.Errorf("the steps are %s, want %s", steps, want)
	}
}
