package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/union"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/frontproxy"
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

// awaitFrontProxyCA loads the authority before we listen. The library would load it just after,
// and until then take every forwarded request for an anonymous user's, and refuse it with 403.
func awaitFrontProxyCA(ctx context.Context, config *authenticatorfactory.RequestHeaderConfig) {
	if config == nil {
		return
	}
	known := func(context.Context) (bool, error) {
		_, known := config.CAContentProvider.VerifyOptions()
		return known, nil
	}
	loader, dynamic := config.CAContentProvider.(dynamiccertificates.ControllerRunner)
	if loaded, _ := known(ctx); loaded || !dynamic {
		return
	}
	// The library's own start of it later changes nothing.
	go loader.Run(ctx, 1)
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, known); err != nil {
		klog.ErrorS(err, "No requestheader-client-ca-file in ConfigMap kube-system/extension-apiserver-authentication; forwarded requests are refused until it is there")
	}
}
