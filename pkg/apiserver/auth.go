package apiserver

import (
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/union"
	genericserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/frontproxy"
)

// hostAuthorizer asks the host, and remembers any answer for a time. Unlike the library's,
// it isn't held to 200 questions a second, which one tenant could use up for all.
func hostAuthorizer(options *genericoptions.DelegatingAuthorizationOptions, remember time.Duration) (authorizer.Authorizer, error) {
	config, err := rest.InClusterConfig()
	if options.RemoteKubeConfigFile != "" {
		config, err = clientcmd.BuildConfigFromFlags("", options.RemoteKubeConfigFile)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the authorizer (set --authorization-kubeconfig): %w", err)
	}
	config.QPS, config.Timeout, config.ContentType = -1, options.ClientTimeout, runtime.ContentTypeProtobuf
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client, AllowCacheTTL: remember, DenyCacheTTL: remember, WebhookRetryBackoff: options.WebhookRetryBackoff,
	}.New()
	if err != nil {
		return nil, err
	}
	return union.New(
		union.NamedAuthorizer{AuthorizerName: "vworkspace.io/privileged-groups", Authorizer: authorizerfactory.NewPrivilegedGroups(options.AlwaysAllowGroups...)},
		union.NamedAuthorizer{AuthorizerName: "vworkspace.io/host", Authorizer: host},
	)
}

func applyFrontProxy(options *genericoptions.DelegatingAuthorizationOptions, config *genericserver.Config) error {
	if config.Authentication.RequestHeaderConfig == nil {
		return nil
	}
	broad, err := hostAuthorizer(options, options.AllowCacheTTL)
	if err != nil {
		return err
	}
	proxy := frontproxy.NewRecognizer(config.Authentication.RequestHeaderConfig, clock.RealClock{})
	config.Authentication.Authenticator = proxy.Authenticator(config.Authentication.Authenticator)
	config.Authorization.Authorizer = frontproxy.Authorizer(broad, config.Authorization.Authorizer)
	chain := config.BuildHandlerChainFunc
	config.BuildHandlerChainFunc = func(handler http.Handler, c *genericserver.Config) http.Handler { return proxy.Mark(chain(handler, c)) }
	return nil
}
