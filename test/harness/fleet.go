package harness

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// fleetPatience is how long a run over hundreds of instances may take.
const fleetPatience = 20 * time.Minute

// IdleSchedule returns a cron expression that last ticked yesterday, and won't tick again while a test runs. Tick makes it.
func IdleSchedule() string {
	return time.Now().UTC().AddDate(0, 0, -1).Format("0 15 2 1 *")
}

// NewOperator returns a user who may run the fleet, by the shipped roles alone.
func (e *Env) NewOperator(t testing.TB, name string) *User {
	t.Helper()
	return e.UserWithRoles(t, metav1.NamespaceAll, name, "vworkspace:fleet-operator")
}

// FleetOperation reads a FleetOperation.
func (e *Env) FleetOperation(t testing.TB, name string) *opsv1alpha1.FleetOperation {
	t.Helper()
	fleetOp, err := e.Clientset.OpsV1alpha1().FleetOperations().Get(t.Context(), name, metav1.GetOptions{})
	Must(t, err)
	return fleetOp
}

// Tick has the controller find that it has missed the last tick of an IdleSchedule, and waits until a new run has begun.
func (e *Env) Tick(t testing.TB, fleetOp *opsv1alpha1.FleetOperation) {
	t.Helper()
	e.Await(t, fleetOp, func() error {
		if fleetOp.Status.NextScheduleTime == nil {
			return fmt.Errorf("%s has no next tick", fleetOp.Name)
		}
		return nil
	})
	last := runNumber(fleetOp)
	missed := policy.NextTick(fleetOp.Spec.Schedule, fleetOp.Spec.TimeZone, time.Now().AddDate(0, 0, -3))
	patch := fmt.Appendf(nil, `{"status":{"lastScheduleTime":null,"nextScheduleTime":%q}}`, missed.UTC().Format(time.RFC3339))
	Must(t, e.Client.Status().Patch(t.Context(), fleetOp, client.RawPatch(types.MergePatchType, patch)))
	e.Await(t, fleetOp, func() error {
		if runNumber(fleetOp) != last+1 {
			return fmt.Errorf("want run %d", last+1)
		}
		return nil
	})
}

func runNumber(fleetOp *opsv1alpha1.FleetOperation) int64 {
	if fleetOp.Status.Run == nil {
		return 0
	}
	return fleetOp.Status.Run.Number
}

// AwaitRun waits until a FleetOperation has a phase and these counts. The test ends if its run ends otherwise, or stands still.
func (e *Env) AwaitRun(t testing.TB, fleetOp *opsv1alpha1.FleetOperation, phase opsv1alpha1.FleetPhase, counts opsv1alpha1.FleetCounts) {
	t.Helper()
	changedAt := time.Now()
	e.EventuallyWithin(t, fleetPatience, func() error {
		lastSeen := fleetOp.ResourceVersion
		if *fleetOp = *e.FleetOperation(t, fleetOp.Name); fleetOp.ResourceVersion != lastSeen {
			changedAt = time.Now()
		}
		status := fleetOp.Status
		if status.Phase == phase && status.Counts == counts {
			return nil
		}
		err := fmt.Errorf("want %s with %+v:\n%s", phase, counts, describe(fleetOp))
		hasEnded := status.Run != nil && status.Run.FinishedAt != nil
		if hasEnded || status.Counts.Failed > counts.Failed || time.Since(changedAt) > patience {
			t.Fatal(err)
		}
		return err
	})
}

// OperationsOf lists the Operations that a FleetOperation has created, in all namespaces.
func (e *Env) OperationsOf(t testing.TB, fleetOp *opsv1alpha1.FleetOperation) []opsv1alpha1.Operation {
	t.Helper()
	var list opsv1alpha1.OperationList
	Must(t, e.Client.List(t.Context(), &list, client.MatchingLabels{opsv1alpha1.FleetOperationLabel: string(fleetOp.UID)}))
	return list.Items
}

// Release is Helm's own record of the newest revision of a release.
type Release struct {
	Version, Status string
	Revision        int
}

// Releases asks helm for the releases of a name, and returns them by namespace.
func (e *Env) Releases(t testing.TB, name string) map[string]Release {
	t.Helper()
	var listed []struct {
		Namespace, Status string
		Revision          int    `json:"revision,string"`
		AppVersion        string `json:"app_version"`
	}
	output := e.Helm(t, "list", "--all-namespaces", "--max=0", "--filter=^"+name+"$", "--output=json")
	Must(t, json.Unmarshal([]byte(output), &listed))
	releases := map[string]Release{}
	for _, release := range listed {
		// PackageChart gives the application the chart's version.
		releases[release.Namespace] = Release{Version: release.AppVersion, Status: release.Status, Revision: release.Revision}
	}
	return releases
}
