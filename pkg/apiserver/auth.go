package apiserver

import (
	"context"
	"fmt"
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

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/forwardedauthz"
)

// hostAuthorizer sends SubjectAccessReviews to kube-apiserver, and caches both kinds of answer for cacheTTL.
// It is the library's delegating authorizer over reviewClient.
func hostAuthorizer(options *genericoptions.DelegatingAuthorizationOptions, cacheTTL time.Duration) (authorizer.Authorizer, error) {
	client, err := reviewClient(options)
	if err != nil {
		return nil, err
	}
	host, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client, AllowCacheTTL: cacheTTL, DenyCacheTTL: cacheTTL, WebhookRetryBackoff: options.WebhookRetryBackoff,
	}.New()
	if err != nil {
		return nil, err
	}
	privileged := authorizerfactory.NewPrivilegedGroups(options.AlwaysAllowGroups...)
	return union.New(
		union.NamedAuthorizer{AuthorizerName: "vworkspace.io/privileged-groups", Authorizer: privileged},
		union.NamedAuthorizer{AuthorizerName: "vworkspace.io/host", Authorizer: host},
	)
}

// reviewClient returns a client with no rate limit. The library's own sends 200 reviews a second
// at most, and one tenant's flood of requests could use those up for everyone.
func reviewClient(options *genericoptions.DelegatingAuthorizationOptions) (authorizationclient.AuthorizationV1Interface, error) {
	config, err := rest.InClusterConfig()
	if options.RemoteKubeConfigFile != "" {
		config, err = clientcmd.BuildConfigFromFlags("", options.RemoteKubeConfigFile)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the authorizer (set --authorization-kubeconfig): %w", err)
	}
	config.QPS, config.Timeout, config.ContentType = -1, options.ClientTimeout, runtime.ContentTypeProtobuf
	return authorizationclient.NewForConfig(config)
}

// applyForwardedAuthorization lets one cached answer authorize a user's forwarded requests for many objects.
func applyForwardedAuthorization(options *genericoptions.DelegatingAuthorizationOptions, config *genericserver.Config) error {
	authentication := &config.Authentication
	if authentication.RequestHeaderConfig == nil {
		return nil
	}
	broad, err := hostAuthorizer(options, options.AllowCacheTTL)
	if err != nil {
		return err
	}
	config.Authorization.Authorizer = forwardedauthz.Authorizer(broad, config.Authorization.Authorizer)
	authentication.Authenticator, err = forwardedauthz.MarkUsers(authentication.RequestHeaderConfig, authentication.Authenticator)
	return err
}

// awaitFrontProxyCA has the library load the front proxy's CA before the server listens. Otherwise it does so
// just after, and until then treats every forwarded request as anonymous, and refuses it with 403.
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
	// The library starts the loader again later, which does no harm.
	go loader.Run(ctx, 1)
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, known); err != nil {
		klog.ErrorS(err, "No requestheader-client-ca-file in ConfigMap kube-system/extension-apiserver-authentication; "+
			"forwarded requests are refused until it is there")
	}
}
