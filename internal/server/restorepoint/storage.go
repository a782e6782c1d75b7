// Package restorepoint stores RestorePoints.
package restorepoint

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

type point = *opsv1alpha1.RestorePoint

// NewREST returns the storage of RestorePoints and their status.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[point]{
		Resource:   opsv1alpha1.Resource("restorepoints"),
		Singular:   "restorepoint",
		ShortNames: []string{"rp"},
		Namespaced: true,
		New:        func() point { return &opsv1alpha1.RestorePoint{} },
		NewList:    func() runtime.Object { return &opsv1alpha1.RestorePointList{} },
		Rules:      rules,
		Status:     &statusRules,
		Fields:     map[string]func(point) string{"status.source.instance": instance},
		Columns:    columns,
	})
}

// Unlike other kinds, a point is created with its status, so that none is ever seen empty. Admission lets only the controller create one.
var rules = store.Rules[point]{
	Spec:           func(p point) any { return &p.Spec },
	PrepareCreate:  matchFinalizer,
	PrepareUpdate:  func(p, _ point) { matchFinalizer(p) },
	ValidateCreate: func(_ context.Context, p point) field.ErrorList { return opsvalidation.ValidateRestorePoint(p) },
	ValidateUpdate: func(_ context.Context, p, old point) field.ErrorList {
		return opsvalidation.ValidateRestorePointUpdate(p, old)
	},
}

var statusRules = store.StatusRules[point]{
	CopySpec:   func(to, from point) { to.Spec = from.Spec },
	CopyStatus: func(to, from point) { to.Status = from.Status },
	Prepare:    func(p, old point) { p.Status.NamespaceUID = old.Status.NamespaceUID },
	Validate:   opsvalidation.ValidateRestorePointStatusUpdate,
}

// matchFinalizer gives the finalizer only to a point whose deletion would delete data.
// So no other point holds up a namespace's deletion, and going back to Retain ends a deletion that is stuck.
func matchFinalizer(p point) {
	switch {
	case p.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete:
		controllerutil.RemoveFinalizer(p, opsv1alpha1.Finalizer)
	case p.DeletionTimestamp == nil:
		controllerutil.AddFinalizer(p, opsv1alpha1.Finalizer)
	}
}
