package apiserver

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/limits"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
)

// roomCheck turns away the writes that the embedded store, if there is one, has no room for.
// Only admission knows whether an apply creates its object.
type roomCheck struct {
	etcd *embeddedetcd.Server
}

func (c roomCheck) Handles(operation admission.Operation) bool {
	return c.etcd != nil && operation != admission.Connect
}

func (c roomCheck) Validate(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if err := c.etcd.CheckRoom(limits.NeedsRoom(a)); err != nil {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage", Message: err.Error(),
		}}
	}
	return nil
}
