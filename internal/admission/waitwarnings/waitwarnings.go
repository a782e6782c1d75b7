// Package waitwarnings has a server-side dry-run warn of whatever an Operation would wait for.
package waitwarnings

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type operation = *opsv1alpha1.Operation

type plugin struct {
	reader  lookup.Reader
	catalog *templates.Catalog
	host    discovery.ServerResourcesInterface
	clock   clock.PassiveClock
}

// New returns the plugin.
func New(reader lookup.Reader, catalog *templates.Catalog, host discovery.ServerResourcesInterface, clock clock.PassiveClock) admission.Interface {
	return rule.Late(plugin{reader, catalog, host, clock}.warn, admission.Create)
}

// warn refuses nothing, since a real request wouldn't be refused for these reads either.
func (p plugin) warn(ctx context.Context, r rule.Request[operation]) error {
	if !r.IsDryRun() {
		return nil
	}
	queue, queueErr := p.queue(ctx, r.Object)
	missing, missingErr := p.missing(r.Object)
	if err := errors.Join(queueErr, missingErr); err != nil {
		warning.AddWarning(ctx, "", oneline.Of(fmt.Sprintf("can't tell all that this Operation would wait for: %v", err), 256))
	}
	if queueErr == nil {
		for _, wait := range queue.Waits(r.Object, missing) {
			warning.AddWarning(ctx, "", fmt.Sprintf("this Operation would wait (%s): %s", wait.Reason, wait.Message))
		}
	}
	return nil
}

func (p plugin) queue(ctx context.Context, op operation) (policy.Queue, error) {
	queue := policy.Queue{Now: p.clock.Now(), Targets: map[string]*appsv1alpha1.ApplicationInstance{}}
	var err error
	if queue.Namespace, err = p.reader.Namespace(ctx, op.Namespace); err != nil {
		return queue, err
	}
	if queue.Cluster, err = p.reader.Cluster(ctx); err != nil {
		return queue, err
	}
	if queue.Operations, err = p.reader.Unfinished(ctx, op.Namespace); err != nil {
		return queue, err
	}
	for _, name := range queue.TargetNames(op) {
		if queue.Targets[name], err = p.reader.Instance(ctx, op.Namespace, name); client.IgnoreNotFound(err) != nil {
			return queue, err
		}
	}
	return queue, nil
}

// missing asks the host every time, because APIs come and go.
func (p plugin) missing(op operation) ([]string, error) {
	builtIn, unknown := p.catalog.For(op.Spec.Type, op.Spec.Engine)
	if unknown != nil {
		return nil, unknown
	}
	var errs []error
	missing := engines.Missing(builtIn.Engine, func(kind schema.GroupVersionKind) bool {
		list, err := p.host.ServerResourcesForGroupVersion(kind.GroupVersion().String())
		if err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, err)
			return true
		}
		return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind })
	})
	return missing, errors.Join(errs...)
}
