package rule

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
)

// The values of the label outcome. After an error nobody knows whether the request was allowed.
const (
	forbidden = "forbidden"
	invalid   = "invalid"
	failed    = "error"
)

// Counter is a collector of refusals by rule. A nil Counter counts nothing.
type Counter struct {
	*prometheus.CounterVec
}

// NewCounter returns a counter, which the caller registers.
func NewCounter() *Counter {
	return &Counter{prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "vworkspace_admission_refusals_total",
		Help: "Requests that an admission rule refused, dry runs included.",
	}, []string{"rule", "outcome"})}
}

// Declare starts a rule's series at 0. One that began at 1 would hide its first refusal from rate().
func (c *Counter) Declare(name string) {
	if c == nil {
		return
	}
	for _, outcome := range []string{forbidden, invalid, failed} {
		c.WithLabelValues(name, outcome)
	}
}

// Count counts a rule's answer unless it is nil, and returns it.
func (c *Counter) Count(name string, err error) error {
	if c == nil || err == nil {
		return err
	}
	own, outcome := refusal.Own(err), failed
	switch {
	case apierrors.IsForbidden(err), apierrors.IsTooManyRequests(err), own != nil && own.Code == http.StatusForbidden:
		outcome = forbidden
	case apierrors.IsInvalid(err), own != nil && own.Code == http.StatusUnprocessableEntity:
		outcome = invalid
	}
	c.WithLabelValues(name, outcome).Inc()
	return err
}

// Rule returns the plugin, with its refusals counted under a name.
func (c *Counter) Rule(name string, plugin admission.Interface) admission.Interface {
	c.Declare(name)
	return counted{plugin, c, name}
}

type counted struct {
	admission.Interface
	counter *Counter
	name    string
}

func (c counted) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return c.counter.Count(c.name, admission.NewChainHandler(c.Interface).Admit(ctx, a, o))
}

func (c counted) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return c.counter.Count(c.name, admission.NewChainHandler(c.Interface).Validate(ctx, a, o))
}
