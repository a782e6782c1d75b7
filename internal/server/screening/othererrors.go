package screening

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	appsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/validation"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

// otherErrors returns what else is wrong in the spec of a new object that screening refuses,
// so that its writer hears of every field at once.
func otherErrors(scheme *runtime.Scheme, object runtime.Object, namespace string, known field.ErrorList) field.ErrorList {
	scheme.Default(object)
	object.(metav1.Object).SetNamespace(namespace)
	var errs field.ErrorList
	switch object := object.(type) {
	case *appsv1alpha1.ApplicationInstance:
		errs = appsvalidation.ValidateApplicationInstance(object)
	case *appsv1alpha1.CatalogEntry:
		errs = appsvalidation.ValidateCatalogEntry(object)
	case *opsv1alpha1.Cluster:
		errs = opsvalidation.ValidateCluster(object)
	case *opsv1alpha1.Operation:
		errs = opsvalidation.ValidateOperation(object)
	case *opsv1alpha1.OperationSchedule:
		errs = opsvalidation.ValidateOperationSchedule(object)
	case *opsv1alpha1.FleetOperation:
		errs = opsvalidation.ValidateFleetOperation(object)
	case *opsv1alpha1.OperationTemplate:
		errs = opsvalidation.ValidateOperationTemplate(object)
	}
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		// The store has yet to complete the metadata, and a field that didn't decode looks unset.
		return !strings.HasPrefix(err.Field, "spec") ||
			slices.ContainsFunc(known, func(k *field.Error) bool { return strings.HasPrefix(err.Field, k.Field) })
	})
}
