package restorepoint

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// place returns the namespace that lists a backup, or nil. It trusts the cache only where that leaves the one existing point as it is.
func (p *pass) place(ctx context.Context, source opsv1alpha1.RestorePointSource, existing []*opsv1alpha1.RestorePoint,
) (*corev1.Namespace, error) {
	home, err := p.placeBy(ctx, p.cache, source)
	if err != nil || len(existing) == 1 && isAt(existing[0], home) {
		return home, err
	}
	return p.placeBy(ctx, p.live, source)
}

func (p *pass) placeBy(ctx context.Context, reader client.Reader, source opsv1alpha1.RestorePointSource) (*corev1.Namespace, error) {
	namesake, err := archive.Living(ctx, reader, source.Namespace)
	switch {
	case err != nil:
		return nil, err
	case namesake != nil && namesake.UID == source.NamespaceUID:
		return namesake, nil
	case p.archive.Layout().IsLocal:
		return nil, nil
	case namesake != nil && recovers(namesake, source):
		return namesake, nil
	}
	return archive.Living(ctx, reader, p.ownNamespace)
}

func recovers(namespace *corev1.Namespace, source opsv1alpha1.RestorePointSource) bool {
	return slices.ContainsFunc(strings.Split(namespace.Annotations[opsv1alpha1.RecoversAnnotation], ","), func(uid string) bool {
		return strings.TrimSpace(uid) == string(source.NamespaceUID)
	})
}

// isAt is false for a point that a restored store holds under the name of a namespace which has been created anew.
func isAt(point *opsv1alpha1.RestorePoint, home *corev1.Namespace) bool {
	return home != nil && point.Namespace == home.Name && point.Status.NamespaceUID == home.UID
}
