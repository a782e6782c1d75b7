package claims

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Create creates a restore's claim. It returns a failure if another's claim has taken the name.
func Create(ctx context.Context, run engines.Run, claim *corev1.PersistentVolumeClaim) (*engines.Result, error) {
	err := run.Client.Create(ctx, claim, client.FieldOwner(appsv1alpha1.ManagedByOperator), client.FieldValidation(metav1.FieldValidationStrict))
	if apierrors.IsAlreadyExists(err) {
		if own, err := Own(ctx, run, claim.Name); err != nil || own != nil {
			return nil, err
		}
		return new(engines.Report(engines.Failed, reasonClaimExists,
			"something else created claim %s as the restore began, and it was left alone; stop what creates it, remove it and restore again", claim.Name)), nil
	}
	if err := run.IgnoreRepeated(ctx, err, engines.ClaimKind, claim); err != nil {
		result, err := Refused("claim", claim.Name, err)
		return &result, err
	}
	return nil, nil
}

// Own returns the claim of that name if this Operation created it, or nil.
func Own(ctx context.Context, run engines.Run, name string) (*corev1.PersistentVolumeClaim, error) {
	var claim corev1.PersistentVolumeClaim
	if err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: name}, &claim); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading claim %s: %w", name, err)
	}
	if !run.Owns(&claim) {
		return nil, nil
	}
	return &claim, nil
}
