package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/version"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	leaseName             = "vworkspace-controller"
	defaultLeaseNamespace = "vworkspace-system"
	// apiPatience covers an installation in which the API server starts after us.
	apiPatience = 2 * time.Minute
)

func run(ctx context.Context, opts *options) error {
	config, err := connection(opts.kubeconfig)
	if err != nil {
		return err
	}
	if err := awaitOwnAPI(ctx, config); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	mgr, err := newManager(config, opts)
	if err != nil {
		return fmt.Errorf("creating the manager: %w", err)
	}
	if err := addControllers(ctx, mgr, opts); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func connection(kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster (set --kubeconfig): %w", err)
	}
	// The host's priority and fairness sets the pace.
	config.QPS = -1
	// Both ends would otherwise compress every event of every watch.
	config.DisableCompression = true
	config.UserAgent = "vworkspace-controller/" + version.String()
	// Our API warns about an instance on every write, and its status says the same.
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(refusal.Confirm)
	return config, nil
}

// awaitOwnAPI waits for our groups, because no watch can be set up on a kind that discovery lacks.
func awaitOwnAPI(ctx context.Context, config *rest.Config) error {
	host, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	var missing error
	err = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, apiPatience, true, func(context.Context) (bool, error) {
		first := missing == nil
		if missing = discover(host, appsv1alpha1.SchemeGroupVersion, opsv1alpha1.SchemeGroupVersion); missing != nil && first {
			klog.InfoS("Waiting for the vWorkspace API server", "reason", missing)
		}
		return missing == nil, nil
	})
	if err != nil {
		return fmt.Errorf("the vWorkspace API server is not available; check its APIServices: %w", errors.Join(missing, err))
	}
	return nil
}

// discover asks as the manager's REST mapper will: in one aggregated request.
func discover(host *discovery.DiscoveryClient, versions ...schema.GroupVersion) error {
	_, resources, _, err := host.GroupsAndMaybeResources()
	if err != nil {
		return err
	}
	for _, version := range versions {
		if resources[version] == nil {
			return fmt.Errorf("%s is not served", version)
		}
	}
	return nil
}

func newManager(config *rest.Config, opts *options) (manager.Manager, error) {
	ours := runtime.NewSchemeBuilder(appsv1alpha1.AddToScheme, opsv1alpha1.AddToScheme, apiextensionsv1.AddToScheme)
	kinds := scheme.New()
	if err := errors.Join(apiutil.AddToProtobufScheme(ours.AddToScheme), apiextensionsv1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	leaseNamespace := opts.leaderElectionNamespace
	if leaseNamespace == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		leaseNamespace = defaultLeaseNamespace
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme: kinds,
		Cache: cache.Options{
			SyncPeriod:       ptr.To(time.Duration(0)),
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&apiextensionsv1.CustomResourceDefinition{}: {Transform: apiwatch.TrimDefinition},
			},
		},
		Client:                        client.Options{FieldOwner: appsv1alpha1.ManagedByOperator},
		LeaderElection:                opts.leaderElect,
		LeaderElectionID:              leaseName,
		LeaderElectionNamespace:       leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress:        opts.healthAddress,
		PprofBindAddress:              opts.pprofAddress,
		Metrics:                       metricsserver.Options{BindAddress: opts.metricsAddress},
	})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", cachesFilled(mgr.GetCache())))
}

func cachesFilled(informers cache.Informers) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), 500*time.Millisecond)
		defer cancel()
		if !informers.WaitForCacheSync(ctx) {
			return errors.New("the caches are still filling")
		}
		return nil
	}
}
