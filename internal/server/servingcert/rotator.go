// Package servingcert issues and rotates the server's certificate, and keeps the
// APIServices' CA bundle current. Replicas agree through a Secret, and need no leader.
package servingcert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	fieldManager = "vworkspace-apiserver"
	// retryPeriod is short because, on installation, the API waits for the first bundle.
	retryPeriod = time.Second
	syncTimeout = 30 * time.Second
)

// Rotator supplies a server's certificate. The server that is given one runs it.
type Rotator struct {
	options     Options
	apiServices []string
	core        corev1client.SecretsGetter
	dynamic     dynamic.Interface
	clock       clock.Clock

	mu        sync.Mutex
	serving   *credential
	listeners []dynamiccertificates.Listener
}

var (
	_ dynamiccertificates.CertKeyContentProvider = (*Rotator)(nil)
	_ dynamiccertificates.ControllerRunner       = (*Rotator)(nil)
)

// New returns a Rotator for the named APIServices.
func New(config *rest.Config, options Options, apiServices []string) (*Rotator, error) {
	core, coreErr := corev1client.NewForConfig(config)
	dynamicClient, err := dynamic.NewForConfig(config)
	return &Rotator{options: options, apiServices: apiServices, core: core, dynamic: dynamicClient, clock: clock.RealClock{}}, errors.Join(coreErr, err)
}

// Name implements dynamiccertificates.CertKeyContentProvider.
func (r *Rotator) Name() string { return "self-issued::" + r.options.Service }

// CurrentCertKeyContent implements dynamiccertificates.CertKeyContentProvider.
func (r *Rotator) CurrentCertKeyContent() (chain, key []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.serving == nil {
		return nil, nil
	}
	return r.serving.chain, r.serving.key
}

// AddListener implements dynamiccertificates.Notifier.
func (r *Rotator) AddListener(listener dynamiccertificates.Listener) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = append(r.listeners, listener)
}

// Run implements dynamiccertificates.ControllerRunner.
func (r *Rotator) Run(ctx context.Context, _ int) {
	for backoff := retryPeriod; ; {
		wait := r.options.period()
		if err := r.RunOnce(ctx); err == nil {
			backoff = retryPeriod
		} else {
			wait, backoff = backoff, min(2*backoff, wait)
			// A conflict only means that another replica was first.
			if ctx.Err() == nil && !apierrors.IsConflict(err) {
				klog.ErrorS(err, "The self-issued certificate is not in order yet")
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-r.clock.After(wait):
		}
	}
}

// RunOnce brings the Secret, this replica and the APIServices up to date.
func (r *Rotator) RunOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	// Read before the Secret, so that a bundle from a stale Secret can't replace a newer one.
	services, servicesErr := r.readAPIServices(ctx)
	secret, err := r.readSecret(ctx)
	if err != nil {
		return err
	}
	state, now := load(secret.Data), r.clock.Now()
	if state.serving == nil {
		if err := r.seed(&state, services, now); err != nil {
			return err
		}
	}
	trusted := func(ca []byte) bool {
		return servicesErr == nil && !slices.ContainsFunc(services, func(s apiService) bool { return !bytes.Contains(s.Spec.CABundle, ca) })
	}
	if err := state.advance(r.options, now, trusted); err != nil {
		return fmt.Errorf("issuing a certificate: %w", err)
	}
	if data := state.data(); !maps.EqualFunc(data, secret.Data, bytes.Equal) {
		secret.Data = data
		if _, err := r.core.Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager}); err != nil {
			return fmt.Errorf("updating Secret %s: %w", secret.Name, err)
		}
	}
	r.serve(state.serving)

	errs := []error{servicesErr}
	for _, service := range services {
		if bundle := state.bundle(); !bytes.Equal(service.Spec.CABundle, bundle) {
			errs = append(errs, service.setBundle(ctx, r.dynamic, bundle))
		}
	}
	return errors.Join(errs...)
}

// seed starts a Secret that is new, deleted or damaged, without cutting off a replica that is serving.
func (r *Rotator) seed(state *rollover, services []apiService, now time.Time) (err error) {
	r.mu.Lock()
	*state = rollover{serving: r.serving}
	r.mu.Unlock()
	if state.serving != nil {
		// Deleting the Secret is how an administrator asks for a new key.
		state.next, err = issue(r.options.host(), now, r.options.Lifetime)
	} else if len(services) > 0 {
		state.retired = services[0].Spec.CABundle
	}
	return err
}

// readAPIServices returns those that point at our Service, and an error for the others.
func (r *Rotator) readAPIServices(ctx context.Context) (ours []apiService, err error) {
	for _, name := range r.apiServices {
		switch service, getErr := getAPIService(ctx, r.dynamic, name); {
		case getErr != nil:
			err = errors.Join(err, getErr)
		case !service.pointsAt(r.options.service()):
			err = errors.Join(err, fmt.Errorf("APIService %s doesn't point at Service %s; a CRD of its group would cause that", name, r.options.Service))
		default:
			ours = append(ours, service)
		}
	}
	return ours, err
}

func (r *Rotator) readSecret(ctx context.Context) (*corev1.Secret, error) {
	namespace, name := r.options.service()
	name += "-tls"
	secret, err := r.core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// Unlike a create, an apply can be allowed for one name only.
		secret, err = r.core.Secrets(namespace).Apply(ctx, corev1apply.Secret(name, namespace), metav1.ApplyOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", name, err)
	}
	return secret, nil
}

func (r *Rotator) serve(c *credential) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.serving != nil && bytes.Equal(r.serving.chain, c.chain) {
		return
	}
	r.serving = c
	klog.InfoS("Serving a self-issued certificate", "serial", c.leaf.SerialNumber.Text(16), "notAfter", c.leaf.NotAfter.Format(time.RFC3339))
	for _, listener := range r.listeners {
		listener.Enqueue()
	}
}
