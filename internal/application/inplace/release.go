package inplace

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
)

// fieldOwner is not the instance controller's, whose next apply would remove what we set.
const fieldOwner = client.FieldOwner("vworkspace-restore")

func (r *restore) release() standstill.Release {
	return standstill.Release{Run: r.run, Name: r.Release, Owner: fieldOwner}
}

// edit is edit.Object, in a restore's name.
func (r *restore) edit(ctx context.Context, object client.Object, change func()) error {
	return edit.Object(ctx, r.run.Client, object, change, fieldOwner)
}
