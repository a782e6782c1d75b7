// Package points judges and orders RestorePoints. It does no I/O.
package points

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// TakenAt returns when a point's backup was begun, or zero if that isn't known.
func TakenAt(point *opsv1alpha1.RestorePoint) time.Time {
	if point.Status.TakenAt == nil {
		return time.Time{}
	}
	return point.Status.TakenAt.Time
}

// Sort puts the newest first.
func Sort(points []opsv1alpha1.RestorePoint) {
	slices.SortStableFunc(points, func(a, b opsv1alpha1.RestorePoint) int {
		return cmp.Or(TakenAt(&b).Compare(TakenAt(&a)), strings.Compare(b.Name, a.Name))
	})
}

// WhyNotRestorable says why a point can't be restored, or "" if it can.
// It looks at the expiry itself, since the controller may be down.
func WhyNotRestorable(point *opsv1alpha1.RestorePoint, now time.Time) string {
	restorable := meta.FindStatusCondition(point.Status.Conditions, opsv1alpha1.ConditionRestorable)
	switch expiry := point.Status.ExpiresAt; {
	case point.DeletionTimestamp != nil:
		return "it is being deleted"
	case expiry != nil && !point.Spec.Pinned && !now.Before(expiry.Time):
		return "it has expired"
	case restorable == nil:
		return "the controller has not checked it yet"
	case restorable.Status == metav1.ConditionFalse:
		return cmp.Or(restorable.Message, restorable.Reason, "it is not Restorable")
	}
	return ""
}

// WhyUnconfirmed says why only a restore can show that a point's data is there, or "" if the controller knows.
func WhyUnconfirmed(point *opsv1alpha1.RestorePoint) string {
	restorable := meta.FindStatusCondition(point.Status.Conditions, opsv1alpha1.ConditionRestorable)
	if restorable == nil || restorable.Status != metav1.ConditionUnknown {
		return ""
	}
	return cmp.Or(restorable.Message, restorable.Reason, "the controller can't tell")
}

// WhyNotWhole says why an instance can't be made from a point, or "" if one can.
func WhyNotWhole(point *opsv1alpha1.RestorePoint, now time.Time) string {
	why := WhyNotRestorable(point, now)
	if why == "" && point.Status.Contents != opsv1alpha1.ContentsApplication {
		return "it holds volumes without the instance's manifest"
	}
	return why
}

// Newest returns the first of some sorted points that can be restored, or nil.
func Newest(sorted []opsv1alpha1.RestorePoint, now time.Time) *opsv1alpha1.RestorePoint {
	for i := range sorted {
		if WhyNotRestorable(&sorted[i], now) == "" {
			return &sorted[i]
		}
	}
	return nil
}

// NewestWhole returns the first of some sorted points that an instance can be made from, or nil, and those before it.
func NewestWhole(sorted []opsv1alpha1.RestorePoint, now time.Time) (whole *opsv1alpha1.RestorePoint, newer []opsv1alpha1.RestorePoint) {
	for i := range sorted {
		if WhyNotWhole(&sorted[i], now) == "" {
			return &sorted[i], sorted[:i]
		}
	}
	return nil, sorted
}

// Filter returns the points that fit, in their order.
func Filter(points []opsv1alpha1.RestorePoint, fits func(*opsv1alpha1.RestorePoint) bool) []opsv1alpha1.RestorePoint {
	return slices.DeleteFunc(slices.Clone(points), func(point opsv1alpha1.RestorePoint) bool { return !fits(&point) })
}
