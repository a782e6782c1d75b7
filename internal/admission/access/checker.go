// Package access asks the cluster's authorizer the questions that a request's URL doesn't.
package access

import (
	"context"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// AuditPrefix begins the key of each audit annotation that the server adds.
const AuditPrefix = "authorization.vworkspace.io/"

// Checker checks rights.
type Checker struct {
	// Authorizer must neither cache nor generalize: these checks are all that guards them.
	Authorizer authorizer.UnconditionalAuthorizer
}

// Check returns a refusal that names the right, unless the user holds it. An error means that nobody knows.
func (c *Checker) Check(ctx context.Context, who user.Info, right Right) (*policy.Refusal, error) {
	decision, _, err := c.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: who, ResourceRequest: true, Verb: right.Verb, Namespace: right.Namespace,
		APIGroup: right.Group, APIVersion: "*", Resource: right.Resource, Subresource: right.Subresource, Name: right.Name,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil, nil
	case err != nil:
		return nil, refusal.Unavailable("the authorizer can't be reached", err)
	}
	return &policy.Refusal{Reason: policy.ReasonForbidden, Message: fmt.Sprintf("User %q cannot %s", who.GetName(), describe(right))}, nil
}

// Require refuses a request, and says why the right is needed, unless each user holds it.
// Every decision goes into the audit log.
func (c *Checker) Require(ctx context.Context, a admission.Attributes, users []user.Info, right Right, why string) error {
	for _, who := range users {
		refusal, err := c.Check(ctx, who, right)
		if err != nil {
			return err
		}
		record(ctx, who, right, refusal == nil)
		if refusal != nil {
			return admission.NewForbidden(a, fmt.Errorf("%w, which %s", refusal, why))
		}
	}
	return nil
}

// IsDelegate reports whether a user is the controller, which acts for others.
func (c *Checker) IsDelegate(ctx context.Context, who user.Info, namespace string) (bool, error) {
	refusal, err := c.Check(ctx, who, Operations("delegate", namespace))
	return err == nil && refusal == nil, err
}

// Answerable returns who must hold the rights that a new Operation needs: its
// requester, and a caller who acts for the requester without being the controller.
func (c *Checker) Answerable(ctx context.Context, caller user.Info, op *opsv1alpha1.Operation) ([]user.Info, error) {
	requester := Recorded(op.Status.RequestedBy)
	if equality.Semantic.DeepEqual(Record(caller), op.Status.RequestedBy) {
		return []user.Info{requester}, nil
	}
	if delegate, err := c.IsDelegate(ctx, caller, op.Namespace); delegate || err != nil {
		return []user.Info{requester}, err
	}
	return []user.Info{caller, requester}, nil
}

// record numbers its annotations, since a key can be set only once in a request.
func record(ctx context.Context, who user.Info, right Right, allowed bool) {
	log := audit.AuditContextFrom(ctx)
	if !log.Enabled() {
		return
	}
	decision := "forbid"
	if allowed {
		decision = "allow"
	}
	value := fmt.Sprintf("%s: User %q, %s", decision, who.GetName(), describe(right))
	for n := 1; ; n++ {
		key := AuditPrefix + "check-" + strconv.Itoa(n)
		if earlier, taken := log.GetEventAnnotation(key); !taken || earlier == value {
			audit.AddAuditAnnotation(ctx, key, value)
			return
		}
	}
}
