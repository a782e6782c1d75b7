package restorepoint

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// NewManifestREST returns the manifest subresource, which reads from the backup itself.
func NewManifestREST(points lookup.Reader, archives archive.Set, host archive.Readers) rest.Storage {
	return &manifestREST{points, archives, host}
}

type manifestREST struct {
	points   lookup.Reader
	archives archive.Set
	host     archive.Readers
}

func (*manifestREST) New() runtime.Object {
	return &opsv1alpha1.RestorePointManifest{}
}

func (*manifestREST) Destroy() {}

func (r *manifestREST) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	p, err := r.points.RestorePoint(ctx, request.NamespaceValue(ctx), name)
	if err != nil {
		return nil, err
	}
	manifest, err := r.archives.Manifest(ctx, r.host, p)
	if errors.Is(err, archive.ErrNoManifest) {
		missing := apierrors.NewNotFound(opsv1alpha1.Resource("restorepoints/manifest"), name)
		missing.ErrStatus.Message = fmt.Sprintf("RestorePoint %s %v", name, err)
		return nil, missing
	}
	if err != nil {
		return nil, refusal.Unavailable("the backup can't be read", err)
	}
	return manifest, nil
}
