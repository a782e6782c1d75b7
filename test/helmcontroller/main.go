// Command helmcontroller stands in for Flux's helm-controller in tests and in
// the local cluster. It installs charts with Helm's SDK and reports on
// HelmReleases as the real controller does.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"go.uber.org/zap/zapcore"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// fieldManager is the real controller's, so that either can follow the other.
const fieldManager = "helm-controller"

type options struct {
	metricsAddr, healthAddr string
	concurrent              int
	noCrossNamespaceRefs    bool
	requeueDependency       time.Duration
	logLevel                zapcore.Level
}

func main() {
	var o options
	flag.StringVar(&o.metricsAddr, "metrics-addr", "0", "Address of the metrics endpoint; 0 turns it off.")
	flag.StringVar(&o.healthAddr, "health-addr", "0", "Address of /healthz and /readyz; 0 turns them off.")
	flag.IntVar(&o.concurrent, "concurrent", 4, "Number of HelmReleases reconciled at once.")
	flag.BoolVar(&o.noCrossNamespaceRefs, "no-cross-namespace-refs", false, "Refuse sources in other namespaces.")
	flag.DurationVar(&o.requeueDependency, "requeue-dependency", 30*time.Second, "Time between looks at a source that is not ready.")
	flag.Var(&o.logLevel, "log-level", "One of debug, info and error.")
	flag.Parse()

	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "helmcontroller:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	ctrl.SetLogger(zap.New(zap.Level(o.logLevel), zap.StacktraceLevel(zapcore.PanicLevel)))
	kube.ManagedFieldsManager = fieldManager

	// Falling back to ~/.kube/config could put a test program in charge of a real cluster.
	if os.Getenv("KUBECONFIG") == "" {
		return errors.New("set KUBECONFIG to the test cluster's kubeconfig")
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), helmv2.AddToScheme(scheme), sourcev1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                 scheme,
		Metrics:                metricsserver.Options{BindAddress: o.metricsAddr},
		HealthProbeBindAddress: o.healthAddr,
	})
	if err != nil {
		return err
	}
	// Uncached, because a stale history would make our own release look like a stranger's.
	direct, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	r := &reconciler{options: o, client: direct, config: config}
	if err := errors.Join(r.watch(mgr), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
