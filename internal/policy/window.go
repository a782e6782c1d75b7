package policy

import (
	"slices"
	"time"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// windowsOpen reports whether a type may start now and, if not, when it next may.
// That time is zero if no window ever opens.
func windowsOpen(windows []opsv1alpha1.MaintenanceWindow, operationType opsv1alpha1.OperationType, now time.Time) (open bool, next time.Time) {
	open = true
	for _, window := range windows {
		if !binds(window, operationType) {
			continue
		}
		open = false
		opens := NextTick(window.Schedule, window.TimeZone, now.Add(-window.Duration.Value()))
		switch {
		case opens.IsZero():
		case !opens.After(now):
			return true, time.Time{}
		case next.IsZero() || opens.Before(next):
			next = opens
		}
	}
	return open, next
}

func binds(window opsv1alpha1.MaintenanceWindow, operationType opsv1alpha1.OperationType) bool {
	return len(window.Types) == 0 || slices.Contains(window.Types, operationType)
}
