package quiesce

import (
	"context"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Engine is a Backup that can tell when it has stopped reading the application's volumes.
type Engine interface {
	claims.Work
	// IsCut reports whether nothing that the application writes from now on can get into the backup. The watches tell when it may be.
	IsCut(ctx context.Context, run engines.Run) (bool, []engines.Watch, error)
	// Demote has the backup's record say Crash, whatever Start was told.
	Demote(ctx context.Context, run engines.Run) error
}

// Queue is an Engine that has work wait in a queue of its own, which all tenants share.
type Queue interface {
	// AwaitIdle returns a Result while a new backup would have to queue.
	AwaitIdle(ctx context.Context, run engines.Run) (*engines.Result, error)
	// IsQueued reports whether the backup has been started, and waits there.
	IsQueued(ctx context.Context, run engines.Run) (bool, error)
	// Withdraw takes the backup back, and reports true, if it still queues. Start can then be called again.
	Withdraw(ctx context.Context, run engines.Run) (bool, error)
}

// PodReader is an Engine that may read the volumes through the application's Pods.
type PodReader interface {
	// NeedsPods says why the engine would do so for an instance, or nothing.
	NeedsPods(namespace *claims.Namespace, instance *appsv1alpha1.ApplicationInstance) string
}
