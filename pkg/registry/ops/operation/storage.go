// Package operation stores Operations, and streams their logs.
package operation

import (
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type object = *opsv1alpha1.Operation

// NewREST returns the storage of Operations and their status.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[object]{
		Resource:   opsv1alpha1.Resource("operations"),
		Singular:   "operation",
		ShortNames: []string{"op"},
		Namespaced: true,
		New:        func() object { return &opsv1alpha1.Operation{} },
		NewList:    func() runtime.Object { return &opsv1alpha1.OperationList{} },
		Rules:      rules,
		Status:     &statusRules,
		Fields: map[string]func(object) string{
			"spec.type":           operationType,
			"spec.engine":         engine,
			"spec.targetRef.name": target,
			"status.phase":        phase,
			"status.admitted.exclusive": func(op object) string {
				return strconv.FormatBool(op.Status.Admitted != nil && op.Status.Admitted.Exclusive)
			},
		},
		// The controller lists by phase before each start, which must not cost more as history grows.
		Indexes: map[string]func(object) string{lookup.UnfinishedIndex: lookup.UnfinishedKey, "status.phase": phase},
		Columns: columns,
		Conceal: concealCredentials,
	})
}
