package recovery

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// No backup records that its instance was deleted afterwards. The sign of it is that its backups end before the others do.
const (
	// doubtfulGap is the gap that a plan points out, and longGap the one past which it leaves the instance out.
	doubtfulGap = 36 * time.Hour
	longGap     = 7 * 24 * time.Hour
)

// lastBackups returns, by clusterId, the time of the newest backup. Those of a namespace that
// has been recovered don't count, so that a recovery which is run again judges as it did before.
func lastBackups(sites []site, now time.Time) map[string]time.Time {
	last := map[string]time.Time{}
	for _, s := range sites {
		for i := range s.points {
			point := &s.points[i]
			id, takenAt := point.Status.Source.ClusterID, points.TakenAt(point)
			isSinceRecovery := s.took(point) && len(s.recovered()) > 0
			if !isSinceRecovery && takenAt.After(last[id]) && !takenAt.After(now) {
				last[id] = takenAt
			}
		}
	}
	return last
}

// gap returns how long before the cluster's last backup a point was taken.
func (p *planner) gap(point *opsv1alpha1.RestorePoint) time.Duration {
	return p.lastBackups[point.Status.Source.ClusterID].Sub(points.TakenAt(point))
}

func (p *planner) isLongBeforeLoss(point *opsv1alpha1.RestorePoint) bool {
	return p.gap(point) > longGap
}

// whyDeletedOnPurpose says why an instance that nobody has named should stay away, or "". The application is nil without a manifest.
func (p *planner) whyDeletedOnPurpose(s site, newest *opsv1alpha1.RestorePoint, application *Application) string {
	switch {
	case p.Instance != "" || p.IncludeDeleted:
		return ""
	case s.took(newest) && p.Namespace == "":
		return "its namespace was not lost, so someone has deleted it"
	case application != nil && p.isOnSchedule(application, newest):
		return ""
	case p.isLongBeforeLoss(newest):
		return p.doubt(s, newest)
	}
	return ""
}

// isOnSchedule reports whether a rare schedule explains the gap: at most one of its ticks was missed.
func (p *planner) isOnSchedule(application *Application, newest *opsv1alpha1.RestorePoint) bool {
	return slices.ContainsFunc(application.manifest.Schedules, func(schedule opsv1alpha1.OperationSchedule) bool {
		next := func(after time.Time) time.Time {
			return policy.NextTick(schedule.Spec.Schedule, schedule.Spec.TimeZone, after)
		}
		isRunning := schedule.Spec.Operation.Type == opsv1alpha1.TypeBackup && !schedule.Spec.Suspend
		return isRunning && next(next(points.TakenAt(newest))).After(p.lastBackups[newest.Status.Source.ClusterID])
	})
}

// doubt says what suggests that an instance was deleted on purpose, or "".
func (p *planner) doubt(s site, point *opsv1alpha1.RestorePoint) string {
	switch gap := p.gap(point); {
	case gap > doubtfulGap:
		return fmt.Sprintf("it was last backed up %s before the others, so it may have been deleted on purpose",
			duration.HumanDuration(gap))
	case s.took(point):
		return "its namespace was not lost, so someone has deleted it"
	}
	return ""
}
