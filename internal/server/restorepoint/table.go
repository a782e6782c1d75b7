package restorepoint

import (
	"cmp"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var columns = []store.Column[point]{
	{Name: "Instance", Description: "The instance that was backed up.", Value: instance},
	{Name: "Engine", Description: "What holds the backup.", Value: func(p point) string { return string(p.Status.Engine) }},
	{Name: "Version", Description: "The chart version that wrote the data.", Value: version},
	{Name: "Size", Description: "The size of the volumes.", Value: func(p point) string { return size(p.Status.SizeBytes) }},
	{Name: "Age", Description: "The time since the backup was begun.", Value: func(p point) string {
		return metatable.ConvertToHumanReadableDateType(ptr.Deref(p.Status.TakenAt, metav1.Time{}))
	}},
	{Name: "Expires", Description: "The time until the engine deletes the backup.", Value: expiry},
	{Name: "Offsite", Description: "Whether the backup survives the loss of the storage system.", Value: func(p point) string {
		return strconv.FormatBool(p.Status.Offsite)
	}},
	{Name: "Restorable", Description: "True, or why the backup can't be restored now.", Value: func(p point) string {
		if condition := restorable(p); condition.Status != metav1.ConditionTrue {
			return cmp.Or(condition.Reason, string(metav1.ConditionUnknown))
		}
		return string(metav1.ConditionTrue)
	}},
	{Name: "Contents", Description: "The application, or only volumes.", Wide: true, Value: func(p point) string {
		return string(p.Status.Contents)
	}},
	{Name: "Consistency", Description: "How the application was paused.", Wide: true, Value: func(p point) string {
		return string(p.Status.Consistency)
	}},
	{Name: "Source", Description: "The namespace that the backup was taken in.", Wide: true, Value: func(p point) string {
		return p.Status.Source.Namespace
	}},
	{Name: "Message", Description: "The message of the Restorable condition.", Wide: true, Value: func(p point) string {
		return restorable(p).Message
	}},
}

func instance(p point) string { return p.Status.Source.Instance }

func version(p point) string {
	return cmp.Or(ptr.Deref(p.Status.Chart, opsv1alpha1.RestorePointChart{}).Version, "<none>")
}

func restorable(p point) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(p.Status.Conditions, opsv1alpha1.ConditionRestorable), metav1.Condition{})
}

func expiry(p point) string {
	switch {
	case p.Status.ExpiresAt != nil:
		return duration.HumanDuration(max(time.Until(p.Status.ExpiresAt.Time), 0))
	case p.Spec.Pinned:
		return "pinned"
	}
	return "<none>"
}

// size rounds bytes to a tenth of the largest binary unit that fits, as in 1.5Gi.
func size(bytes int64) string {
	amount, unit := float64(bytes), ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
		if amount >= 1024 {
			amount, unit = amount/1024, larger
		}
	}
	return strconv.FormatFloat(float64(int64(amount*10+0.5))/10, 'f', -1, 64) + unit
}
