package leftovers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// bundleSweeper clears the Shelves of Restores: the backup's copy when the Restore has ended, and what it replaced when its volumes have gone.
type bundleSweeper struct {
	// secrets is a cache of the metadata of the Secrets that hold Shelves' parts.
	secrets   client.Reader
	live      client.Client
	namespace string
}

// Reconcile takes the namespace of Restores. It acts on nothing that it has read from a cache.
func (s *bundleSweeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	secrets, err := listMetadata(ctx, s.secrets, "Secret", s.namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	restores := map[bundle.Shelf]client.ObjectKey{}
	for _, secret := range secrets {
		if restore := restoreOf(&secret); restore.Namespace == request.Name {
			purpose := bundle.Purpose(secret.Labels[bundle.PurposeLabel])
			restores[bundle.Shelf{Namespace: s.namespace, Operation: types.UID(secret.Labels[bundle.PartLabel]), Purpose: purpose}] = restore
		}
	}
	for shelf, restore := range restores {
		isNeeded, err := s.isNeeded(ctx, shelf, restore)
		if err == nil && !isNeeded {
			err = shelf.Clear(ctx, s.live)
		}
		if err != nil {
			return reconcile.Result{}, err
		}
	}
	return reconcile.Result{}, nil
}

func restoreOf(secret client.Object) client.ObjectKey {
	namespace, name, _ := strings.Cut(secret.GetAnnotations()[bundle.OperationAnnotation], "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

func (s *bundleSweeper) isNeeded(ctx context.Context, shelf bundle.Shelf, key client.ObjectKey) (bool, error) {
	var restore opsv1alpha1.Operation
	if err := s.live.Get(ctx, key, &restore); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading Operation %s: %w", key, err)
	}
	exists := restore.UID == shelf.Operation
	switch {
	case exists && !restore.Status.Phase.Terminal():
		return true, nil
	case shelf.Purpose != bundle.Replaced:
		return false, nil
	case exists && restore.Status.Outputs[inplace.Output] == "":
		// No volume says how long to keep the Secrets that it has replaced, or has failed to put back.
		return true, nil
	}
	volumes := metadataListOf(staging.VolumeKind)
	if err := s.live.List(ctx, volumes, client.MatchingLabels{inplace.RetainedLabel: key.Namespace}); err != nil {
		return false, fmt.Errorf("listing the volumes retained from namespace %s: %w", key.Namespace, err)
	}
	return slices.ContainsFunc(volumes.Items, func(volume metav1.PartialObjectMetadata) bool { return inplace.RetainedBy(&volume) == key.Name }), nil
}

// addBundleSweeper has a namespace's Shelves looked at when one is filled, when a Restore ends or goes, and when a retained volume changes.
func addBundleSweeper(mgr manager.Manager, options Options, live client.Client) error {
	ofRestores, err := labels.Parse(fmt.Sprintf("%s in (%s, %s)", bundle.PurposeLabel, bundle.ToRestore, bundle.Replaced))
	retained, parseErr := labels.Parse(inplace.RetainedLabel)
	if err := errors.Join(err, parseErr); err != nil {
		return err
	}
	enqueue := func(namespaceOf func(client.Object) string) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
			return []reconcile.Request{requestNamed(namespaceOf(object))}
		})
	}
	secrets := options.APIs.Watch(apiwatch.Options{
		Object: metadataOf("Secret"), Namespace: options.LogsNamespace, Selector: ofRestores,
		Handler: enqueue(func(secret client.Object) string { return restoreOf(secret).Namespace }),
	})
	volumes := options.APIs.Watch(apiwatch.Options{
		Object: metadataOf("PersistentVolume"), Selector: retained, Transform: trimVolume,
		Handler: enqueue(func(volume client.Object) string { return volume.GetLabels()[inplace.RetainedLabel] }),
	})
	isRestore := predicate.NewPredicateFuncs(func(op client.Object) bool { return op.(*opsv1alpha1.Operation).Spec.Type == opsv1alpha1.TypeRestore })
	return builder.ControllerManagedBy(mgr).Named("restore-bundles").WithOptions(retrying(1)).
		WatchesRawSource(secrets).WatchesRawSource(volumes).
		Watches(&opsv1alpha1.Operation{}, enqueue(client.Object.GetNamespace), builder.WithPredicates(isRestore, endsOrGoes)).
		Complete(&bundleSweeper{secrets: secrets, live: live, namespace: options.LogsNamespace})
}
