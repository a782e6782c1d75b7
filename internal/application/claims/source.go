package claims

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// NameSchema is the part of a parameter's schema that makes it an object's name.
// It continues a property that is indented by four spaces.
const NameSchema = `maxLength: 253
    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'`

// OneSource checks that a restore names its backup in one way: by key, by fromOperation or by restorePoint.
func OneSource(key, value, fromOperation, restorePoint string) field.ErrorList {
	switch {
	case value == "" && fromOperation == "" && restorePoint == "":
		return field.ErrorList{field.Required(engines.ParametersPath(key), "set this or fromOperation, or restorePoint")}
	case restorePoint != "" && value != "":
		return field.ErrorList{field.Forbidden(engines.ParametersPath(PointKey), "may not be set together with "+key)}
	case restorePoint != "" && fromOperation != "":
		return field.ErrorList{field.Forbidden(engines.ParametersPath(PointKey), "may not be set together with fromOperation")}
	case value != "" && fromOperation != "":
		return field.ErrorList{field.Forbidden(engines.ParametersPath("fromOperation"), "may not be set together with "+key)}
	}
	return nil
}

// SourceOperation resolves a restore's fromOperation, or another key that stands for it: a Backup by the same engine in the
// same namespace. That one need not have finished, since a Restore waits for its target's Backups.
func SourceOperation(ctx context.Context, request engines.Request, key, name string) (*opsv1alpha1.Operation, field.ErrorList, error) {
	path := engines.ParametersPath(key)
	var source opsv1alpha1.Operation
	err := request.Reader.Get(ctx, client.ObjectKey{Namespace: request.Operation.Namespace, Name: name}, &source)
	switch {
	case apierrors.IsNotFound(err):
		return nil, field.ErrorList{field.Invalid(path, name,
			"no such Operation in this namespace; a backup whose Operation is gone can be restored by its restorePoint, or its own name")}, nil
	case err != nil:
		return nil, nil, fmt.Errorf("reading Operation %s: %w", name, err)
	case source.Spec.Type != opsv1alpha1.TypeBackup || source.Spec.Engine != request.Operation.Spec.Engine:
		return nil, field.ErrorList{field.Invalid(path, name, fmt.Sprintf("is a %s by engine %s; must be a Backup by engine %s",
			source.Spec.Type, source.Spec.Engine, request.Operation.Spec.Engine))}, nil
	case source.Status.Phase == opsv1alpha1.PhaseFailed || source.Status.Phase == opsv1alpha1.PhaseCancelled:
		return nil, field.ErrorList{field.Invalid(path, name, fmt.Sprintf("is %s; choose a Backup that succeeded", source.Status.Phase))}, nil
	}
	return &source, nil, nil
}
