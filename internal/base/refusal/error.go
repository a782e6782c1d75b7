package refusal

import (
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Error is a refusal by one of our admission rules. It doesn't yet name the refused
// object, so one check can serve requests of several kinds; About adds that.
type Error struct {
	// Code is the HTTP status: 403, 409 or 422.
	Code int32
	// Cause is the reason of a 403 or 409.
	Cause metav1.StatusCause
	// Fields are the reasons of a 422.
	Fields field.ErrorList
}

// Forbidden refuses with 403.
func Forbidden(cause metav1.CauseType, format string, args ...any) *Error {
	return &Error{Code: http.StatusForbidden, Cause: metav1.StatusCause{Type: cause, Message: fmt.Sprintf(format, args...)}}
}

// Conflict refuses with 409: the caller acted on an outdated object.
func Conflict(cause metav1.CauseType, format string, args ...any) *Error {
	return &Error{Code: http.StatusConflict, Cause: metav1.StatusCause{Type: cause, Message: fmt.Sprintf(format, args...)}}
}

// Invalid refuses with 422. It returns nil if there are no errors.
func Invalid(errs ...*field.Error) error {
	if len(errs) == 0 {
		return nil
	}
	return &Error{Code: http.StatusUnprocessableEntity, Fields: errs}
}

// Unavailable turns away a request that couldn't be checked, and has the client try again.
func Unavailable(what string, cause error) error {
	err := apierrors.NewServiceUnavailable(fmt.Sprintf("%s right now, so the request is refused; try again: %v", what, cause))
	err.ErrStatus.Details = &metav1.StatusDetails{
		RetryAfterSeconds: 1, Causes: []metav1.StatusCause{{Type: opsv1alpha1.CauseCheckUnavailable, Message: what}},
	}
	return err
}

// Error returns the message.
func (e *Error) Error() string {
	if len(e.Fields) > 0 {
		return e.Fields.ToAggregate().Error()
	}
	return e.Cause.Message
}

// About returns the refusal as the API's answer to a request for an object.
func (e *Error) About(kind schema.GroupKind, resource schema.GroupResource, name string) *apierrors.StatusError {
	var status *apierrors.StatusError
	switch e.Code {
	case http.StatusUnprocessableEntity:
		return apierrors.NewInvalid(kind, name, e.Fields)
	case http.StatusConflict:
		status = apierrors.NewConflict(resource, name, e)
	default:
		status = apierrors.NewForbidden(resource, name, e)
	}
	status.ErrStatus.Details.Causes = []metav1.StatusCause{e.Cause}
	return status
}

// Own returns the Error in err's chain, or nil.
func Own(err error) *Error {
	own, _ := errors.AsType[*Error](err)
	return own
}

// Cause returns why our server answered 403, 409 or 503. Its Type is empty for any other
// error, such as a refusal by RBAC, a quota or a webhook. It works in the server and in clients.
func Cause(err error) metav1.StatusCause {
	if own := Own(err); own != nil {
		return own.Cause
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Details == nil {
		return metav1.StatusCause{}
	}
	for _, cause := range status.Status().Details.Causes {
		if ownCauses.Has(cause.Type) {
			return cause
		}
	}
	return metav1.StatusCause{}
}

// ownCauses tells our causes from those that Kubernetes and webhooks give.
var ownCauses = sets.New(
	opsv1alpha1.CauseNamespaceNotGated, opsv1alpha1.CauseRightMissing, opsv1alpha1.CauseRequesterRightMissing,
	opsv1alpha1.CauseRequesterLapsed, opsv1alpha1.CauseTemplateNotAllowed, opsv1alpha1.CauseTypeNotAllowed,
	opsv1alpha1.CauseCapabilityMissing, opsv1alpha1.CauseChildrenNotAllowed, opsv1alpha1.CausePolicyViolation,
	opsv1alpha1.CauseNotDelegate, opsv1alpha1.CauseParentNotRunning, opsv1alpha1.CauseParentTargetDiffers,
	opsv1alpha1.CauseScheduleNotFound, opsv1alpha1.CauseSelfApproval, opsv1alpha1.CauseApprovalClaimRefused,
	opsv1alpha1.CauseBuiltInTemplate, opsv1alpha1.CauseOrphanNotSupported, opsv1alpha1.CauseClusterExists,
	opsv1alpha1.CauseWrongCluster, opsv1alpha1.CauseTickOutdated, opsv1alpha1.CauseCheckUnavailable,
	opsv1alpha1.CauseFleetOutdated, opsv1alpha1.CauseNeededByRun,
	opsv1alpha1.CausePlanNotReady, opsv1alpha1.CauseNoPlan, opsv1alpha1.CauseLimitExceeded, opsv1alpha1.CauseHistoryKept,
	opsv1alpha1.CauseNoNewerVersion, opsv1alpha1.CauseVersionHasFailed, opsv1alpha1.CauseEditHeld,
	opsv1alpha1.CauseDeletionProtected, opsv1alpha1.CauseRestoreNotDue, opsv1alpha1.CauseEditNotDue,
)
