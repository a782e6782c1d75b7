package archive

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ErrNoManifest begins the error about a backup that has no manifest to give.
var ErrNoManifest = errors.New("has no manifest")

// Manifest returns what a point's backup holds of its instance and its schedules.
func (s Set) Manifest(ctx context.Context, from Readers, point *opsv1alpha1.RestorePoint) (*opsv1alpha1.RestorePointManifest, error) {
	var (
		description *bundle.Description
		err         error
	)
	if held := s.Of(point.Status.Engine); held != nil {
		description, err = held.Description(ctx, from, point)
	}
	switch {
	case bundle.IsUnreadable(err):
		return nil, fmt.Errorf("%w: its description of the application %w", ErrNoManifest, err)
	case IsEngineMissing(err):
		return nil, fmt.Errorf("%w: engine %s no longer has the backup", ErrNoManifest, point.Status.Engine)
	case err != nil:
		return nil, err
	case !description.HoldsApplication() || !Describes(description, point.Status.Source):
		return nil, fmt.Errorf("%w: it holds only volumes; install the application, and then restore the point in place", ErrNoManifest)
	}
	manifest := description.Manifest
	manifest.ObjectMeta = metav1.ObjectMeta{Namespace: point.Namespace, Name: point.Name, UID: point.UID}
	return manifest, nil
}
