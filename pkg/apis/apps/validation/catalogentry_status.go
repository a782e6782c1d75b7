package validation

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// ValidateCatalogEntryStatus checks a catalog entry's status.
func ValidateCatalogEntryStatus(entry *appsv1alpha1.CatalogEntry) field.ErrorList {
	status, path := &entry.Status, field.NewPath("status")
	errs := apivalidation.ValidateNonnegativeField(status.ObservedGeneration, path.Child("observedGeneration"))
	errs = append(errs, fieldcheck.Each(status.Versions, path.Child("versions"), chartref.MaxListedVersions, validateListedVersion)...)
	return append(errs, metavalidation.ValidateConditions(status.Conditions, path.Child("conditions"))...)
}

func validateListedVersion(listed appsv1alpha1.ChartVersion, path *field.Path) field.ErrorList {
	errs := validateVersion(listed.Version, path.Child("version"))
	return append(errs, fieldcheck.Text(listed.AppVersion, path.Child("appVersion"), chartref.MaxAppVersionLength)...)
}
