package podrun

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestRefusal(t *testing.T) {
	jobs := schema.GroupResource{Resource: "jobs"}
	tests := []struct {
		name string
		err  error
		want string
	}{
		{"no error", nil, ""},
		{"an outage", apierrors.NewServiceUnavailable("down"), ""},
		{"a broken connection", errors.New("EOF"), ""},
		{"a quota", apierrors.NewForbidden(jobs, "j", errors.New("exceeded quota")), `jobs "j" is forbidden: exceeded quota`},
		{
			"an invalid field loses its value",
			apierrors.NewInvalid(schema.GroupKind{Kind: "Job"}, "j", field.ErrorList{field.Invalid(field.NewPath("spec", "x"), "hunter2", "bad")}),
			"spec.x: Invalid value",
		},
		{
			"an admission policy keeps its words",
			&apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonInvalid, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Message: "denied: no"}}}}},
			"denied: no",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			if got, refused := Refusal(test.err); got != test.want || refused != (test.want != "") {
				t.Errorf("got %q, %t; want %q", got, refused, test.want)
			}
		})
	}
}
