package bundle

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Repository names what a volsync Backup reached its repository with, in the Backup's namespace.
type Repository struct {
	Secret      string `json:"secret"`
	CASecret    string `json:"caSecret,omitempty"`
	CAConfigMap string `json:"caConfigMap,omitempty"`
	CAKey       string `json:"caKey,omitempty"`
}

// Shelve puts what a Backup has captured on its Shelf, unless an earlier call has. It returns the caveats for the Backup's message.
// If the cluster refuses that, the Backup goes on, and holds only volumes.
func Shelve(ctx context.Context, run engines.Run, captured Captured) (caveats []string, err error) {
	shelf := ShelfOf(run, OfBackup)
	stored, err := shelf.Description(ctx, run.Client)
	if stored == nil && err == nil {
		err = shelf.Put(ctx, run, captured)
	}
	if !refusal.Final(err) {
		return captured.Caveats, err
	}
	return []string{RefusedCaveat(shelf.Namespace, err)}, shelf.Clear(ctx, run.Client)
}

// RefusedCaveat says that a namespace has no place for a Bundle. It passes on only a quota's words: a webhook's can quote the data.
func RefusedCaveat(namespace string, err error) string {
	const what = "it holds only volumes, as namespace %s refused a Secret with the application's values and Secrets"
	if refusal.ByQuota(err) {
		return fmt.Sprintf(what+": %v", namespace, err)
	}
	return fmt.Sprintf(what+"; ask an administrator to allow Secrets of type %s", namespace, partType)
}

// DescriptionFrom returns the Shelf's Description only if that was taken in a namespace, and not in an earlier one of its name.
// It is for a Shelf whose Operation is known from an object that a tenant can edit.
func (s Shelf) DescriptionFrom(ctx context.Context, reader client.Reader, namespace string) (*Description, error) {
	description, err := s.Description(ctx, reader)
	if description == nil {
		return nil, err
	}
	var home corev1.Namespace
	if err := reader.Get(ctx, client.ObjectKey{Name: namespace}, &home); err != nil {
		return nil, client.IgnoreNotFound(fmt.Errorf("reading namespace %s: %w", namespace, err))
	}
	if description.Source.NamespaceUID != home.UID || description.Source.OperationUID != s.Operation {
		return nil, nil
	}
	return description, nil
}
