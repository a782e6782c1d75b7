package inplace

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

// fieldOwner is not the instance controller's, whose next apply would remove what we set.
const fieldOwner = client.FieldOwner("vworkspace-restore")

// release returns the HelmRelease, or nil.
func (r *restore) release(ctx context.Context) (*helmv2.HelmRelease, error) {
	if r.Release == "" {
		return nil, nil
	}
	release := &helmv2.HelmRelease{}
	err := r.run.Client.Get(ctx, client.ObjectKey{Namespace: r.run.Operation.Namespace, Name: r.Release}, release)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading HelmRelease %s: %w", r.Release, err)
	}
	return release, nil
}

// resumeRelease has the instance controller resume the release, if this Operation holds it.
func (r *restore) resumeRelease(ctx context.Context) error {
	release, err := r.release(ctx)
	if err != nil || flux.HeldBy(release) != r.run.Operation.Name {
		return err
	}
	return r.edit(ctx, release, func() {
		delete(release.Annotations, flux.HeldByAnnotation)
		delete(release.Annotations, flux.RedeployAnnotation)
	})
}

// edit is edit.Object, in a restore's name.
func (r *restore) edit(ctx context.Context, object client.Object, change func()) error {
	return edit.Object(ctx, r.run.Client, object, change, fieldOwner)
}
