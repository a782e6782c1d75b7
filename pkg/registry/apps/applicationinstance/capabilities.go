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
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// NewCapabilitiesREST returns the capabilities subresource, which tells the caller what they may run on an instance.
func NewCapabilitiesREST(reader lookup.Reader, checker *access.Checker) rest.Storage {
	return &capabilitiesREST{reader, checker}
}

type capabilitiesREST struct {
	reader  lookup.Reader
	checker *access.Checker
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
	target, err := r.reader.Instance(ctx, request.NamespaceValue(ctx), name)
	if err != nil {
		return nil, err
	}
	rules, err := lookup.OperationPolicy(ctx, r.reader, target.Namespace)
	if err != nil {
		return nil, err
	}
	all, err := r.reader.Templates(ctx)
	if err != nil {
		return nil, err
	}
	// What holds for one template holds for all.
	general := rules.CheckGate()
	if general == nil {
		if general, err = r.checker.Check(ctx, caller, access.Operations("create", target.Namespace)); err != nil {
			return nil, err
		}
	}

	answer := &appsv1alpha1.ApplicationInstanceCapabilities{
		ObjectMeta: metav1.ObjectMeta{Name: target.Name, Namespace: target.Namespace, UID: target.UID},
		Items:      make([]appsv1alpha1.Capability, 0, len(all)),
	}
	for _, template := range all {
		refusal := general
		if refusal == nil {
			if refusal, err = r.checker.Check(ctx, caller, access.Type("create", target.Namespace, template.Spec.Type, template.Name)); err != nil {
				return nil, err
			}
		}
		if refusal == nil {
			refusal = rules.CheckOperation(target, template.OperationTemplate, template.Capability)
		}
		capability := appsv1alpha1.Capability{
			Template: template.Name, Type: string(template.Spec.Type), Engine: string(template.Spec.Engine),
			Allowed: refusal == nil, RequiresApproval: rules.RequiresApproval(template.OperationTemplate),
		}
		if refusal != nil {
			capability.Reason, capability.Message = refusal.Reason, refusal.Message
		}
		answer.Items = append(answer.Items, capability)
	}
	return answer, nil
}
