package claims

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// PointKey is the parameter of a Restore, and the output of a Backup, that names a RestorePoint.
const PointKey = "restorePoint"

// PointOutputMeaning describes that output.
const PointOutputMeaning = "The RestorePoint that stands for the backup."

// PointSchema continues the properties of a restore's schema.
const PointSchema = `
  restorePoint:
    type: string
    description: The RestorePoint of this namespace to restore. It must be of the target, and of this engine.
    ` + NameSchema

// The facts that admission pins of a RestorePoint, beside the engine's own.
const (
	factPointNamespace = "restorePointNamespace"
	factPointName      = "restorePoint"
	factPointUID       = "restorePointUID"
	factPointInstance  = "restorePointInstance"
	factPointOperation = "restorePointOperationUID"
)

// Point is the RestorePoint that a Restore was admitted for.
type Point struct {
	client.ObjectKey
	UID types.UID
	// Instance is the one that was backed up, and Operation the UID of its Backup.
	Instance  string
	Operation types.UID
}

// PointOf returns nil for a Restore that names its backup in another way.
func PointOf(run engines.Run) *Point {
	facts := run.Operation.Status.Admitted.Facts
	if facts[factPointName] == "" {
		return nil
	}
	return &Point{
		ObjectKey: client.ObjectKey{Namespace: facts[factPointNamespace], Name: facts[factPointName]},
		UID:       types.UID(facts[factPointUID]), Instance: facts[factPointInstance], Operation: types.UID(facts[factPointOperation]),
	}
}

// SourceInstance returns the name that a Restore's target has in the backup.
func SourceInstance(run engines.Run) string {
	if point := PointOf(run); point != nil {
		return point.Instance
	}
	return run.Operation.Spec.TargetRef.Name
}

// AdmitPoint resolves a restore's restorePoint. It returns no point if the Admission refuses the request.
// The rights follow from the point's namespace alone, so whoever lacks them can't tell whether the point exists.
func AdmitPoint(ctx context.Context, request engines.Request, name string) (*opsv1alpha1.RestorePoint, engines.Admission, error) {
	var admission engines.Admission
	key := client.ObjectKey{Namespace: request.Operation.Namespace, Name: name}
	if from := RestoreFrom(request.Operation, request.Target); from != nil {
		key.Namespace = cmp.Or(from.Namespace, key.Namespace)
	}
	// The points in the controller's namespace are those of tenants that are gone.
	if key.Namespace != request.Operation.Namespace || key.Namespace == request.ControllerNamespace {
		admission.Rights = RightsIn(key.Namespace, engines.ParametersPath(PointKey))
	}
	point := &opsv1alpha1.RestorePoint{}
	switch err := request.Reader.Get(ctx, key, point); {
	case apierrors.IsNotFound(err):
		return nil, RefusePoint(admission, name,
			"no such RestorePoint in namespace %s; kubectl get restorepoints lists them", key.Namespace), nil
	case err != nil:
		return nil, admission, fmt.Errorf("reading RestorePoint %s: %w", key, err)
	}
	if problem := cmp.Or(mismatch(request, point), whyUnrestorable(point)); problem != "" {
		return nil, RefusePoint(admission, name, "%s", problem), nil
	}
	admission.Facts = map[string]string{
		factPointNamespace: key.Namespace, factPointName: name, factPointUID: string(point.UID),
		factPointInstance: point.Status.Source.Instance, factPointOperation: string(point.Status.Source.OperationUID),
	}
	return point, admission, nil
}

// RefusePoint adds an error about restorePoint to an Admission, whose rights still come first.
func RefusePoint(admission engines.Admission, name, format string, args ...any) engines.Admission {
	admission.Errors = append(admission.Errors, field.Invalid(engines.ParametersPath(PointKey), name, fmt.Sprintf(format, args...)))
	return admission
}

// mismatch says why a point is not one for this request, or nothing.
func mismatch(request engines.Request, point *opsv1alpha1.RestorePoint) string {
	target, status := request.Target, point.Status
	startsInstance := RestoreFrom(request.Operation, target) != nil
	// An instance that was started from a point may have another name than its original, but it has the same release.
	release := ptr.Deref(status.Chart, opsv1alpha1.RestorePointChart{}).Release
	isOfTarget := status.Source.Instance == target.Name || release != "" && release == releaseName(target)
	switch {
	case status.Engine != request.Operation.Spec.Engine:
		return fmt.Sprintf("is held by engine %s, not %s; set spec.engine to %[1]s", status.Engine, request.Operation.Spec.Engine)
	case startsInstance && point.UID != ptr.Deref(target.Status.Restore, appsv1alpha1.RestoreStatus{}).RestorePointUID:
		return fmt.Sprintf("is not the RestorePoint that instance %s was created from; delete the instance, and create it again",
			target.Name)
	case !startsInstance && !isOfTarget:
		return fmt.Sprintf("is of instance %s; make that the target, or start a new instance from it with spec.restoreFrom",
			status.Source.Instance)
	}
	return ""
}

// whyUnrestorable says, in words that follow a point's name, why it can't be restored now, or nothing.
// Where the condition is Unknown only a restore can tell, and that checks each volume.
func whyUnrestorable(point *opsv1alpha1.RestorePoint) string {
	switch restorable := meta.FindStatusCondition(point.Status.Conditions, opsv1alpha1.ConditionRestorable); {
	case point.DeletionTimestamp != nil:
		return "is being deleted; choose another"
	case restorable == nil:
		return "is not known to be Restorable yet; try again"
	case restorable.Status == metav1.ConditionFalse:
		return fmt.Sprintf("is not Restorable (%s): %s", restorable.Reason, restorable.Message)
	}
	return ""
}

// CheckPoint fails a Restore whose point has gone, been replaced or become unusable since admission. One without a point passes.
func CheckPoint(ctx context.Context, run engines.Run) (*engines.Result, error) {
	admitted := PointOf(run)
	if admitted == nil {
		return nil, nil
	}
	point := &opsv1alpha1.RestorePoint{}
	switch err := run.Client.Get(ctx, admitted.ObjectKey, point); {
	case apierrors.IsNotFound(err):
		return new(engines.Report(engines.Failed, ReasonBackupNotFound,
			"RestorePoint %s is gone; its backup has expired or been deleted", admitted.Name)), nil
	case err != nil:
		return nil, fmt.Errorf("reading RestorePoint %s: %w", admitted.ObjectKey, err)
	case point.UID != admitted.UID:
		return new(Replaced("RestorePoint", admitted.Name)), nil
	}
	if problem := whyUnrestorable(point); problem != "" {
		return new(engines.Report(engines.Failed, ReasonBackupNotUsable, "RestorePoint %s %s", admitted.Name, problem)), nil
	}
	return nil, nil
}
