package inplace_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	restored = "Succeeded/RestoredInPlace"
	undone   = "Stopped/: on the data that it had"
)

// restore is an application that has been backed up, and its Restore in place.
type restore struct {
	*cluster
	backend
	driver *stepstest.Driver
	op     *ct.Operation
	// parameters are the Restore's. It brings this content back.
	parameters, content string
	// restores names the claims that the backup holds.
	restores []string
	// contents is what the mover says of the backup.
	contents                                        staging.Contents
	isDoomed, isEngineRemoved, isFormerEngineAtWork bool
	// hasBeenDown says that a workload was seen stopped.
	hasBeenDown bool
}

func newRestore(t *testing.T, b backend) *restore {
	t.Helper()
	r := &restore{backend: b, parameters: "inPlace: true, fromOperation: nightly", content: backedUp, restores: both}
	r.cluster = newCluster(t, b.engine(r))
	r.contents.Origin = staging.Origin{Chart: "wiki", ChartVersion: "1.0.0"}
	for _, name := range both {
		r.contents.Claims = append(r.contents.Claims, claims.RecordClaim(r.claim(name)))
	}
	b.backUp(r)
	return r
}

// world admits a Restore.
func (r *restore) world(name string) stepstest.World {
	r.T.Helper()
	r.op = r.Operation(name, opsv1alpha1.TypeRestore, r.parameters)
	r.Must(r.op.Admit().Errors.ToAggregate())
	return stepstest.World{
		Engine: r.engine(r), Operation: r.op.Operation, Client: r.Client.(client.WithWatch), Verify: r.verify,
		Tick: func() bool {
			r.isTicking = true
			r.act(r)
			web := get[appsv1.Deployment](r.cluster, ct.Namespace, "web")
			r.hasBeenDown = r.hasBeenDown || web != nil && ptr.Deref(web.Spec.Replicas, 1) == 0
			return r.tick()
		},
	}
}

func (r *restore) begin() *restore {
	r.T.Helper()
	r.driver = stepstest.NewDriver(r.T, r.world("back"))
	return r
}

func (r *restore) retained() []string {
	return strings.FieldsFunc(r.op.Operation.Status.Outputs[inplace.Output], func(c rune) bool { return c == ',' })
}

// step is the stored one.
func (r *restore) step() string {
	var position steps.Position
	r.Must(json.Unmarshal(r.op.Operation.Status.Checkpoint.Raw, &position))
	return position.Step
}

func (r *restore) reach(step string) *restore {
	r.T.Helper()
	for turn := 0; r.driver.HasEnded() || r.step() != step; turn++ {
		if r.driver.HasEnded() || turn == 100 {
			r.T.Fatalf("it never reached step %s: %s", step, r.driver.Result.Message)
		}
		r.driver.Turn()
	}
	return r
}

// linger calls the engine a number of times, whether or not anything asks for that.
func (r *restore) linger(turns int) {
	r.T.Helper()
	for range turns {
		r.driver.Wake()
		r.driver.Turn()
	}
}

// ends finishes the Restore, and checks all that an ending promises. An empty reason stands for any.
func (r *restore) ends(want string) {
	r.T.Helper()
	r.driver.Finish()
	r.Want(r.driver.Result, strings.Replace(want, "/:", "/"+r.driver.Result.Reason+":", 1))
}

// endsWithoutDowntime is ends for a Restore that must never have stopped the application.
func (r *restore) endsWithoutDowntime(want string) {
	r.T.Helper()
	if r.ends(want); r.hasBeenDown {
		r.T.Error("the application was stopped")
	}
}

func (r *restore) verify(ending engines.Result) {
	r.T.Helper()
	content := current
	if hasSucceeded, isUndo := ending.Outcome == engines.Succeeded, r.content == current; hasSucceeded != isUndo {
		content = backedUp
	}
	r.wantRunning(content, r.restores...)
	r.wantNothingStaged()
	// Just those volumes are left over that the Restores have retained.
	for _, volume := range r.volumes() {
		if volume.Spec.ClaimRef == nil {
			continue
		}
		claim := r.claim(volume.Spec.ClaimRef.Name)
		isInUse, by := claim != nil && claim.Spec.VolumeName == volume.Name, volume.Annotations["ops.vworkspace.io/retained-by"]
		isRetained := volume.Labels[inplace.RetainedLabel] == ct.Namespace && volume.Status.Phase == corev1.VolumeReleased
		if isNamed := slices.Contains(r.retained(), volume.Name); isInUse == isRetained || isNamed != (by == r.op.Operation.Name) {
			r.T.Errorf("volume %s with %q: in use %t, retained %t by %q, named %t", volume.Name, r.data[directoryOf(&volume)], isInUse, isRetained, by, isNamed)
		}
		if isInUse && (by != "" || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete) {
			r.T.Errorf("volume %s is in use, and left with policy %s and the mark %q", volume.Name, volume.Spec.PersistentVolumeReclaimPolicy, by)
		}
	}
}

func (r *restore) wantNothingStaged() {
	r.T.Helper()
	for _, list := range []client.ObjectList{
		&corev1.NamespaceList{}, &corev1.PersistentVolumeClaimList{}, &corev1.PersistentVolumeList{},
		&snapshotv1.VolumeSnapshotList{}, &snapshotv1.VolumeSnapshotContentList{},
	} {
		r.Must(r.Client.List(r.T.Context(), list, client.HasLabels{staging.Label}))
		for _, object := range workloads.Items(list) {
			r.T.Errorf("%T %s is still staged", object, object.GetName())
		}
	}
}

// wantRefused checks that the Restore changes nothing, and that a dry run foretells the refusal.
func (r *restore) wantRefused(want string) {
	r.T.Helper()
	r.op = r.Operation("refused", opsv1alpha1.TypeRestore, r.parameters)
	r.writes = 0
	warnings := r.op.Admit().Warnings
	result := r.op.Prepare()
	r.Want(result, want)
	if r.writes > 0 || !slices.Contains(warnings, "inPlace: as things stand, the Restore would fail: "+result.Message) {
		r.T.Errorf("%d writes; warnings: %q", r.writes, warnings)
	}
}

// refuseDuring has the cluster refuse the writes that meet a test, while a step is being taken.
func (r *restore) refuseDuring(step string, test func(verb string, object client.Object) bool) {
	r.refuse = func(verb string, object client.Object) error {
		var position steps.Position
		r.Must(json.Unmarshal(r.op.Operation.Status.Checkpoint.Raw, &position))
		if position.Step != step || position.Undo != nil || !test(verb, object) {
			return nil
		}
		return apierrors.NewForbidden(corev1.Resource("objects"), object.GetName(), errors.New("against policy"))
	}
}

// scheduled returns a Pod without a controller that holds a claim.
func scheduled(name string, phase corev1.PodPhase) *corev1.Pod {
	pod := podOn(name, webClaim)
	pod.Spec.NodeName, pod.Status.Phase = "node", phase
	return pod
}
