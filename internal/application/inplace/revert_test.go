package inplace_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// reverting is an application that was backed up at version 1.0.0, and has another version, values and password since.
type reverting struct {
	*restore
	backup bundle.Captured
	// deployed is the version whose objects are in the cluster. Helm fails on the one that is broken.
	deployed, broken string
	isChartGone      bool
	// isBack says that the backup's data, Secrets and release are what a success leaves.
	isBack bool
}

// bundledMover is a mover whose backup holds the application.
type bundledMover struct {
	mover
	backup *bundle.Captured
}

func (m bundledMover) Describe(context.Context, engines.Run) (*bundle.Description, error) {
	return &m.backup.Description, nil
}

func (m bundledMover) FetchBundle(context.Context, engines.Run, staging.Area) (*bundle.Captured, engines.Result, error) {
	return m.backup, steps.Done("fetched"), nil
}

func secret(name, metadata, password string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, %s}, data: {password: %s}}`,
		name, metadata, base64.StdEncoding.EncodeToString([]byte(password)))
}

func newReverting(t *testing.T, parameters string) *reverting {
	r := &reverting{deployed: "2.0.0", isBack: true}
	r.restore = newRestore(t, backend{name: "bundled", backUp: func(*restore) {}, act: func(*restore) { r.runHelm() },
		engine: func(inner *restore) engines.Engine {
			work := inplace.Wrap(plainRestore{r: inner}, bundledMover{mover{inner}, &r.backup})
			return moverEngine{snapshot.Engine{ByType: claims.ByType{Restore: work}}}
		}})
	r.parameters += parameters
	r.contents.Origin.Release = "app"
	r.Add(secret("db", "labels: {"+ct.Release("app")+"}", "first"), secret("own", "", "first"), secret("shared", "", "first"),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values: "size: small", other: first}}`,
		`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: app-source}}`, ct.Deployment("neighbour", "", "none"))
	for name, secrets := range map[string]string{"web": "{secretRef: {name: own}}, {secretRef: {name: shared}}", "neighbour": "{secretRef: {name: shared}}"} {
		r.Patch(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s},
  spec: {template: {spec: {containers: [{name: main, image: "wiki:1", envFrom: [%s]}]}}}}`, name, secrets))
	}
	r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app},
  spec: {values: {source: configMapRef, configMapRef: {name: values, key: values}}}}`)
	var err error
	r.backup, err = bundle.Capture(t.Context(), r.Operation("nightly", opsv1alpha1.TypeRestore, "fromOperation: a").Run)
	r.Must(err)
	for _, name := range []string{"db", "own", "shared"} {
		r.Patch(secret(name, "", "second"))
	}
	r.Patch(`{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values: "size: large"}}`)
	r.setVersion("2.0.0", "2.0.0")
	return r
}

