// Package access asks the cluster's authorizer the questions that a request's URL doesn't,
// and records users so that it can ask about them later.
package access

import (
	"context"
	"fmt"
	"strconv"

	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// AuditPrefix begins the key of each audit annotation that the server adds.
const AuditPrefix = "authorization.vworkspace.io/"

// Checker checks rights.
type Checker struct {
	// Authorizer must neither cache nor generalize: these checks are all that guards them.
	Authorizer authorizer.UnconditionalAuthorizer
}

// Session checks the rights of one request. It asks the authorizer each question once.
type Session struct {
	authorizer authorizer.UnconditionalAuthorizer
	answers    map[question]bool
}

// question tells users apart by pointer, since two with one name can differ in their groups.
type question struct {
	who   user.Info
	right Right
}

// Need is a right, and what in a request needs it.
type Need struct {
	Right Right
	// By is the subject of "… needs" in the refusal, such as "setting spec.cancel".
	By string
	// Field is the path of the field that needs the right, if one does.
	Field string
}

// NewSession returns a Session, which is not for concurrent use.
func (c *Checker) NewSession() *Session {
	return &Session{authorizer: c.Authorizer, answers: map[question]bool{}}
}

// Holds reports whether a user holds a right. An error means that the authorizer gave no answer.
func (s *Session) Holds(ctx context.Context, who user.Info, right Right) (bool, error) {
	if allowed, asked := s.answers[question{who, right}]; asked {
		return allowed, nil
	}
	decision, _, err := s.authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: who, ResourceRequest: true, Verb: right.Verb, Namespace: right.Namespace,
		APIGroup: right.Group, APIVersion: "*", Resource: right.Resource, Subresource: right.Subresource, Name: right.Name,
	})
	allowed := decision == authorizer.DecisionAllow
	if !allowed && err != nil {
		return false, refusal.Unavailable("the authorizer can't be reached", err)
	}
	s.answers[question{who, right}] = allowed
	return allowed, nil
}

// Check refuses unless the user holds the right. The refusal names the right.
func (s *Session) Check(ctx context.Context, who user.Info, right Right) error {
	if allowed, err := s.Holds(ctx, who, right); allowed || err != nil {
		return err
	}
	return refusal.Forbidden(opsv1alpha1.CauseRightMissing, "User %q cannot %s", who.GetName(), describe(right))
}

// Require is Check for a write. The refusal also says what needs the right, and the answer goes into the audit log.
func (s *Session) Require(ctx context.Context, who user.Info, need Need) error {
	err := s.Check(ctx, who, need.Right)
	refused := refusal.Own(err)
	if err == nil || refused != nil {
		record(ctx, who, need.Right, err == nil)
	}
	if refused != nil {
		refused.Cause.Message += fmt.Sprintf(", which %s needs", need.By)
		refused.Cause.Field = need.Field
	}
	return err
}

// IsDelegate reports whether a user is the controller, which acts for others.
func (s *Session) IsDelegate(ctx context.Context, who user.Info, namespace string) (bool, error) {
	return s.Holds(ctx, who, Operations("delegate", namespace))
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
