package servingcert

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	defaultLifetime = 365 * 24 * time.Hour
	minLifetime     = time.Minute
	maxPause        = 10 * time.Minute
	maxPeriod       = 10 * time.Second
)

// Options configures a Rotator.
type Options struct {
	// Service is the NAMESPACE/NAME of the Service in front of the server. Empty means no Rotator.
	Service string
	// Lifetime is how long a certificate is valid.
	Lifetime time.Duration
}

// NewOptions returns the default options.
func NewOptions() Options {
	return Options{Lifetime: defaultLifetime}
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Service, "self-issued-tls-service", o.Service,
		"The NAMESPACE/NAME of the server's Service. If set, the server issues and rotates a certificate for it, "+
			"shares that with other replicas in Secret NAME-tls, and keeps the APIServices' CA bundle current.")
	flags.DurationVar(&o.Lifetime, "self-issued-tls-lifetime", o.Lifetime,
		"How long a self-issued certificate is valid. It is replaced, with its CA, after half that time.")
}

// Validate checks the options. certificateFiles says whether the server was given a certificate too.
func (o Options) Validate(certificateFiles bool) error {
	if o.Service == "" {
		return nil
	}
	var errs []error
	if namespace, name := o.service(); len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) > 0 {
		errs = append(errs, fmt.Errorf("--self-issued-tls-service must be a Service's NAMESPACE/NAME, not %q", o.Service))
	}
	if o.Lifetime < minLifetime {
		errs = append(errs, fmt.Errorf("--self-issued-tls-lifetime must be %s or more, not %s", minLifetime, o.Lifetime))
	}
	if certificateFiles {
		errs = append(errs, errors.New("--self-issued-tls-service excludes --tls-cert-file, --tls-private-key-file and --cert-dir: leave out one side"))
	}
	return errors.Join(errs...)
}

func (o Options) service() (namespace, name string) {
	namespace, name, _ = strings.Cut(o.Service, "/")
	return namespace, name
}

// host is the name that kube-apiserver verifies.
func (o Options) host() string {
	namespace, name := o.service()
	return name + "." + namespace + ".svc"
}

// pause separates the steps of a rollover.
func (o Options) pause() time.Duration {
	return min(o.Lifetime/6, maxPause)
}

// period is how often a replica looks: several times in each pause.
func (o Options) period() time.Duration {
	return min(o.pause()/10, maxPeriod)
}
