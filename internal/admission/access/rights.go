package access

import (
	"fmt"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/user"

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

// Record returns a user as an Operation's status keeps them.
func Record(info user.Info) *opsv1alpha1.Requester {
	requester := &opsv1alpha1.Requester{Username: info.GetName(), UID: info.GetUID(), Groups: info.GetGroups()}
	for key, values := range info.GetExtra() {
		if requester.Extra == nil {
			requester.Extra = map[string]opsv1alpha1.ExtraValue{}
		}
		requester.Extra[key] = values
	}
	return requester
}

// Recorded is the reverse of Record.
func Recorded(requester *opsv1alpha1.Requester) user.Info {
	info := &user.DefaultInfo{Name: requester.Username, UID: requester.UID, Groups: requester.Groups, Extra: map[string][]string{}}
	for key, values := range requester.Extra {
		info.Extra[key] = values
	}
	return info
}
