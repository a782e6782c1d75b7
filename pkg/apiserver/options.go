// Package apiserver assembles and runs the aggregated API server.
package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	genericoptions "k8s.io/apiserver/pkg/server/options"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/approvalclaim"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/servingcert"
)

const (
	storagePrefix = "/registry/vworkspace.io"
	// A port above 1023 needs no privilege.
	defaultPort = 8443
	// Below this, a few large writes fill the store.
	minStoreQuota = 16 << 20
	// A week of four a day.
	defaultSnapshotsKept = 28
)

// Options configures the server. Get one from NewOptions, and set it through AddFlags.
type Options struct {
	recommended *genericoptions.RecommendedOptions

	dataDir         string
	storeQuota      int64
	snapshots       embeddedetcd.Schedule
	claimSecretFile string
	shutdownDelay   time.Duration
	selfIssued      servingcert.Options
	engines         engines.Options
}

// NewOptions returns the default options.
func NewOptions() *Options {
	recommended := genericoptions.NewRecommendedOptions(storagePrefix, nil)
	recommended.SecureServing.BindPort = defaultPort
	// Without files, the certificate is made in memory, not in the working directory.
	recommended.SecureServing.ServerCert.CertDirectory = ""
	// A remembered refusal would outlast the RoleBinding that has just mended it.
	recommended.Authorization.DenyCacheTTL = 0
	// kube-apiserver leaves the quotas of aggregated kinds to us.
	resourcequota.Register(recommended.Admission.Plugins)
	recommended.Admission.RecommendedPluginOrder = append(recommended.Admission.RecommendedPluginOrder, resourcequota.PluginName)
	return &Options{
		recommended: recommended, dataDir: "/var/lib/vworkspace", storeQuota: embeddedetcd.DefaultQuota,
		snapshots:  embeddedetcd.Schedule{Keep: defaultSnapshotsKept},
		selfIssued: servingcert.NewOptions(), engines: engines.Options{KeptLogsNamespace: engines.DefaultKeptLogsNamespace},
	}
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	generic := pflag.NewFlagSet("generic", pflag.ContinueOnError)
	o.recommended.AddFlags(generic)
	generic.VisitAll(func(flag *pflag.Flag) {
		// Objects are always stored as protobuf.
		if flag.Name != "storage-media-type" {
			flags.AddFlag(flag)
		}
	})
	o.selfIssued.AddFlags(flags)
	flags.StringVar(&o.dataDir, "data-dir", o.dataDir, "The folder of the embedded etcd, which is used unless --etcd-servers is set.")
	flags.Int64Var(&o.storeQuota, "store-quota-bytes", o.storeQuota, "The size at which the embedded etcd refuses writes. Its volume should hold three times as much.")
	flags.DurationVar(&o.snapshots.Interval, "snapshot-interval", o.snapshots.Interval,
		"How often to snapshot the embedded etcd. 0 means never.")
	flags.IntVar(&o.snapshots.Keep, "snapshot-keep", o.snapshots.Keep,
		"How many snapshots to keep. The oldest go sooner if their volume is short of room.")
	flags.StringVar(&o.snapshots.Dir, "snapshot-dir", o.snapshots.Dir, "The folder to keep snapshots in. By default, snapshots in --data-dir.")
	flags.StringVar(&o.claimSecretFile, "approval-claim-secret-file", o.claimSecretFile,
		"A file with the secret that the control plane signs approval claims with. Without it, no claim is accepted.")
	flags.DurationVar(&o.shutdownDelay, "shutdown-delay-duration", o.shutdownDelay,
		"How long to keep serving after SIGTERM, with /readyz failing, so that the Service can drop this replica first.")
	o.engines.AddFlags(flags)
}

func (o *Options) embedded() bool {
	return len(o.recommended.Etcd.StorageConfig.Transport.ServerList) == 0
}

func (o *Options) validate() error {
	checked := *o.recommended
	if o.embedded() {
		etcd := *checked.Etcd
		etcd.StorageConfig.Transport.ServerList = []string{"embedded"}
		checked.Etcd = &etcd
	}
	given := checked.SecureServing.ServerCert
	errs := append(checked.Validate(), o.selfIssued.Validate(given.CertKey != genericoptions.CertKey{} || given.CertDirectory != ""))
	if o.embedded() && o.dataDir == "" {
		errs = append(errs, errors.New("set --data-dir for the embedded etcd, or --etcd-servers for an external one"))
	}
	// Empty means the default.
	engineOptions := o.engines
	engineOptions.VeleroNamespace = cmp.Or(engineOptions.VeleroNamespace, engines.DefaultVeleroNamespace)
	errs = append(errs, engineOptions.Validate())
	if o.storeQuota < minStoreQuota {
		errs = append(errs, fmt.Errorf("--store-quota-bytes must be at least %d", minStoreQuota))
	}
	if interval := o.snapshots.Interval; interval != 0 && !o.embedded() {
		errs = append(errs, errors.New("--snapshot-interval is for the embedded etcd; snapshot an external one with etcd's own tools"))
	} else if interval != 0 && interval < time.Second {
		errs = append(errs, errors.New("--snapshot-interval must be at least 1s, or 0 for no snapshots"))
	}
	if o.snapshots.Keep < 1 {
		errs = append(errs, errors.New("--snapshot-keep must be at least 1"))
	}
	if o.claimSecretFile != "" {
		if _, err := approvalclaim.ReadSecret(o.claimSecretFile); err != nil {
			errs = append(errs, fmt.Errorf("--approval-claim-secret-file: %w", err))
		}
	}
	return errors.Join(errs...)
}
