package servingcert

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

var apiServiceResource = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// apiService holds the fields that we use, which spares us the aggregator's module.
type apiService struct {
	Metadata struct {
		Name            string `json:"name"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		CABundle []byte            `json:"caBundle"`
		Service  *serviceReference `json:"service,omitempty"`
	} `json:"spec"`
}

type serviceReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func getAPIService(ctx context.Context, client dynamic.Interface, name string) (apiService, error) {
	var service apiService
	object, err := client.Resource(apiServiceResource).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service)
	}
	return service, err
}

func (s apiService) pointsAt(namespace, name string) bool {
	return s.Spec.Service != nil && *s.Spec.Service == serviceReference{Namespace: namespace, Name: name}
}

// setBundle fails with a conflict if the APIService has changed since it was read.
func (s apiService) setBundle(ctx context.Context, client dynamic.Interface, bundle []byte) error {
	s.Spec.CABundle, s.Spec.Service = bundle, nil
	patch, err := json.Marshal(s)
	if err != nil {
		return err
	}
	_, err = client.Resource(apiServiceResource).Patch(ctx, s.Metadata.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}
