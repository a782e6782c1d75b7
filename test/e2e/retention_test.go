//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// backUpOnTick has a schedule find that it has missed a tick, and waits for that tick's Backup to succeed.
func (d dataTenant) backUpOnTick(schedule *opsv1alpha1.OperationSchedule, daysAgo int) *opsv1alpha1.Operation {
	d.t.Helper()
	tick := time.Now().UTC().AddDate(0, 0, -daysAgo).Truncate(time.Hour)
	d.kubectl("patch", "operationschedule", schedule.Name, "--type=merge",
		fmt.Sprintf(`--patch={"spec":{"schedule":%q}}`, tick.Format("0 15 2 1 *")))
	d.AwaitCondition(d.t, schedule, "Ready", metav1.ConditionTrue, "Scheduled")
	d.kubectl("patch", "operationschedule", schedule.Name, "--subresource=status", "--type=merge",
		fmt.Sprintf(`--patch={"status":{"nextScheduleTime":%q}}`, tick.Format(time.RFC3339)))
	var backup *opsv1alpha1.Operation
	d.Eventually(d.t, func() error {
		var list opsv1alpha1.OperationList
		err := d.Client.List(d.t.Context(), &list, client.InNamespace(d.namespace))
		for i, op := range list.Items {
			if op.Annotations[opsv1alpha1.ScheduledAtAnnotation] == tick.Format(time.RFC3339) {
				backup = &list.Items[i]
				return nil
			}
		}
		return errors.Join(err, errors.New("the tick has not run"))
	})
	return d.ends(backup, backupSucceeds[d.engine])
}

func TestRetentionDeletesTheDataOfItsOwnBackups(t *testing.T) {
	t.Parallel()
	for engine, parameters := range map[opsv1alpha1.OperationEngine]string{
		opsv1alpha1.EngineVelero: "scope: Application, defaultVolumesToFsBackup: true", opsv1alpha1.EngineSnapshot: "",
	} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			d := newDataTenant(t, engine)
			d.install("statefulSet: false", "blog")
			isStored := func(backup *opsv1alpha1.Operation) bool {
				if engine == opsv1alpha1.EngineVelero {
					return d.storedFiles(backup) > 0
				}
				return d.kubectl("get", "volumesnapshots", "-o=name", "-l", opsv1alpha1.OperationLabel+"="+string(backup.UID)) != ""
			}
			byHand := d.ends(d.backup("by-hand", parameters), backupSucceeds[engine])
			schedule := &opsv1alpha1.OperationSchedule{
				ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: "nightly"},
				Spec: opsv1alpha1.OperationScheduleSpec{
					Schedule: "0 0 29 2 *", SuccessfulHistoryLimit: new(int32(1)), Retention: &opsv1alpha1.Retention{Last: 2},
					Operation: d.named("", opsv1alpha1.TypeBackup, parameters).Spec,
				},
			}
			d.Create(t, schedule)

			var (
				backups []*opsv1alpha1.Operation
				points  []*opsv1alpha1.RestorePoint
			)
			for i, text := range []string{"A", "B", "C"} {
				d.write(text, blogWeb)
				backups = append(backups, d.backUpOnTick(schedule, 4-i))
				if points = append(points, d.pointOf(backups[i])); !isStored(backups[i]) {
					t.Fatalf("backup %s has stored nothing", text)
				}
			}
			d.AwaitGone(t, points[0])
			d.AwaitGone(t, backups[1])
			if isStored(backups[0]) || !isStored(backups[1]) || !isStored(backups[2]) || !isStored(byHand) {
				t.Fatal("the data of the schedule's first backup should be gone, and no other")
			}
			kept := d.pointOf(backups[1])
			if status := kept.Status; status.Source.ScheduleUID != schedule.UID || status.ExpiresAt != nil {
				t.Errorf("the status of a point that stays is %+v", status)
			}
			if engine == opsv1alpha1.EngineVelero {
				text := d.Kubectl(t, "get", "-n", "velero", "backups.velero.io", kept.Name, "-o=jsonpath={.status.expiration}")
				expiry, err := time.Parse(time.RFC3339, text)
				if harness.Must(t, err); expiry.Before(time.Now().AddDate(99, 0, 0)) {
					t.Errorf("Velero collects it at %s", text)
				}
			}
			d.ends(d.restore("inPlace: true, restorePoint: "+kept.Name), "Succeeded/RestoredInPlace")
			d.wantRead("B", blogWeb)
		})
	}
}
