// Package engines defines what an engine is. An engine does the work of an
// Operation and reports on it; the Operation reconciler alone owns phases,
// deadlines, conflicts, cancellation and status.
package engines

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Engine is one way to do an Operation's work. It keeps no state between calls:
// what it must remember goes into Result.Checkpoint.
//
// An error from any method means "try again later". Work that can't be done is a
// Result with outcome Failed.
type Engine interface {
	// Name is the engine's value in spec.engine.
	Name() opsv1alpha1.OperationEngine
	// Templates are the engine's built-in templates, at most one for each type.
	Templates() []Template
	// APIs are the kinds that the cluster must serve for the engine to work.
	APIs() []API
	// SafeToRepeat reports whether work that may or may not have begun can be started again after
	// a crash. It is false where that could run a user's command twice.
	SafeToRepeat() bool

	// Admit runs in the server, when an Operation with valid parameters is created.
	// It says what else the requester must be allowed to do. It writes nothing.
	// An API status error, such as Invalid, refuses the request as it is.
	Admit(ctx context.Context, request Request) (Admission, error)

	// Prepare checks that the work can begin, and names the object that Start will
	// create. It changes nothing in the cluster, and may be called many times.
	// Outcome Running means "go ahead", and is stored before Start is called.
	Prepare(ctx context.Context, run Run) (Result, error)
	// Start begins the work. It is called again after it has returned an error and, if
	// SafeToRepeat, after a crash. If it finds its own object, it has succeeded.
	Start(ctx context.Context, run Run) (Result, error)
	// Observe reports on the work, and takes the next step if there are several.
	// It never begins the work again: an object that is gone is Vanished. Unless
	// SafeToRepeat, it can be called after a crash although Start never ran.
	Observe(ctx context.Context, run Run) (Result, error)
	// Stop replaces Observe after a cancellation, a timeout or a deletion, until it
	// returns another outcome than Running: Stopped, or how the work ended by itself.
	Stop(ctx context.Context, run Run) (Result, error)
	// Cleanup runs when a finished Operation that had started is deleted, until it
	// returns another outcome than Running. It removes what garbage collection
	// won't, and stored data only if run.DeleteData is set.
	Cleanup(ctx context.Context, run Run) (Result, error)
}

// API is a kind that an engine depends on.
type API struct {
	schema.GroupVersionKind
	// Watch has an Operation observed whenever an object of this kind changes that
	// carries its OperationLabel.
	Watch bool
}

// Run is one Operation, as an engine sees it. The engine changes none of these objects in place.
type Run struct {
	// Operation holds the admitted parameters, and the last Result in its status.
	Operation *opsv1alpha1.Operation
	// Target is the instance that was admitted, as policy.Released shows it: while an edit is held, its spec is not the stored one.
	// It is nil only in Stop and Cleanup, once that instance is gone.
	Target *appsv1alpha1.ApplicationInstance
	// ClusterID is the cluster's identity, if it has one.
	ClusterID string
	// ControllerNamespace is the programs' own. No tenant can read or write there.
	ControllerNamespace string
	// Consistency tells a Backup's engine how the application has been paused for it.
	Consistency opsv1alpha1.Consistency
	// DeleteData tells Cleanup to delete what a Backup stored.
	DeleteData bool

	// Client acts as the controller. Its reads are live, never from a cache.
	Client client.Client
	// Deployer returns a client with the rights that Helm has in the Operation's namespace.
	Deployer func() (client.Client, error)
	// Config is the controller's connection, for an engine that must impersonate.
	Config *rest.Config
	// Clock tells the time.
	Clock clock.PassiveClock
	// Exec runs a command in a container.
	Exec Exec
	// MayPause reports whether no other Operation could hand the engine a backup while this one pauses its application. It may be nil.
	MayPause func(context.Context) (bool, error)
	// KeepLog keeps the log of a Pod that is about to be removed, for an Operation's log subresource. It may be nil.
	KeepLog func(context.Context, *opsv1alpha1.Operation, *corev1.Pod) error
}

// Parameters decodes the admitted parameters into a struct of the engine's.
func (r Run) Parameters(into any) error {
	return decode(r.Operation.Status.Admitted.Parameters, into)
}

// Missing names the APIs that an engine needs and the cluster doesn't serve.
func Missing(engine Engine, served func(schema.GroupVersionKind) bool) []string {
	var missing []string
	for _, api := range engine.APIs() {
		if !served(api.GroupVersionKind) {
			missing = append(missing, api.Kind+" ("+api.GroupVersion().String()+")")
		}
	}
	return missing
}
