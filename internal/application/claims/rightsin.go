package claims

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// RightsIn returns what it takes to read everything that a backup of a namespace holds:
// its Secrets, and through a Pod its volumes. Path is the field that names the backup.
func RightsIn(namespace string, path *field.Path) []engines.Right {
	var rights []engines.Right
	for _, attributes := range []authorizationv1.ResourceAttributes{
		{Verb: "create", Group: opsv1alpha1.GroupName, Resource: "operations", Subresource: opsv1alpha1.TypeRestore.Subresource()},
		{Verb: "create", Resource: "pods"},
		{Verb: "list", Resource: "secrets"},
	} {
		attributes.Namespace = namespace
		rights = append(rights, engines.Right{ResourceAttributes: attributes, Field: path})
	}
	return rights
}
