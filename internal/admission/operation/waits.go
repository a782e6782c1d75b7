package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// warnOfWaits warns of whatever the Operation would wait for. It refuses nothing,
// since a request that doesn't ask for these warnings makes none of these reads.
func (r *review) warnOfWaits(ctx context.Context) error {
	if !r.WarnOfWaits || r.target == nil || r.template == nil {
		return nil
	}
	op := r.draft()
	queue, queueErr := r.readQueue(ctx, op)
	missing, missingErr := r.missingAPIs()
	if err := errors.Join(queueErr, missingErr); err != nil {
		r.warn("%s", oneline.Of(fmt.Sprintf("can't tell all that this Operation would wait for: %v", err), 256))
	}
	if queueErr == nil {
		for _, wait := range queue.Waits(op, missing) {
			r.warn("this Operation would wait (%s): %s", wait.Reason, wait.Message)
		}
	}
	return nil
}

func (r *review) readQueue(ctx context.Context, op *opsv1alpha1.Operation) (policy.Queue, error) {
	queue := policy.Queue{Now: r.Clock.Now(), Targets: map[string]*appsv1alpha1.ApplicationInstance{r.target.Name: r.target}}
	var err error
	if queue.Namespace, err = r.Reader.Namespace(ctx, op.Namespace); err != nil {
		return queue, err
	}
	if queue.Cluster, err = r.Reader.Cluster(ctx); err != nil {
		return queue, err
	}
	if queue.Operations, err = r.Reader.Unfinished(ctx, op.Namespace); err != nil {
		return queue, err
	}
	for _, name := range queue.TargetNames(op) {
		if name == r.target.Name {
			continue
		}
		if queue.Targets[name], err = r.Reader.Instance(ctx, op.Namespace, name); client.IgnoreNotFound(err) != nil {
			return queue, err
		}
	}
	return queue, nil
}

// missingAPIs names the engine's APIs that the host doesn't serve. It asks every time, because APIs come and go.
func (r *review) missingAPIs() ([]string, error) {
	var errs []error
	missing := engines.Missing(r.engine, func(kind schema.GroupVersionKind) bool {
		list, err := r.Discovery.ServerResourcesForGroupVersion(kind.GroupVersion().String())
		if err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, err)
			return true
		}
		return err == nil && slices.ContainsFunc(list.APIResources, func(served metav1.APIResource) bool { return served.Kind == kind.Kind })
	})
	return missing, errors.Join(errs...)
}
