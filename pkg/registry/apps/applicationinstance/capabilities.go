package applicationinstance

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// NewCapabilitiesREST returns the capabilities subresource, which tells the caller what they may run on an instance.
func NewCapabilitiesREST(reader lookup.Reader, checker *access.Checker) rest.Storage {
	return &capabilitiesREST{&operation.Pipeline{Reader: reader, Checker: checker}}
}

type capabilitiesREST struct {
	pipeline *operation.Pipeline
}

func (*capabilitiesREST) New() runtime.Object {
	return &appsv1alpha1.ApplicationInstanceCapabilities{}
}

func (*capabilitiesREST) Destroy() {}

func (r *capabilitiesREST) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	caller, ok := request.UserFrom(ctx)
	if !ok {
		return nil, apierrors.NewUnauthorized("the request has no user")
	}
	target, err := r.pipeline.Reader.Instance(ctx, request.NamespaceValue(ctx), name)
	if err != nil {
		return nil, err
	}
	items, err := r.pipeline.Capabilities(ctx, target, caller)
	if err != nil {
		return nil, err
	}
	return &appsv1alpha1.ApplicationInstanceCapabilities{
		ObjectMeta: metav1.ObjectMeta{Name: target.Name, Namespace: target.Namespace, UID: target.UID}, Items: items,
	}, nil
}
