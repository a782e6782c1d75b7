package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Purpose says why a Bundle is kept in the controller's namespace.
type Purpose string

const (
	// OfBackup is for a Backup whose engine has no other place that tenants can't write to. It goes with the backup.
	OfBackup Purpose = "backup"
	// ToRestore is a Restore's copy of its backup's. It goes when the Restore ends.
	ToRestore Purpose = "restore"
	// Replaced is what a Restore has replaced. It goes with the volumes that were replaced.
	Replaced Purpose = "replaced"
)

// The marks of the Secrets on a Shelf, beside PartLabel.
const (
	// PurposeLabel holds a Purpose.
	PurposeLabel = "ops.vworkspace.io/bundle-purpose"
	// DescriptionLabel is "true" on the one that holds the Description.
	DescriptionLabel = "ops.vworkspace.io/bundle-description"
	// OperationAnnotation holds the Operation's namespace and name, as in team/nightly.
	OperationAnnotation = "ops.vworkspace.io/bundle-for"
	descriptionKey      = "description"
)

// Shelf is the place of one Bundle and its Description in the controller's namespace, where no tenant can read or forge them.
type Shelf struct {
	Namespace string
	Operation types.UID
	Purpose   Purpose
}

// ShelfOf returns an Operation's own Shelf.
func ShelfOf(run engines.Run, purpose Purpose) Shelf {
	return Shelf{Namespace: run.ControllerNamespace, Operation: run.Operation.UID, Purpose: purpose}
}

func (s Shelf) labels() client.MatchingLabels {
	return client.MatchingLabels{PartLabel: string(s.Operation), PurposeLabel: string(s.Purpose)}
}

// Put stores a Bundle. The Description is written last, so a Shelf that has one is complete. A second Bundle is never read.
func (s Shelf) Put(ctx context.Context, run engines.Run, captured Captured) error {
	encoded, err := captured.Description.Encode()
	if err != nil {
		return fmt.Errorf("the application's description %w", err)
	}
	secrets := append(captured.Parts(run, s.Namespace), corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Labels: map[string]string{DescriptionLabel: "true"}},
		Type:       partType, Immutable: new(true), Data: map[string][]byte{descriptionKey: []byte(encoded)},
	})
	for _, secret := range secrets {
		secret.Name = run.ObjectName("bundle", string(s.Purpose), secret.Annotations[partAnnotation])
		maps.Copy(secret.Labels, s.labels())
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, OperationAnnotation, run.Operation.Namespace+"/"+run.Operation.Name)
		if err := run.Client.Create(ctx, &secret); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("keeping the application's Secrets in namespace %s: %w", s.Namespace, err)
		}
	}
	return nil
}

// Description returns nil if the Shelf is empty. It needs only list, so the server can call it.
func (s Shelf) Description(ctx context.Context, reader client.Reader) (*Description, error) {
	wanted := s.labels()
	wanted[DescriptionLabel] = "true"
	secrets, err := s.list(ctx, reader, wanted)
	if len(secrets) == 0 {
		return nil, err
	}
	return DecodeDescription(string(secrets[0].Data[descriptionKey]))
}

// Get returns nil if the Shelf is empty, or its Description has no Bundle.
func (s Shelf) Get(ctx context.Context, reader client.Reader) (*Captured, error) {
	description, err := s.Description(ctx, reader)
	if !description.HoldsApplication() {
		return nil, err
	}
	secrets, err := s.list(ctx, reader, s.labels())
	if err != nil {
		return nil, err
	}
	captured, err := description.Assemble(secrets)
	if err != nil {
		return nil, err
	}
	return &captured, nil
}

// Clear deletes what is on the Shelf, the Description first.
func (s Shelf) Clear(ctx context.Context, c client.Client) error {
	secrets, err := s.list(ctx, c, s.labels())
	slices.SortFunc(secrets, func(a, b corev1.Secret) int {
		return cmp.Compare(b.Labels[DescriptionLabel], a.Labels[DescriptionLabel])
	})
	for _, secret := range secrets {
		if err := engines.Delete(ctx, c, &secret); err != nil {
			return err
		}
	}
	return err
}

func (s Shelf) list(ctx context.Context, reader client.Reader, wanted client.MatchingLabels) ([]corev1.Secret, error) {
	var secrets corev1.SecretList
	if err := reader.List(ctx, &secrets, client.InNamespace(s.Namespace), wanted); err != nil {
		return nil, fmt.Errorf("listing the bundles in namespace %s: %w", s.Namespace, err)
	}
	return secrets.Items, nil
}

// IsUnreadable reports whether an error is about a record's content, so that trying again won't help.
func IsUnreadable(err error) bool {
	return errors.Is(err, ErrDamaged) || errors.Is(err, ErrTooLarge) || errors.Is(err, ErrTooNew)
}
