package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

type options struct {
	kubeconfig              string
	leaderElect             bool
	leaderElectionNamespace string
	healthAddress           string
	metricsAddress          string
	pprofAddress            string
	trackInventory          bool
	catalogInterval         time.Duration
	veleroBackupsAtOnce     int
	engines                 engines.Options
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.kubeconfig, "kubeconfig", "",
		"Path to a kubeconfig file. By default $KUBECONFIG, ~/.kube/config or the Pod's ServiceAccount is used.")
	flags.BoolVar(&o.leaderElect, "leader-elect", true,
		"Work only while holding the Lease "+leaseName+". Turn it off only where a second controller can never run.")
	flags.StringVar(&o.leaderElectionNamespace, "leader-election-namespace", "",
		"Namespace of that Lease. By default the Pod's own, and "+defaultLeaseNamespace+" outside a Pod.")
	flags.StringVar(&o.healthAddress, "health-probe-bind-address", ":8081",
		"Address that serves /healthz and /readyz, or 0 for none.")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", "0",
		"Address that serves /metrics over plain HTTP, such as :8080, or 0 for none.")
	flags.StringVar(&o.pprofAddress, "pprof-bind-address", "0",
		"Address that serves /debug/pprof over plain HTTP, to anyone, such as 127.0.0.1:6060, or 0 for none.")
	flags.BoolVar(&o.trackInventory, "track-inventory", false,
		"Keep a ConfigMap for each ApplicationInstance that lists its release's objects.")
	flags.DurationVar(&o.catalogInterval, "catalog-interval", time.Hour,
		"How often the repository of each CatalogEntry's chart is read for its versions, or 0 for never.")
	flags.IntVar(&o.veleroBackupsAtOnce, "velero-backups-at-once", 3,
		"How many Backups Velero is handed at a time, each of another namespace. The rest wait as EngineBusy.")
	o.engines.AddFlags(flags)
}

func (o *options) validate() error {
	if problems := validation.IsDNS1123Label(o.leaderElectionNamespace); o.leaderElectionNamespace != "" && len(problems) > 0 {
		return fmt.Errorf("--leader-election-namespace must be a namespace's name: %s", strings.Join(problems, "; "))
	}
	if o.catalogInterval != 0 && o.catalogInterval < time.Second {
		return fmt.Errorf("--catalog-interval must be at least 1s, or 0 to read no repository, not %s", o.catalogInterval)
	}
	if o.veleroBackupsAtOnce < 1 {
		return fmt.Errorf("--velero-backups-at-once must be at least 1, not %d", o.veleroBackupsAtOnce)
	}
	return o.engines.Validate()
}
