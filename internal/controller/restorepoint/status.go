package restorepoint

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/retention"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// statusOf returns the status that a backup's point should have.
func (p *pass) statusOf(ctx context.Context, backup *archive.Backup, point *opsv1alpha1.RestorePoint) (opsv1alpha1.RestorePointStatus, error) {
	// A description that can no longer be read must not hand the platform's backup to a tenant.
	if backup.Description == nil {
		backup.SetOwner(point.Status.Source)
	}
	status := backup.Status
	status.ObservedGeneration, status.NamespaceUID = point.Generation, point.Status.NamespaceUID
	status.Conditions = slices.Clone(point.Status.Conditions)
	// Such a backup would be the newest for ever, and so silence the alerts.
	if status.TakenAt.Sub(p.clock.Now()) > retention.MaxClockSkew {
		// No event tells that the time has come, or that our own clock has been put right.
		p.wakeAfter(time.Hour)
		backup.Refuse(archive.ReasonRecordDamaged, "The backup's record says that it was taken in the future.")
	}
	secrets := passSecrets{pass: p}
	if name := backup.RepositorySecret; name != "" {
		if err := secrets.Get(ctx, client.ObjectKey{Namespace: point.Namespace, Name: name}, &corev1.Secret{}); apierrors.IsNotFound(err) {
			backup.Refuse(archive.ReasonRepositoryNotFound, "Secret %s, which opens the repository, does not exist.", name)
		} else if err != nil {
			return status, err
		}
	}
	// A record from the bucket must not probe the controller's own Secrets.
	if backup.Description != nil && point.Namespace != p.ownNamespace && backup.Restorable.Reason != archive.ReasonInProgress {
		var err error
		if status.ChangedSecrets, err = backup.Description.ChangedSecrets(ctx, secrets, point.Namespace); err != nil {
			return status, err
		}
	}
	p.setCondition(&status, backup.Restorable)
	p.setCondition(&status, metav1.Condition{
		Type: opsv1alpha1.ConditionVerified, Status: metav1.ConditionUnknown, Reason: "NotVerified",
		Message: "No restore has proved this backup.",
	})
	return status, nil
}

func (p *pass) setCondition(status *opsv1alpha1.RestorePointStatus, condition metav1.Condition) {
	condition.ObservedGeneration, condition.LastTransitionTime = status.ObservedGeneration, metav1.NewTime(p.clock.Now())
	meta.SetStatusCondition(&status.Conditions, condition)
}

func (p *pass) save(ctx context.Context, point *opsv1alpha1.RestorePoint, status opsv1alpha1.RestorePointStatus) error {
	if equality.Semantic.DeepEqual(point.Status, status) {
		return nil
	}
	point.Status = status
	return p.live.Status().Update(ctx, point)
}

// passSecrets gets each Secret once in a pass, and has the group looked at again when it changes.
type passSecrets struct {
	client.Reader
	pass *pass
}

func (s passSecrets) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	p := s.pass
	secret, isKnown := p.known[key]
	if !isKnown {
		p.secrets.add(p.group, key)
		secret = &corev1.Secret{}
		if err := p.live.Get(ctx, key, secret); apierrors.IsNotFound(err) {
			secret = nil
		} else if err != nil {
			return err
		}
		p.known[key] = secret
	}
	if secret == nil {
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	}
	secret.DeepCopyInto(into.(*corev1.Secret))
	return nil
}
