// Package metrics counts the requests that each of our admission rules turns down.
package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
)

// The values of the label outcome. After an error nobody knows whether the request was allowed.
const (
	forbidden = "forbidden"
	invalid   = "invalid"
	failed    = "error"
)

// Counter is a collector of refusals by rule.
type Counter struct {
	*prometheus.CounterVec
}

// New returns a counter, which the caller registers.
func New() Counter {
	return Counter{prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "vworkspace_admission_refusals_total",
		Help: "Requests that an admission rule refused, dry runs included.",
	}, []string{"rule", "outcome"})}
}

// Rule returns the plugin, with its refusals counted under a name.
func (c Counter) Rule(name string, plugin admission.Interface) admission.Interface {
	// A series that began at 1 would hide its first refusal from rate().
	for _, outcome := range []string{forbidden, invalid, failed} {
		c.WithLabelValues(name, outcome)
	}
	return counted{plugin, c.MustCurryWith(prometheus.Labels{"rule": name})}
}

type counted struct {
	admission.Interface
	outcomes *prometheus.CounterVec
}

func (c counted) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return c.count(admission.NewChainHandler(c.Interface).Admit(ctx, a, o))
}

func (c counted) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return c.count(admission.NewChainHandler(c.Interface).Validate(ctx, a, o))
}

func (c counted) count(err error) error {
	switch {
	case apierrors.IsForbidden(err):
		c.outcomes.WithLabelValues(forbidden).Inc()
	case apierrors.IsInvalid(err):
		c.outcomes.WithLabelValues(invalid).Inc()
	case err != nil:
		c.outcomes.WithLabelValues(failed).Inc()
	}
	return err
}
