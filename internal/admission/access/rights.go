package access

import (
	"fmt"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Right is one permission, as RBAC would grant it.
type Right = authorizationv1.ResourceAttributes

// Operations is a verb on operations itself.
func Operations(verb, namespace string) Right {
	return Right{Verb: verb, Namespace: namespace, Group: opsv1alpha1.GroupName, Resource: "operations"}
}

// Type is a verb on a type's subresource. The name is the template's, so that a role can grant one template alone.
func Type(verb, namespace string, operationType opsv1alpha1.OperationType, template string) Right {
	right := Operations(verb, namespace)
	right.Subresource, right.Name = operationType.Subresource(), template
	return right
}

// describe words a right as the rule that would grant it.
func describe(right Right) string {
	text := fmt.Sprintf("%s resource %q in API group %q", right.Verb, path.Join(right.Resource, right.Subresource), right.Group)
	if right.Name != "" {
		text += fmt.Sprintf(" with name %q", right.Name)
	}
	if right.Namespace == "" {
		return text + " at the cluster scope"
	}
	return text + fmt.Sprintf(" in the namespace %q", right.Namespace)
}
