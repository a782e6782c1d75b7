package access

import (
	"context"
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

func TestAnUnreachableAuthorizerRefuses(t *testing.T) {
	checker := Checker{Authorizer: authorizer.AuthorizerFunc(func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
		return authorizer.DecisionNoOpinion, "", errors.New("connection refused")
	})}
	ann := &user.DefaultInfo{Name: "ann"}
	err := checker.NewSession().Require(t.Context(), ann, Need{Right: Operations("create", "team")})
	if _, retry := apierrors.SuggestsClientDelay(err); !apierrors.IsServiceUnavailable(err) || !retry {
		t.Errorf("Require = %v, want a retryable refusal", err)
	}
	if delegate, err := checker.NewSession().IsDelegate(t.Context(), ann, "team"); delegate || err == nil {
		t.Errorf("IsDelegate = %t, %v", delegate, err)
	}
}
