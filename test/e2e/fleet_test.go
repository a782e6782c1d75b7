//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const (
	fleetTenants    = 10
	crashingVersion = "1.1.0"
	soundVersion    = "1.2.0"
)

// podFleet is ten tenants, each with chart notes as the instance blog. Each has its namespace's name as its note.
type podFleet struct {
	*harness.Env
	operator   *harness.User
	namespaces []string
}

func TestFleet(t *testing.T) {
	if os.Getenv("TEST_FLEET") != "1" {
		t.Skip("it takes minutes, and acts on every instance; run make e2e-fleet")
	}
	env := harness.Shared(t)
	f := &podFleet{Env: env, operator: env.NewOperator(t, "operator")}
	charts := env.Registry()
	for _, version := range []string{"1.0.0", crashingVersion, soundVersion} {
		charts.Push(t, env.Chart(t, "notes", version))
	}
	for range fleetTenants {
		d := newDataTenant(t, opsv1alpha1.EngineVelero)
		instance := d.notes("blog", charts.URL, "statefulSet: false, crashAtVersion: "+crashingVersion)
		instance.Annotations[opsv1alpha1.TypeUpgrade.CapabilityAnnotation()] = string(opsv1alpha1.EngineHelm)
		d.Create(t, instance)
		f.namespaces = append(f.namespaces, d.namespace)
	}
	for _, namespace := range f.namespaces {
		f.tenant(t, namespace).wantVersion("1.0.0")
		f.tenant(t, namespace).write(namespace, blogWeb)
	}
	t.Run("crash in the soak", f.crashInTheSoak)
	t.Run("sound version", f.soundVersion)
	t.Run("backups", f.backups)
	t.Run("annotated Pod", f.annotatedPod)
}

func (f *podFleet) tenant(t *testing.T, namespace string) dataTenant {
	return dataTenant{podTenant{f.Env, t, namespace}, opsv1alpha1.EngineVelero}
}

// plugin runs a command line of the plugin as the operator. It may fail.
func (f *podFleet) plugin(t *testing.T, line string, more ...string) harness.Result {
	t.Helper()
	result := f.operator.TryKubectl(t, "", append(strings.Fields("vworkspace "+line), more...)...)
	t.Logf("$ kubectl vworkspace %s\n%s%s", line, result.Stdout, result.Stderr)
	return result
}

// wantServing checks that a tenant's Pod runs a version, and reads its note.
func (f *podFleet) wantServing(t *testing.T, namespace, version string) {
	t.Helper()
	d := f.tenant(t, namespace)
	d.wantVersion(version)
	if got := d.exec(blogWeb, `printf %s "$VERSION"`); got != version {
		t.Errorf("the Pod in %s runs %s, want %s", namespace, got, version)
	}
	d.wantRead(namespace, blogWeb)
}

func (f *podFleet) crashInTheSoak(t *testing.T) {
	before := f.Releases(t, "blog")
	// The soak ends with the crash, so its length costs nothing.
	harness.Must(t, f.plugin(t, "fleet upgrade --catalog-id notes --name crashing --soak 10m --yes --wait=false --to "+crashingVersion).Err)
	fleetOp := f.FleetOperation(t, "crashing")
	f.Await(t, fleetOp, func() error {
		if run := fleetOp.Status.Run; run == nil || run.SoakingSince == nil {
			return errors.New("the soak has not begun")
		}
		return nil
	})
	canary := f.OperationsOf(t, fleetOp)[0].Namespace
	f.wantServing(t, canary, crashingVersion)
	// The container may end before kubectl has its answer.
	f.TryKubectl(t, "", "exec", "--namespace", canary, blogWeb, "--", "touch", "/data/visited")
	crashed := time.Now()

	followed := f.plugin(t, "fleet status crashing --wait --timeout 5m")
	if followed.Err == nil {
		t.Error("the plugin reports success")
	}
	harness.WantText(t, followed.Stdout+followed.Stderr, "Halted", canary)
	f.AwaitRun(t, fleetOp, opsv1alpha1.FleetHalted, opsv1alpha1.FleetCounts{Total: fleetTenants, Failed: 1, Waiting: fleetTenants - 1})
	instance := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: canary, Name: "blog"}}
	f.Await(t, instance, func() error {
		if status := instance.Status; status.DeployedVersion != "1.0.0" || status.Health != appsv1alpha1.HealthHealthy {
			return fmt.Errorf("the canary is %s at %s", status.Health, status.DeployedVersion)
		}
		return nil
	})
	t.Logf("The canary was Healthy on its former version %s after its first crash", time.Since(crashed).Round(time.Second))

	for _, namespace := range f.namespaces {
		f.wantServing(t, namespace, "1.0.0")
	}
	before[canary] = harness.Release{Version: "1.0.0", Status: "deployed", Revision: before[canary].Revision + 2}
	if diff := cmp.Diff(before, f.Releases(t, "blog")); diff != "" {
		t.Errorf("Helm's releases (-want +got):\n%s", diff)
	}
	harness.Must(t, f.plugin(t, "fleet cancel crashing").Err)
}

func (f *podFleet) soundVersion(t *testing.T) {
	line := "fleet upgrade --catalog-id notes --name sound --soak 3s --batches 3 --yes --timeout 10m --to " + soundVersion
	harness.Must(t, f.plugin(t, line).Err)
	for _, namespace := range f.namespaces {
		f.wantServing(t, namespace, soundVersion)
	}
}
