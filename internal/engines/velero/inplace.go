package velero

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

func (restore) Contents(run engines.Run) (inplace.Contents, error) {
	var work plan
	err := run.Checkpoint(&work)
	return inplace.Contents{Claims: work.Claims}, err
}

func (restore) Made(run engines.Run, object metav1.Object) bool {
	return object.GetLabels()[restoreNameLabel] == run.ObjectName()
}

// validateInPlace refuses what would restore more than volumes, which could not be undone, or less.
func (p restoreParameters) validateInPlace() field.ErrorList {
	var errs field.ErrorList
	for _, parameter := range []struct {
		key string
		set bool
	}{
		{"scope", p.Scope == scopeNamespace}, {"restorePVs", isFalse(p.RestorePVs)}, {"existingResourcePolicy", p.ExistingResourcePolicy == "update"},
		{"includedResources", len(p.Included) > 0}, {"excludedResources", len(p.Excluded) > 0},
	} {
		if p.InPlace && parameter.set {
			errs = append(errs, field.Forbidden(engines.ParametersPath(parameter.key),
				"inPlace restores the target's volumes and nothing else; restore objects with another Restore that sets restorePVs to false"))
		}
	}
	return errs
}

// removeOldHelpers deletes the Pods through which the first release had Velero fill claims in the application's own namespace.
func removeOldHelpers(ctx context.Context, run engines.Run) error {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil || !p.InPlace {
		return err
	}
	var pods corev1.PodList
	ofRestore := client.MatchingLabels{restoreNameLabel: run.ObjectName()}
	if err := run.Client.List(ctx, &pods, client.InNamespace(run.Operation.Namespace), ofRestore); err != nil {
		return fmt.Errorf("listing Velero's Pods: %w", err)
	}
	for _, pod := range pods.Items {
		if err := run.Client.Delete(ctx, &pod); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Pod %s: %w", pod.Name, err)
		}
	}
	return nil
}
