package applicationinstance

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var columns = []store.Column[instance]{
	{Name: "Chart", Description: "The chart's name.", Value: chartName},
	{Name: "Version", Description: "The chart version that is asked for.", Value: chartVersion},
	{Name: "Ready", Description: "Whether this generation is deployed.", Value: func(i instance) string { return string(ready(i).Status) }},
	{Name: "Status", Description: "The reason of the Ready condition.", Value: status},
	{Name: "Health", Description: "How the application is now.", Value: health},
	{Name: "Deployed", Description: "The chart version that is running.", Wide: true, Value: func(i instance) string { return i.Status.DeployedVersion }},
	{Name: "Available", Description: "A newer chart version that the catalog allows.", Wide: true, Value: availableVersion},
	{Name: "Protected", Description: "Whether the recovery point objective is met, if there is one.", Wide: true, Value: protected},
	{Name: "Last Backup", Description: "The age of the newest restorable point.", Wide: true, Value: lastBackup},
	{Name: "Catalog", Description: "The application's name in the catalog.", Wide: true, Value: catalogID},
	{Name: "Message", Description: "The message of the Ready condition.", Wide: true, Value: func(i instance) string { return ready(i).Message }},
}

func catalogID(i instance) string {
	return i.Spec.AppRef.CatalogID
}

func chartName(i instance) string {
	return ptr.Deref(i.Spec.Chart, appsv1alpha1.ChartSpec{}).Name
}

func chartVersion(i instance) string {
	return ptr.Deref(i.Spec.Chart, appsv1alpha1.ChartSpec{}).Version
}

func availableVersion(i instance) string {
	return i.Status.AvailableVersion
}

func protected(i instance) string {
	if condition := meta.FindStatusCondition(i.Status.Conditions, appsv1alpha1.ConditionProtected); condition != nil {
		return string(condition.Status)
	}
	return ""
}

func lastBackup(i instance) string {
	if i.Status.LastRestorePoint == nil {
		return ""
	}
	return metatable.ConvertToHumanReadableDateType(i.Status.LastRestorePoint.TakenAt)
}

// health is Unknown for an instance whose status was written before the field existed.
func health(i instance) string {
	return string(cmp.Or(i.Status.Health, appsv1alpha1.HealthUnknown))
}

// ready never shows an earlier generation's verdict beside this generation's version.
func ready(i instance) metav1.Condition {
	condition := meta.FindStatusCondition(i.Status.Conditions, appsv1alpha1.ConditionReady)
	if condition == nil || condition.ObservedGeneration != i.Generation {
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: appsv1alpha1.ReasonReconciling}
	}
	return *condition
}

func status(i instance) string {
	switch {
	case i.DeletionTimestamp != nil:
		return appsv1alpha1.ConditionDeleting
	case meta.IsStatusConditionTrue(i.Status.Conditions, appsv1alpha1.ConditionSuspended):
		return appsv1alpha1.ConditionSuspended
	}
	return ready(i).Reason
}
