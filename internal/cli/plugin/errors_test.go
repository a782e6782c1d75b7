package plugin

import (
	"errors"
	"io"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestCanIsSuggestedOnlyWhereItHasTheAnswer(t *testing.T) {
	resource := opsv1alpha1.Resource("operations")
	refused := func(cause metav1.CauseType) error {
		return refusal.Forbidden(cause, "no").About(opsv1alpha1.Kind("Operation"), resource, "op")
	}
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"the type's right":    {refused(opsv1alpha1.CauseRightMissing), true},
		"the ordinary verb":   {apierrors.NewForbidden(resource, "op", errors.New("no")), true},
		"namespace policy":    {refused(opsv1alpha1.CauseTemplateNotAllowed), true},
		"a forbidden version": {refused(opsv1alpha1.CausePolicyViolation), false},
		"another error":       {io.EOF, false},
	} {
		if got := canExplains(c.err); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