// runHelm does what the instance controller, source-controller and Helm do with the instance's spec.
func (r *reverting) runHelm() {
	instance, release := r.Instance("app"), get[helmv2.HelmRelease](r.cluster, ct.Namespace, "app")
	if r.isUninstalled {
		return
	}
	version := instance.Spec.Chart.Version
	if applied := instance.Status.LastAppliedChart; applied == nil || applied.Version != version {
		instance.Status.LastAppliedChart = &appsv1alpha1.AppliedChart{Version: version}
		r.update(instance)
		condition := map[bool]string{false: "Ready", true: "FetchFailed"}[r.isChartGone]
		r.Patch(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: app-source},
  status: {artifact: {revision: a}, conditions: [{type: ` + condition + `, status: "True", reason: Pull, message: not found}]}}`)
	}
	if ready := meta.FindStatusCondition(release.Status.Conditions, "Ready"); !release.Spec.Suspend &&
		(ready == nil || ready.ObservedGeneration != release.Generation) {
		status := metav1.ConditionFalse
		if version != r.broken {
			r.deployed, status = version, metav1.ConditionTrue
		}
		release.Status.History = helmv2.Snapshots{{ChartVersion: r.deployed + "+0123456789ab", Status: "deployed"}}
		release.Status.Conditions = []metav1.Condition{
			{Type: "Ready", Status: status, ObservedGeneration: release.Generation},
			{Type: "Released", Status: status, ObservedGeneration: release.Generation, Reason: "UpgradeFailed", Message: "a field is immutable"},
		}
		r.update(release)
	}
	// A release that fails is the only way in which code may meet another version's data, and only the backup's.
	for _, pod := range r.namespace.Users(webClaim) {
		isOnBackup := strings.HasPrefix(r.data[r.directory(r.claim(webClaim))], backedUp)
		if pod.Spec.NodeName != "" && r.parameters != keepingRelease && isOnBackup != (r.deployed == "1.0.0") && (r.broken == "" || !isOnBackup) {
			r.T.Fatalf("version %s runs on %q", r.deployed, r.data[r.directory(r.claim(webClaim))])
		}
	}
}

const keepingRelease = "inPlace: true, fromOperation: nightly, restoreSecrets: true"

func (r *reverting) password(name string) string {
	return string(ptr.Deref(get[corev1.Secret](r.cluster, ct.Namespace, name), corev1.Secret{}).Data["password"])
}

func (r *reverting) configuration() string {
	return fmt.Sprintln(r.Instance("app").Spec.Chart.Version, r.deployed, get[corev1.ConfigMap](r.cluster, ct.Namespace, "values").Data["values"],
		r.password("db"), r.password("own"), r.password("shared"))
}

const (
	asBackedUp = "1.0.0 1.0.0 size: small first first second\n"
	asItWas    = "2.0.0 2.0.0 size: large second second second\n"
)

func (r *reverting) world(name string) stepstest.World {
	world := r.breakable(name)
	world.Breaks["RevertingInstance"] = func() { r.isChartGone = true }
	world.Breaks["RevertingRelease"] = func() { r.broken = "1.0.0" }
	world.Breaks["ReplacingSecrets"] = func() {
		r.refuseDuring("ReplacingSecrets", func(_ string, object client.Object) bool { return object.GetName() == "own" })
	}
	// The restore without Revert is broken at these.
	for _, step := range []string{"StagingVolumes", "ReservingVolumes", "SuspendingRelease", "RetainingVolumes", "StoppingWorkloads", "SwappingVolumes"} {
		world.Breaks[step] = nil
	}
	world.Verify = func(ending engines.Result) {
		r.verify(ending)
		want := asItWas
		if hasSucceeded := ending.Outcome == engines.Succeeded; hasSucceeded == r.isBack {
			want = asBackedUp
		}
		if got := r.configuration(); got != want {
			r.T.Errorf("after %q it has %swant %s", ending.Message, got, want)
		}
	}
	return world
}

func (r *reverting) run(name, want string) {
	r.T.Helper()
	r.driver = stepstest.NewDriver(r.T, r.world(name))
	r.ends(want)
}

func revertingWorld(t *testing.T) stepstest.World {
	return newReverting(t, ", release: Revert").world("back")
}

func TestRevertAtEveryStep(t *testing.T) {
	t.Parallel()
	stepstest.EveryStep(t, revertingWorld)
}

func TestRevertCheckpointsAreAsReleased(t *testing.T) {
	stepstest.GoldenCheckpoints(t, "testdata/checkpoints/v2-revert", revertingWorld)
}

func TestRevertAndItsUndo(t *testing.T) {
	r := newReverting(t, ", release: Revert")
	r.run("back", restored+": chart version 1.0.0 and its values again; put back Secrets db, own")
	if message := r.driver.Result.Message; !strings.Contains(message, "Secret shared is left different from the backup's, as Deployment neighbour uses") {
		t.Errorf("the shared Secret isn't named in %q", message)
	}
	if status, _ := json.Marshal(r.op.Operation.Status); bytes.Contains(status, []byte(r.backup.Description.Secrets[0].Sum)) {
		t.Error("the status has a Secret's fingerprint")
	}
	r.op.Operation.Status.Phase = opsv1alpha1.PhaseSucceeded
	r.update(r.op.Operation)
	r.setVersion("1.0.0", "1.0.0")
	r.parameters, r.content, r.isBack = "undoOperation: back", current, false
	r.run("undo", restored+": chart version 2.0.0")
	if rights := r.op.Admit().Rights; len(rights) != 1 || rights[0].Verb != "update" {
		t.Errorf("the undo needs %v, want update on the instance", rights)
	}
}

func TestRevertedClaimAsksForWhatTheOlderChartDoes(t *testing.T) {
	r := newReverting(t, ", release: Revert")
	r.backup.Description.Requests = map[string]int64{webClaim: 100 << 20}
	r.run("back", restored)
	claim := r.claim(webClaim)
	if got := fmt.Sprint(claim.Spec.Resources.Requests.Storage(), r.volume(claim.Spec.VolumeName).Spec.Capacity.Storage()); got != "100Mi 1Gi" {
		t.Errorf("its request and its volume's size are %s", got)
	}
}

func TestChartThatIsGoneCostsNoDowntime(t *testing.T) {
	r := newReverting(t, ", release: Revert")
	r.isChartGone = true
	r.driver = stepstest.NewDriver(t, r.world("back"))
	r.endsWithoutDowntime("Failed/ChartUnreachable: chart version 1.0.0 can't be fetched: Pull: not found")
}

func TestRevertThatGitOpsTakesBackIsUndone(t *testing.T) {
	r := newReverting(t, ", release: Revert")
	r.driver = stepstest.NewDriver(t, r.world("back"))
	r.reach("SwappingVolumes")
	r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app, generation: 5},
  spec: {chart: {version: 2.0.0}}, status: {observedGeneration: 5}}`)
	r.ends("Failed/RestoreDisturbed: someone changed instance app's version or values")
}

