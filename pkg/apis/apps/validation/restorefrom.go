package validation

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const maxMappedClasses = 64

var restoreFromPath = specPath.Child("restoreFrom")

func validateRestoreFrom(from *appsv1alpha1.RestoreFrom) field.ErrorList {
	if from == nil {
		return nil
	}
	errs := fieldcheck.Name(from.Name, restoreFromPath.Child("name"), utilvalidation.IsDNS1123Subdomain,
		"a RestorePoint's name; kubectl get restorepoints lists them")
	if from.Namespace != "" {
		errs = append(errs, fieldcheck.Name(from.Namespace, restoreFromPath.Child("namespace"), utilvalidation.IsDNS1123Label, "")...)
	}
	path, mapping := restoreFromPath.Child("storageClassMapping"), from.StorageClassMapping
	if len(mapping) > maxMappedClasses {
		return append(errs, field.TooMany(path, len(mapping), maxMappedClasses))
	}
	for _, class := range slices.Sorted(maps.Keys(mapping)) {
		wrong := fieldcheck.Name(class, path, utilvalidation.IsDNS1123Subdomain, "each key is the name of a StorageClass of the backup")
		if len(wrong) == 0 {
			wrong = fieldcheck.Name(mapping[class], path.Key(class), utilvalidation.IsDNS1123Subdomain, "a StorageClass of this cluster")
		}
		errs = append(errs, wrong...)
	}
	return errs
}

// validateRestoreFromUpdate keeps what was checked against the RestorePoint as it is, until the restore is over.
func validateRestoreFromUpdate(instance, old *appsv1alpha1.ApplicationInstance) field.ErrorList {
	spec, was := &instance.Spec, &old.Spec
	var errs field.ErrorList
	if spec.RestoreFrom != nil && !equality.Semantic.DeepEqual(spec.RestoreFrom, was.RestoreFrom) {
		errs = append(errs, field.Forbidden(restoreFromPath, "is set when the instance is created, and can then only be removed; "+
			"to bring a backup's data into this instance, create a Restore with inPlace, or "+recreate))
	}
	// Removing the field in the same write is no way around this: the data may be in place before the Restore is cancelled.
	isPending := old.Status.Restore != nil && old.Status.Restore.Phase == appsv1alpha1.RestorePending
	if isPending && spec.Chart != nil && was.Chart != nil {
		errs = append(errs, fieldcheck.Immutable(spec.Chart.Version, was.Chart.Version, specPath.Child("chart", "version"),
			"it must be the RestorePoint's while status.restore.phase is Pending; upgrade afterwards")...)
	}
	return errs
}

func validateRestoreStatus(restore *appsv1alpha1.RestoreStatus, path *field.Path) field.ErrorList {
	if restore == nil {
		return nil
	}
	errs := fieldcheck.Enum(restore.Phase, path.Child("phase"),
		appsv1alpha1.RestorePending, appsv1alpha1.RestoreDone, appsv1alpha1.RestoreSkipped)
	if restore.Operation != "" {
		errs = append(errs, fieldcheck.Name(restore.Operation, path.Child("operation"), utilvalidation.IsDNS1123Subdomain, "")...)
	}
	return errs
}
