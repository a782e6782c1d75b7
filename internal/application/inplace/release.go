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
func (m *machine) release(ctx context.Context) (*helmv2.HelmRelease, error) {
	if m.Release == "" {
		return nil, nil
	}
	release := &helmv2.HelmRelease{}
	err := m.run.Client.Get(ctx, client.ObjectKey{Namespace: m.run.Operation.Namespace, Name: m.Release}, release)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading HelmRelease %s: %w", m.Release, err)
	}
	return release, nil
}

// resumeRelease has the instance controller resume the release, if this Operation holds it.
func (m *machine) resumeRelease(ctx context.Context) error {
	release, err := m.release(ctx)
	if err != nil || flux.HeldBy(release) != m.run.Operation.Name {
		return err
	}
	return m.edit(ctx, release, func() { delete(release.Annotations, flux.HeldByAnnotation) })
}

// edit is edit.Object, in a restore's name.
func (m *machine) edit(ctx context.Context, object client.Object, change func()) error {
	return edit.Object(ctx, m.run.Client, object, change, fieldOwner)
}
