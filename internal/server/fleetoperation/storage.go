// Package fleetoperation stores FleetOperations.
package fleetoperation

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

type object = *opsv1alpha1.FleetOperation

// NewREST returns the storage of FleetOperations and their status.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[object]{
		Resource:   opsv1alpha1.Resource("fleetoperations"),
		Singular:   "fleetoperation",
		ShortNames: []string{"fleetop"},
		New:        func() object { return &opsv1alpha1.FleetOperation{} },
		NewList:    func() runtime.Object { return &opsv1alpha1.FleetOperationList{} },
		Rules:      rules,
		Status:     &statusRules,
		Fields:     map[string]func(object) string{"spec.operation.type": operationType, "status.phase": phase},
		Conceal:    concealCredentials,
		Columns:    columns,
	})
}

// Admission has normalized the parameters, and stamped status.grants over whatever the client sent.
var rules = store.Rules[object]{
	Spec: func(f object) any { return &f.Spec },
	PrepareCreate: func(f object) {
		f.Status = opsv1alpha1.FleetOperationStatus{Phase: opsv1alpha1.FleetPending, Grants: f.Status.Grants}
	},
	TakeStamps:     func(to, from object) { to.Status.Grants = from.Status.Grants },
	Stamp:          recordRequester,
	ValidateCreate: func(_ context.Context, f object) field.ErrorList { return opsvalidation.ValidateFleetOperation(f) },
	ValidateUpdate: func(_ context.Context, f, old object) field.ErrorList {
		return opsvalidation.ValidateFleetOperationUpdate(f, old)
	},
}

var statusRules = store.StatusRules[object]{
	CopySpec:   func(to, from object) { to.Spec = from.Spec },
	CopyStatus: func(to, from object) { to.Status = from.Status },
	Prepare:    func(f, old object) { f.Status.RequestedBy, f.Status.Grants = old.Status.RequestedBy, old.Status.Grants },
	Validate:   opsvalidation.ValidateFleetOperationStatusUpdate,
}

// recordRequester makes the caller the requester of a new FleetOperation, or of one whose request they edit.
func recordRequester(caller user.Info, f, old object) {
	if old == nil || !fleet.SameRequest(f, old) {
		f.Status.RequestedBy = access.Record(caller)
	}
}

// concealCredentials hides the requester's credentials, which are stored only to ask about rights that the grants lack.
func concealCredentials(f object) object {
	if !access.HasCredentials(f.Status.RequestedBy) {
		return f
	}
	shown := *f
	shown.Status.RequestedBy = access.WithoutCredentials(f.Status.RequestedBy)
	return &shown
}
