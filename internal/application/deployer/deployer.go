// Package deployer acts with the rights that Helm has in a namespace. What a chart names
// is a tenant's input, so it is never touched with the controller's own rights.
package deployer

import (
	"fmt"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Config returns a configuration that impersonates a namespace's deployer.
func Config(config *rest.Config, namespace string) *rest.Config {
	config = rest.CopyConfig(config)
	config.Impersonate = rest.ImpersonationConfig{UserName: serviceaccount.MakeUsername(namespace, appsv1alpha1.DeployerServiceAccount)}
	return config
}

// Client returns a client without a cache that impersonates a namespace's deployer. It knows the kinds that own does.
func Client(config *rest.Config, own client.Client, namespace string) (client.Client, error) {
	deployer, err := client.New(Config(config, namespace), client.Options{Scheme: own.Scheme(), Mapper: own.RESTMapper()})
	if err != nil {
		return nil, fmt.Errorf("connecting as the deployer: %w", err)
	}
	return deployer, nil
}
