package apiserver

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestRestoredObjectsDeleteNoBackupAndRepeatNothing(t *testing.T) {
	backup := &opsv1alpha1.Operation{
		Spec:   opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup, DeletionPolicy: opsv1alpha1.DeletionPolicyDelete},
		Status: opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseSucceeded},
	}
	if !outdate(backup) || backup.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyRetain ||
		backup.Status.Phase != opsv1alpha1.PhaseSucceeded {
		t.Errorf("a finished Backup has become %+v", backup)
	}
	if outdate(&opsv1alpha1.RestorePoint{}) {
		t.Error("a RestorePoint is kept, though it may have been pinned since")
	}
	for kind, owesTick := range map[opsv1alpha1.OperationType]bool{opsv1alpha1.TypeBackup: true, opsv1alpha1.TypeRunCommand: false} {
		schedule := &opsv1alpha1.OperationSchedule{}
		schedule.Status.NextScheduleTime = &metav1.Time{Time: time.Unix(60, 0)}
		schedule.Spec.Operation.Type = kind
		if !outdate(schedule) || (schedule.Status.NextScheduleTime != nil) != owesTick {
			t.Errorf("a schedule of type %s has the status %+v", kind, schedule.Status)
		}
	}
}

func TestRestoredFleetOperationActsOnNoInstanceTwice(t *testing.T) {
	const ended, nightly = opsv1alpha1.FleetFailed, "0 2 * * *"
	for name, c := range map[string]struct {
		kind        opsv1alpha1.OperationType
		schedule    string
		phase, want opsv1alpha1.FleetPhase
		owesTick    bool
	}{
		"a roll-out":             {kind: opsv1alpha1.TypeUpgrade, phase: opsv1alpha1.FleetRunning, want: ended},
		"one that had not begun": {kind: opsv1alpha1.TypeUpgrade, phase: opsv1alpha1.FleetPending, want: ended},
		"one that had ended":     {kind: opsv1alpha1.TypeUpgrade, phase: opsv1alpha1.FleetSucceeded, want: opsv1alpha1.FleetSucceeded},
		"halted updates":         {kind: opsv1alpha1.TypeUpgrade, schedule: nightly, phase: opsv1alpha1.FleetHalted, want: ended},
		"backups under way": {
			kind: opsv1alpha1.TypeBackup, schedule: nightly, phase: opsv1alpha1.FleetRunning, want: ended, owesTick: true,
		},
		"backups that never were": {
			kind: opsv1alpha1.TypeBackup, schedule: nightly, phase: opsv1alpha1.FleetPending,
			want: opsv1alpha1.FleetPending, owesTick: true,
		},
	} {
		fleet := &opsv1alpha1.FleetOperation{}
		fleet.Spec.Operation.Type, fleet.Spec.Schedule = c.kind, c.schedule
		status := &fleet.Status
		status.Phase, status.NextScheduleTime = c.phase, &metav1.Time{Time: time.Unix(60, 0)}
		if !outdate(fleet) || status.Phase != c.want || (status.NextScheduleTime != nil) != c.owesTick {
			t.Errorf("%s: got the status %+v", name, status)
		}
	}
}

// Releases record this digest. If a new field or default changed it, an upgrade of our programs would block every instance.
func TestDigestOfAStoredSpecNeverChanges(t *testing.T) {
	instance := &appsv1alpha1.ApplicationInstance{Spec: appsv1alpha1.ApplicationInstanceSpec{
		AppRef: appsv1alpha1.AppReference{CatalogID: "blog"},
		Chart: &appsv1alpha1.ChartSpec{
			SourceType: appsv1alpha1.ChartSourceOCI, URL: "oci://registry.example", Name: "blog", Version: "1.0.0",
		},
		Release:      &appsv1alpha1.ReleaseSpec{Name: "blog", Namespace: "team"},
		Values:       &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: &runtime.RawExtension{Raw: []byte(`{"a":1}`)}},
		Integrations: &appsv1alpha1.Integrations{CertManager: &appsv1alpha1.Integration{}},
	}}
	serverScheme().Default(instance)
	if got := policy.OriginOf(instance).Spec; got != "b4ab175273871bea" {
		t.Errorf("the digest is now %s; leave the new default out of it", got)
	}
}
