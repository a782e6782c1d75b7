package validation

import (
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ValidateRestorePoint checks a restore point, with its status.
func ValidateRestorePoint(point *opsv1alpha1.RestorePoint) field.ErrorList {
	metadata := field.NewPath("metadata")
	errs := slices.Concat(
		apivalidation.ValidateObjectMeta(&point.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, metadata),
		fieldcheck.Enum(point.Spec.DeletionPolicy, specPath.Child("deletionPolicy"),
			opsv1alpha1.DeletionPolicyRetain, opsv1alpha1.DeletionPolicyDelete),
		validateRestorePointStatus(&point.Status))
	if len(point.OwnerReferences) > 0 {
		errs = append(errs, field.Forbidden(metadata.Child("ownerReferences"), "a backup must not go with an owner; remove them"))
	}
	if point.Spec.Pinned && point.Status.Engine == opsv1alpha1.EngineVolSync {
		errs = append(errs, field.Forbidden(specPath.Child("pinned"), "restic forgets a snapshot when a later Backup's retain says so, "+
			"and VolSync can exempt none; raise retain, or take a Backup with engine velero or snapshot and pin that"))
	}
	if point.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete && point.Status.Engine == opsv1alpha1.EngineVolSync {
		errs = append(errs, field.Forbidden(specPath.Child("deletionPolicy"),
			"VolSync can't delete one snapshot from a repository; the point goes when a later Backup's retain forgets it"))
	}
	if whole := point.Status.EngineRef; whole != nil && strings.HasPrefix(point.Name, whole.Name+".") {
		shared := "this point is a part of the namespace's backup " + whole.Name + ", which is kept or deleted whole; set it on that point"
		if point.Spec.Pinned {
			errs = append(errs, field.Forbidden(specPath.Child("pinned"), shared))
		}
		if point.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete {
			errs = append(errs, field.Forbidden(specPath.Child("deletionPolicy"), shared))
		}
	}
	return errs
}

// ValidateRestorePointUpdate checks a change of a restore point's spec or metadata.
func ValidateRestorePointUpdate(point, old *opsv1alpha1.RestorePoint) field.ErrorList {
	errs := ValidateRestorePoint(point)
	if point.Spec.Pinned && !old.Spec.Pinned && old.DeletionTimestamp != nil {
		errs = append(errs, field.Forbidden(specPath.Child("pinned"), "the backup is being deleted, so it is too late to pin it"))
	}
	return errs
}

// ValidateRestorePointStatusUpdate checks a new status. A point stands for the same backup all its life, since restores are bound to its UID.
func ValidateRestorePointStatusUpdate(point, old *opsv1alpha1.RestorePoint) field.ErrorList {
	path, status, was := field.NewPath("status"), &point.Status, &old.Status
	source := path.Child("source")
	return slices.Concat(
		validateRestorePointStatus(status),
		apivalidation.ValidateImmutableField(status.Engine, was.Engine, path.Child("engine")),
		apivalidation.ValidateImmutableField(status.Source.Namespace, was.Source.Namespace, source.Child("namespace")),
		apivalidation.ValidateImmutableField(status.Source.NamespaceUID, was.Source.NamespaceUID, source.Child("namespaceUID")),
		apivalidation.ValidateImmutableField(status.Source.Instance, was.Source.Instance, source.Child("instance")),
		apivalidation.ValidateImmutableField(status.Source.OperationUID, was.Source.OperationUID, source.Child("operationUID")))
}

func validateRestorePointStatus(status *opsv1alpha1.RestorePointStatus) field.ErrorList {
	path := field.NewPath("status")
	errs := slices.Concat(
		metavalidation.ValidateConditions(status.Conditions, path.Child("conditions")),
		fieldcheck.Enum(status.Engine, path.Child("engine"), opsv1alpha1.EngineVelero, opsv1alpha1.EngineSnapshot, opsv1alpha1.EngineVolSync),
		apivalidation.ValidateNonnegativeField(status.SizeBytes, path.Child("sizeBytes")))
	if status.Source.Instance == "" {
		errs = append(errs, field.Required(path.Child("source", "instance"), "a restore point is of one instance"))
	}
	if status.Consistency != "" {
		errs = append(errs, fieldcheck.Enum(status.Consistency, path.Child("consistency"),
			opsv1alpha1.ConsistencyCrash, opsv1alpha1.ConsistencyHooks, opsv1alpha1.ConsistencyStopped)...)
	}
	if status.Contents != "" {
		errs = append(errs, fieldcheck.Enum(status.Contents, path.Child("contents"),
			opsv1alpha1.ContentsApplication, opsv1alpha1.ContentsVolumes)...)
	}
	return errs
}
