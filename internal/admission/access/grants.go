package access

import (
	"slices"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Grants are rights that someone was found to hold, and that count as held from then on.
type Grants []opsv1alpha1.Grant

// Cover reports whether one of the grants gives a right. As in RBAC, one without a name or a namespace is for all.
func (g Grants) Cover(right Right) bool {
	return slices.ContainsFunc(g, func(grant opsv1alpha1.Grant) bool {
		return grant.Verb == right.Verb && grant.Group == right.Group &&
			grant.Resource == right.Resource && grant.Subresource == right.Subresource &&
			(grant.Name == "" || grant.Name == right.Name) && (grant.Namespace == "" || grant.Namespace == right.Namespace)
	})
}

// With returns grants that cover one more right. It leaves g as it is.
func (g Grants) With(right Right) Grants {
	if g.Cover(right) {
		return g
	}
	return append(slices.Clip(g), opsv1alpha1.Grant{
		Verb: right.Verb, Group: right.Group, Resource: right.Resource, Subresource: right.Subresource,
		Name: right.Name, Namespace: right.Namespace,
	})
}
