package crdmove

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (m *mover) awaitServer(ctx context.Context) error {
	if err := m.await(ctx, "the CRDs to go", m.cleared); err != nil {
		return err
	}
	served := func(ctx context.Context) error {
		for _, resource := range resources {
			if _, err := m.metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
				return err
			}
		}
		return nil
	}
	if served(ctx) != nil {
		m.say("The CRDs are gone, and the applications keep running. Install the vWorkspace chart now; waiting up to %s for it.", m.Wait)
	}
	return m.await(ctx, "the API server to be installed", served)
}

// load goes on after a refusal, so that one object holds up no other.
func (m *mover) load(ctx context.Context, saved *inventory) error {
	var errs []error
	for _, kind := range kinds {
		for _, old := range saved.Objects {
			if old.GetKind() != kind {
				continue
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := m.loadOne(ctx, old, saved.Holds[describe(old)] != ""); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", describe(old), err))
			}
		}
	}
	if len(errs) > 0 {
		return fmt.Errorf("%d of %d objects are not loaded; mend the cause, or the object in %s, and run the same command again:\n%w",
			len(errs), len(saved.Objects), objectsFile, errors.Join(errs...))
	}
	if err := m.write(doneFile, nil); err != nil {
		return err
	}
	m.say("Loaded %s. The move is complete.", counted(len(saved.Objects), "object"))
	for _, name := range sorted(saved.Holds) {
		m.say("%s is suspended: %s.", name, saved.Holds[name])
	}
	return nil
}

func (m *mover) loadOne(ctx context.Context, old *unstructured.Unstructured, suspend bool) error {
	typed, err := convert(old, suspend)
	if err != nil {
		return err
	}
	wanted, err := toUnstructured(typed)
	if err != nil {
		return err
	}
	objects := m.dynamic.Resource(resources[old.GetKind()]).Namespace(old.GetNamespace())
	stored, err := objects.Get(ctx, old.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored, err = objects.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return err
	}
	switch old.GetKind() {
	case instanceKind:
		return keepManagers(ctx, objects, stored, old)
	case clusterKind:
		return keepNamespaces(ctx, objects, stored, wanted)
	}
	if stored.GetAnnotations()[opsv1alpha1.ImportedAnnotation] == "" {
		m.say("Warning: something else has created %s again, so it is a new Operation, and may run. Its history is only in %s.", describe(old), objectsFile)
	}
	return nil
}

// keepManagers gives the fields back to their managers, whose next server-side apply would otherwise conflict with ours.
func keepManagers(ctx context.Context, objects dynamic.ResourceInterface, stored, old *unstructured.Unstructured) error {
	managers := slices.DeleteFunc(old.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "" || entry.Manager == fieldManager
	})
	ours := slices.ContainsFunc(stored.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager })
	if len(managers) == 0 || !ours {
		return nil
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: stored.GetUID(), ManagedFields: managers}})
	if err != nil {
		return err
	}
	_, err = objects.Patch(ctx, stored.GetName(), types.MergePatchType, patch, patchOptions)
	return err
}

// keepNamespaces writes the part of a Cluster's status that is policy.
func keepNamespaces(ctx context.Context, objects dynamic.ResourceInterface, stored, wanted *unstructured.Unstructured) error {
	var have, want opsv1alpha1.Cluster
	if err := errors.Join(decode(stored, &have), decode(wanted, &want)); err != nil {
		return err
	}
	if len(want.Status.ManagedNamespaces) == 0 || len(have.Status.ManagedNamespaces) > 0 {
		return nil
	}
	patch, err := json.Marshal(map[string]opsv1alpha1.ClusterStatus{"status": want.Status})
	if err != nil {
		return err
	}
	_, err = objects.Patch(ctx, stored.GetName(), types.MergePatchType, patch, patchOptions, "status")
	return err
}
