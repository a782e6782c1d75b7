package quiesce_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	unasked = ""
	byHooks = "quiesce: {mode: Hooks}"
	byStop  = "quiesce: {mode: Stop}"
)

// backup is one Backup Operation in a cluster.
type backup struct {
	*cluster
	*stepstest.Driver
	op     *ct.Operation
	engine engines.Engine
}

func (c *cluster) backup(engine engines.Engine, name, parameters string) *backup {
	c.T.Helper()
	op := c.Operation(name, opsv1alpha1.TypeBackup, parameters)
	c.Must(op.Admit().Errors.ToAggregate())
	return &backup{cluster: c, op: op, engine: engine}
}

func newBackup(t *testing.T, parameters string) *backup {
	t.Helper()
	return newCluster(t, snapshot.New()).backup(snapshot.New(), "nightly", parameters)
}

func (b *backup) world() stepstest.World {
	return stepstest.World{
		Engine: b.engine, Operation: b.op.Operation, Client: b.cluster.Client.(client.WithWatch), Exec: b.exec, Tick: b.tick,
		Verify: func(engines.Result) {},
	}
}

func (b *backup) begin() *backup {
	b.Driver = stepstest.NewDriver(b.T, b.world())
	return b
}

// reach takes turns until the Operation gives a reason.
func (b *backup) reach(reason string) *backup {
	b.T.Helper()
	for turns := 0; b.Result.Reason != reason; turns++ {
		if b.HasEnded() || turns == 100 {
			b.T.Fatalf("it never comes to %s: %s", reason, b.Result.Message)
		}
		b.Turn()
	}
	return b
}

// started takes turns until the engine has been started.
func (b *backup) started() *backup {
	b.T.Helper()
	b.reach("CuttingData").Turn()
	return b
}

func (b *backup) ends(want string) {
	b.T.Helper()
	b.Finish()
	b.Want(b.Result, want)
	b.verify(b.Result)
}

// claimed returns the consistency on the backup's record.
func (b *backup) claimed() opsv1alpha1.Consistency {
	b.T.Helper()
	description, err := bundle.ShelfOf(b.op.Run, bundle.OfBackup).Description(b.T.Context(), b.cluster.Client)
	b.Must(err)
	if description == nil {
		return ""
	}
	return description.Consistency
}

// verify checks what holds after any ending: the application runs, no turn is held, and a backup is whole and as consistent as it claims.
func (b *backup) verify(ending engines.Result) {
	b.T.Helper()
	b.settle()
	if isExcused := strings.Contains(ending.Message, "may still be paused"); !b.isRunning() && !isExcused {
		b.T.Errorf("the application has not resumed; the hooks were %v: %s", b.ran, ending.Message)
	}
	var turns coordinationv1.LeaseList
	if b.Must(b.cluster.Client.List(b.T.Context(), &turns)); len(turns.Items) > 0 {
		b.T.Errorf("Lease %s is left", turns.Items[0].Name)
	}
	snapshots := b.snapshots()
	if isWhole := len(snapshots) == 2; !isWhole && (len(snapshots) > 0 || ending.Outcome == engines.Succeeded) {
		b.T.Errorf("there are %d snapshots after: %s", len(snapshots), ending.Message)
	}
	isTorn := slices.ContainsFunc(snapshots, func(s snapshotv1.VolumeSnapshot) bool { return !b.cutAtRest[s.Name] })
	if claimed := b.claimed(); isTorn && claimed != opsv1alpha1.ConsistencyCrash {
		b.T.Errorf("a backup that was cut while the application wrote claims %q", claimed)
	}
}

func (c *cluster) forbid(test func(client.Object) bool) {
	c.refuse = func(object client.Object) error {
		if test(object) {
			return apierrors.NewForbidden(schema.GroupResource{}, object.GetName(), errors.New("denied the request"))
		}
		return nil
	}
}

// breakable returns a world in which the steps can be made to fail.
func breakable(parameters string) func(*testing.T) stepstest.World {
	return func(t *testing.T) stepstest.World {
		b := newBackup(t, parameters)
		world := b.world()
		world.Verify = b.verify
		world.Breaks = map[string]func(){
			"AwaitingTurn": func() { b.Add(ct.Pod("stranger", "files", "")); b.Remove(entry) },
			"PausingApplication": func() {
				b.exits["lock-db"] = 3
				b.forbid(func(object client.Object) bool { return object.GetName() == "db" })
			},
			"CuttingData": func() {
				b.forbid(func(object client.Object) bool { return object.GetName() == b.op.ObjectName("files") })
			},
			"ResumingApplication": nil,
			"FinishingBackup":     nil,
		}
		return world
	}
}

func TestEveryStep(t *testing.T) {
	for mode, parameters := range map[string]string{"hooks": byHooks, "stop": byStop} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			stepstest.EveryStep(t, breakable(parameters))
			stepstest.GoldenCheckpoints(t, "testdata/checkpoints/v1/"+mode, breakable(parameters))
		})
	}
}
