package bundle

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Demote returns an encoded Description with consistency Crash, for a backup during which the application did not stay paused.
// A text that says so already, or that can't be read and so claims nothing, comes back as it is.
func Demote(encoded string) (string, error) {
	description, _ := DecodeDescription(encoded)
	if description == nil || description.Consistency == opsv1alpha1.ConsistencyCrash {
		return encoded, nil
	}
	description.Consistency = opsv1alpha1.ConsistencyCrash
	return description.Encode()
}

// DemoteOnShelf demotes the Description on a Backup's own Shelf. Its Secret is immutable, and so is replaced.
func DemoteOnShelf(ctx context.Context, run engines.Run) error {
	shelf := ShelfOf(run, OfBackup)
	wanted := shelf.labels()
	wanted[DescriptionLabel] = "true"
	secrets, err := shelf.list(ctx, run.Client, wanted)
	if len(secrets) == 0 {
		return err
	}
	secret := &secrets[0]
	demoted, err := Demote(string(secret.Data[descriptionKey]))
	if err != nil || demoted == string(secret.Data[descriptionKey]) {
		return err
	}
	if err := engines.Delete(ctx, run.Client, secret); err != nil {
		return err
	}
	secret.ObjectMeta = metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, Labels: secret.Labels, Annotations: secret.Annotations}
	secret.Data[descriptionKey] = []byte(demoted)
	if err := run.Client.Create(ctx, secret); err != nil {
		return fmt.Errorf("replacing the backup's description: %w", err)
	}
	return nil
}
