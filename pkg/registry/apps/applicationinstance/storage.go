// Package applicationinstance stores ApplicationInstances.
package applicationinstance

import (
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type instance = *appsv1alpha1.ApplicationInstance

// NewREST returns the storage of ApplicationInstances and their status.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[instance]{
		Resource:   appsv1alpha1.Resource("applicationinstances"),
		Singular:   "applicationinstance",
		ShortNames: []string{"appinst"},
		Namespaced: true,
		New:        func() instance { return &appsv1alpha1.ApplicationInstance{} },
		NewList:    func() runtime.Object { return &appsv1alpha1.ApplicationInstanceList{} },
		Rules:      rules,
		Status:     &statusRules,
		Fields: map[string]func(instance) string{
			"spec.appRef.catalogId": catalogID,
			"spec.chart.name":       chartName,
			"spec.chart.version":    chartVersion,
			"status.health":         health,
			policy.UnhealthyField:   asField(policy.IsUnhealthy),
			policy.UnprotectedField: asField(policy.IsUnprotected),
			policy.OutdatedField:    asField(policy.IsOutdated),
		},
		Indexes: map[string]func(instance) string{lookup.ReleaseIndex: lookup.ReleaseKey},
		Columns: columns,
		Conceal: func(i instance) instance { return concealEditorCredentials(concealCredentials(i)) },
	})
}

func asField(holds func(instance) bool) func(instance) string {
	return func(i instance) string { return strconv.FormatBool(holds(i)) }
}
