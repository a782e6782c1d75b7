// Package cluster stores the Cluster.
package cluster

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

type object = *opsv1alpha1.Cluster

// NewREST returns the storage of the Cluster and its status.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[object]{
		Resource: opsv1alpha1.Resource("clusters"),
		Singular: "cluster",
		New:      func() object { return &opsv1alpha1.Cluster{} },
		NewList:  func() runtime.Object { return &opsv1alpha1.ClusterList{} },
		Rules: store.Rules[object]{
			Spec:           func(c object) any { return &c.Spec },
			PrepareCreate:  func(c object) { c.Status = opsv1alpha1.ClusterStatus{} },
			ValidateCreate: func(_ context.Context, c object) field.ErrorList { return opsvalidation.ValidateCluster(c) },
			ValidateUpdate: func(_ context.Context, c, _ object) field.ErrorList { return opsvalidation.ValidateCluster(c) },
		},
		Status: &store.StatusRules[object]{
			CopySpec:   func(to, from object) { to.Spec = from.Spec },
			CopyStatus: func(to, from object) { to.Status = from.Status },
			Validate:   func(c, _ object) field.ErrorList { return opsvalidation.ValidateClusterStatus(c) },
		},
		Columns: []store.Column[object]{
			{Name: "ID", Description: "The cluster's name in the fleet.", Value: func(c object) string { return c.Spec.ClusterID }},
			{Name: "Healthy", Description: "The status of the ControllersHealthy condition.", Value: healthy},
			{Name: "Engines", Description: "The engines that are available.", Value: availableEngines},
		},
	})
}

func healthy(c object) string {
	if condition := meta.FindStatusCondition(c.Status.Conditions, opsv1alpha1.ConditionControllersHealthy); condition != nil {
		return string(condition.Status)
	}
	return string(metav1.ConditionUnknown)
}

func availableEngines(c object) string {
	var names []string
	for _, engine := range c.Status.Engines {
		if engine.Available {
			names = append(names, string(engine.Name))
		}
	}
	return strings.Join(names, ",")
}
