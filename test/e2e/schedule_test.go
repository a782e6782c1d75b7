//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestScheduleKeepsTheLastBackups(t *testing.T) {
	t.Parallel()
	d := newDataTenant(t, opsv1alpha1.EngineSnapshot)
	d.install("statefulSet: false", "blog")
	schedule := &opsv1alpha1.OperationSchedule{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: "nightly"},
		Spec:       opsv1alpha1.OperationScheduleSpec{SuccessfulHistoryLimit: new(int32(2)), Operation: d.named("", opsv1alpha1.TypeBackup, "").Spec},
	}
	schedule.Spec.Operation.DeletionPolicy = opsv1alpha1.DeletionPolicyDelete

	// Each tick is one that the controller finds it has missed, so the test waits for no clock.
	var ticks []string
	for daysAgo := 4; daysAgo > 1; daysAgo-- {
		tick := time.Now().UTC().AddDate(0, 0, -daysAgo).Truncate(time.Hour)
		ticks = append(ticks, tick.Format("20060102-1504"))
		schedule.Spec.Schedule = tick.Format("0 15 2 1 *")
		if schedule.UID == "" {
			d.Create(t, schedule)
		} else {
			d.kubectl("patch", "operationschedule/nightly", "--type=merge", fmt.Sprintf(`--patch={"spec":{"schedule":%q}}`, schedule.Spec.Schedule))
		}
		d.AwaitCondition(t, schedule, "Ready", metav1.ConditionTrue, "Scheduled")
		d.kubectl("patch", "operationschedule/nightly", "--subresource=status", "--type=merge",
			fmt.Sprintf(`--patch={"status":{"nextScheduleTime":%q}}`, tick.Format(time.RFC3339)))
		d.Await(t, schedule, func() error {
			if last := schedule.Status.LastScheduleTime; last == nil || !last.Time.Equal(tick) {
				return errors.New("the tick has not run")
			}
			return nil
		})
	}

	lastTwo := regexp.MustCompile(fmt.Sprintf(`^nightly-%s\S* true\nnightly-%s\S* true\n$`, ticks[1], ticks[2]))
	wantLastTwo := func() error {
		if got := d.kubectl("get", "volumesnapshots", "-o", `jsonpath={range .items[*]}{.metadata.name} {.status.readyToUse}{"\n"}{end}`); !lastTwo.MatchString(got) {
			return fmt.Errorf("the snapshots are:\n%s", got)
		}
		return nil
	}
	d.Eventually(t, wantLastTwo)
	d.remove(schedule)
	d.Consistently(t, 3*time.Second, wantLastTwo)
}
