package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	appsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/validation"
)

// judge is one validating webhook. The baseline pays for no mutating one, and for no finalizer.
type judge struct {
	scheme *runtime.Scheme
	rules  interface {
		admission.MutationInterface
		admission.ValidationInterface
	}
}

func (j judge) Handle(ctx context.Context, r webhook.AdmissionRequest) webhook.AdmissionResponse {
	kind := schema.GroupVersionKind(r.Kind)
	object, objectErr := j.decode(kind, r.Object.Raw)
	old, oldErr := j.decode(kind, r.OldObject.Raw)
	if err := errors.Join(objectErr, oldErr); err != nil {
		return webhook.Errored(http.StatusBadRequest, err)
	}
	attributes := admission.NewAttributesRecord(object, old, kind, r.Namespace, r.Name, schema.GroupVersionResource(r.Resource), r.SubResource,
		admission.Operation(r.Operation), nil, *r.DryRun, &user.DefaultInfo{Name: r.UserInfo.Username, UID: r.UserInfo.UID, Groups: r.UserInfo.Groups})
	if err := cmp.Or(j.rules.Admit(ctx, attributes, nil), error(validate(object, old).ToAggregate()), j.rules.Validate(ctx, attributes, nil)); err != nil {
		return webhook.Denied(err.Error())
	}
	return webhook.Allowed("")
}

func (j judge) decode(kind schema.GroupVersionKind, raw []byte) (runtime.Object, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	object, err := j.scheme.New(kind)
	if err != nil {
		return nil, err
	}
	return object, json.Unmarshal(raw, object)
}

// validate leaves out Operations, whose shape their first rule checks.
func validate(object, old runtime.Object) field.ErrorList {
	instance, ok := object.(*appsv1alpha1.ApplicationInstance)
	if !ok {
		return nil
	}
	appsv1alpha1.SetObjectDefaults_ApplicationInstance(instance)
	if old == nil {
		return appsvalidation.ValidateApplicationInstance(instance)
	}
	return appsvalidation.ValidateApplicationInstanceUpdate(instance, old.(*appsv1alpha1.ApplicationInstance))
}
