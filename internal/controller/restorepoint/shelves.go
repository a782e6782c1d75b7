package restorepoint

import (
	"context"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// shelfIndex finds the Secrets on shelves by the namespace of their Operation.
const shelfIndex = "namespace"

// shelfRecheck is for a shelf that is in use and has no point: no event may tell of its backup's end.
const shelfRecheck = 10 * time.Minute

func shelfNamespace(secret client.Object) string {
	namespace, _, _ := strings.Cut(secret.GetAnnotations()[bundle.OperationAnnotation], "/")
	return namespace
}

// shelfSweeper clears the shelves of a namespace's backups that are gone.
type shelfSweeper struct {
	cluster
	shelves client.Reader
}

// Reconcile implements reconcile.Reconciler. A cache can spare a shelf, but only live reads condemn one.
func (s shelfSweeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if request.Name == "" {
		return reconcile.Result{}, nil
	}
	unlisted, err := s.withoutPoint(ctx, request.Name)
	if err != nil || len(unlisted) == 0 {
		return reconcile.Result{}, err
	}
	count := len(unlisted)
	// The Operations come first: once one has finished, its backup can be found.
	for uid, name := range unlisted {
		var op opsv1alpha1.Operation
		if err := s.live.Get(ctx, client.ObjectKey{Namespace: request.Name, Name: name}, &op); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
		if op.UID == uid && !op.Status.Phase.Terminal() {
			delete(unlisted, uid)
		}
	}
	if err := s.spareHeld(ctx, request.Name, unlisted); err != nil {
		return reconcile.Result{}, err
	}
	for uid := range unlisted {
		err = errors.Join(err, bundle.Shelf{Namespace: s.ownNamespace, Operation: uid, Purpose: bundle.OfBackup}.Clear(ctx, s.live))
	}
	if err != nil || len(unlisted) == count {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: shelfRecheck}, nil
}

// withoutPoint returns the names of the Operations, by UID, that have a shelf and no point.
func (s shelfSweeper) withoutPoint(ctx context.Context, namespace string) (map[types.UID]string, error) {
	secrets := &metav1.PartialObjectMetadataList{}
	secrets.SetGroupVersionKind(secretKind.GroupVersion().WithKind("SecretList"))
	var points opsv1alpha1.RestorePointList
	err := errors.Join(
		s.shelves.List(ctx, secrets, client.MatchingFields{shelfIndex: namespace}, client.UnsafeDisableDeepCopy),
		s.cache.List(ctx, &points, client.InNamespace(namespace), client.UnsafeDisableDeepCopy))
	operations := map[types.UID]string{}
	for _, secret := range secrets.Items {
		if _, name, _ := strings.Cut(secret.Annotations[bundle.OperationAnnotation], "/"); name != "" {
			operations[types.UID(secret.Labels[bundle.PartLabel])] = name
		}
	}
	for i := range points.Items {
		delete(operations, points.Items[i].Status.Source.OperationUID)
	}
	return operations, err
}

// spareHeld takes out the Operations whose backups an engine still holds.
func (s shelfSweeper) spareHeld(ctx context.Context, namespace string, operations map[types.UID]string) error {
	for _, held := range s.archives {
		layout := held.Layout()
		if len(operations) == 0 || !layout.IsLocal || !s.served(layout.API) {
			continue
		}
		backups, err := held.Read(ctx, archive.Readers{Live: s.live, Cached: noDescriptions{}, ControllerNamespace: s.ownNamespace}, namespace)
		if err != nil {
			return err
		}
		for _, backup := range backups {
			delete(operations, backup.Status.Source.OperationUID)
		}
	}
	return nil
}

// noDescriptions lists nothing. Whether a backup exists doesn't depend on its Description.
type noDescriptions struct {
	client.Reader
}

func (noDescriptions) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return nil
}
