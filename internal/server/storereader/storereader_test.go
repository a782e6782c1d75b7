package storereader

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/ops/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/ops/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/ops/operationschedule"
)

func TestParentIsCurrentWhateverTheCacheHolds(t *testing.T) {
	const backup = `{metadata: {namespace: team}, spec: {type: Backup, targetRef: {name: app}}}`
	c := storetest.Open[*opsv1alpha1.Operation](t, operation.NewREST)
	started, ended := c.MustCreate(backup, `{metadata: {name: started}}`), c.MustCreate(backup, `{metadata: {name: ended}}`)
	c.Memory.FreezeCache()
	c.MustUpdateStatus(started, `{status: {phase: Running}}`)
	c.MustUpdateStatus(ended, `{status: {phase: Failed}}`)
	uncached := c.MustCreate(backup, `{metadata: {name: uncached}}`)

	for uid, want := range map[types.UID]string{started.UID: "Running", ended.UID: "none", uncached.UID: "Pending", "unknown": "none"} {
		op, err := (&Stores{Operations: c.REST}).UnfinishedByUID(t.Context(), "team", uid)
		c.Must(err)
		got := opsv1alpha1.OperationPhase("none")
		if op != nil {
			got = op.Status.Phase
		}
		c.Want(string(uid), want, got)
	}
}

func TestScheduleIsCurrentWhateverTheCacheHolds(t *testing.T) {
	const nightly = `{metadata: {namespace: team, name: nightly},
		spec: {schedule: "@daily", operation: {type: Backup, targetRef: {name: app}}}}`
	c := storetest.Open[*opsv1alpha1.OperationSchedule](t, operationschedule.NewREST)
	replaced := c.MustCreate(nightly)
	c.Memory.FreezeCache()
	_, _, err := c.Delete(c.Context("team"), "nightly", rest.ValidateAllObjectFunc, nil)
	c.Must(err)
	uncached := c.MustCreate(nightly)

	for uid, want := range map[types.UID]string{replaced.UID: "false", uncached.UID: "true"} {
		schedule, err := (&Stores{Schedules: c.REST}).ScheduleByUID(t.Context(), "team", uid)
		c.Must(err)
		c.Want("found", want, schedule != nil)
	}
}

func TestLiveBypassesTheCache(t *testing.T) {
	c := storetest.Open[*opsv1alpha1.Cluster](t, cluster.NewREST)
	c.Memory.FreezeCache()
	c.MustCreate(`{metadata: {name: local}}`)
	stores := &Stores{Clusters: c.REST}
	live, err := stores.Live().Cluster(t.Context())
	c.Must(err)
	cached, err := stores.Cluster(t.Context())
	c.Must(err)
	c.Want("found live, and in the cache", "true false", live != nil, cached != nil)
}