func TestRevertIsAdmittedAsAnEdit(t *testing.T) {
	r := newReverting(t, "")
	admission := r.Operation("back", opsv1alpha1.TypeRestore, r.parameters+", release: Revert").Admit()
	if len(admission.Rights) != 1 || admission.Rights[0].Verb != "update" || !admission.Reverts || admission.Becomes.Spec.Chart.Version != "1.0.0" {
		t.Errorf("got %+v", admission)
	}
	r.wantRefused("Failed/ChartVersionMismatch: or restore with release Revert")
	r.backup.Description = r.backup.Description.OnlyVolumes()
	if err := r.Operation("old", opsv1alpha1.TypeRestore, r.parameters+", release: Revert").Admit().Errors.ToAggregate(); err == nil {
		t.Error("a backup without a manifest was admitted for Revert")
	}
	for _, parameters := range []string{"release: Revert", "restoreSecrets: true"} {
		ct.WantInvalid(t, snapshot.New(), opsv1alpha1.TypeRestore, "fromOperation: a, "+parameters, "needs inPlace")
	}
}

func TestKeptReleaseNamesWhatDiffers(t *testing.T) {
	r := newReverting(t, "")
	r.deployed = "1.0.0"
	r.setVersion("1.0.0", "1.0.0")
	r.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: main, image: "wiki:2"}]}}}}`)
	r.parameters, r.act = "inPlace: true, fromOperation: nightly", func(*restore) {}
	r.begin().ends(restored + ": Secrets db, own, shared differ from the backup's")
	if message := r.driver.Result.Message; !strings.Contains(message, "written by wiki:1, and the application now runs wiki:2") || r.password("db") != "second" {
		t.Errorf("the password is %s after %q", r.password("db"), message)
	}
}

func TestRestoreSecretsLeavesTheRelease(t *testing.T) {
	r := newReverting(t, ", restoreSecrets: true")
	r.setVersion("1.0.0", "1.0.0")
	r.begin().ends(restored + ": put back Secrets db, own")
	if got, want := r.configuration(), "1.0.0 1.0.0 size: large first first second\n"; got != want {
		t.Errorf("it has %swant %s", got, want)
	}
	r.Want(r.driver.Result, restored+": if Secret db has its data from the values, set those back too")
	if saved := keptdata.CopyName("db", string(r.op.Operation.UID)); r.password(saved) != "first" {
		t.Error("nothing guards the chart's Secret from drift correction")
	}
}

// The leader is paused between its last look and the deletion of a claim, while its successor undoes the restore.
func TestDeposedLeaderDeletesNoClaim(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("SwappingVolumes")
	stale := r.op.Run
	stale.Operation = r.op.Operation.DeepCopy()
	r.refuse = func(verb string, _ client.Object) error {
		if verb == "delete" {
			r.refuse = nil
			r.driver.Cancel()
			r.ends(undone)
		}
		return nil
	}
	for range 2 {
		if result, err := r.engine(r).Observe(t.Context(), stale); err == nil && result.Reason != "RebindingVolumes" {
			t.Errorf("the deposed leader went on: %s", result.Message)
		}
	}
	r.wantRunning(current)
}
