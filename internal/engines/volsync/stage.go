package volsync

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// stage fills a new volume for a restore in place. It works in the application's namespace:
// the mover connects to an address of the tenant's choice, so it must stay behind the tenant's NetworkPolicies.
type stage struct {
	mover
}

var _ staging.Source = stage{}

func newStage() stage {
	return stage{mover{kind: destinationKind, nameParts: []string{"staged"}}}
}

func (s stage) Plan(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, err := restoreParametersOf(run)
	if err != nil {
		return engines.Result{}, err
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	stored, failure, err := planRestore(ctx, run, p, namespace)
	if stored == nil {
		return ptr.Deref(failure, engines.Result{}), err
	}
	stored.Like = stored.Like.NoSmallerThan(namespace.Claim(stored.Claim))
	switch {
	case stored.Claim != stored.Like.Name:
		return engines.Report(engines.Failed, claims.ReasonBackupNotUsable,
			"the repository in Secret %s is not known to hold claim %s; name in pvc the application's claim that was backed up to it",
			p.Repository.SecretName, stored.Claim), nil
	case stored.Like.Size.IsZero():
		return stored.sizeUnknown(), nil
	}
	secret := &metav1.PartialObjectMetadata{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	switch err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: p.Repository.SecretName}, secret); {
	case apierrors.IsNotFound(err):
		return engines.Report(engines.Failed, reasonNoRepository,
			"Secret %s does not exist; check repository.secretName", p.Repository.SecretName), nil
	case apierrors.IsForbidden(err):
		// The server, which previews a restore, may read no Secret.
	case err != nil:
		return engines.Result{}, fmt.Errorf("looking for Secret %s: %w", p.Repository.SecretName, err)
	}
	result := s.announce(run, stored, "restoring %s", stored.Claim)
	result.Outputs["pvcName"] = stored.Claim
	return result, nil
}

func (stage) Contents(run engines.Run) (staging.Contents, error) {
	_, stored, err := readRestore(run)
	if err != nil {
		return staging.Contents{}, err
	}
	return staging.Contents{Claims: []claims.ClaimRecord{stored.Like}, Origin: stored.Origin, Caveats: stored.Caveats, StagesBeside: true}, nil
}

// Fill provisions the volume first, where the application can use it. The scheduler then takes the mover there.
func (s stage) Fill(ctx context.Context, run engines.Run, area staging.Area) (engines.Result, error) {
	p, stored, err := readRestore(run)
	if err != nil {
		return engines.Result{}, err
	}
	if len(area.Volumes) != 1 {
		return engines.Result{}, fmt.Errorf("a repository holds one claim, and %d volumes are to be filled", len(area.Volumes))
	}
	volume := area.Volumes[0]
	if result, err := area.Provision(ctx, run, volume, ""); err != nil || result.Outcome != engines.Succeeded {
		return result, err
	}
	object, err := s.get(ctx, run)
	switch {
	case err != nil:
		return engines.Result{}, err
	case done(run, object):
		return stored.verdict(ctx, run, p, object)
	case object == nil && !stored.IsFilling:
		data := claims.ClaimRecord{StorageClassName: &volume.Class, AccessModes: volume.AccessModes, Size: volume.Size}
		spec, err := stored.destination(ctx, run, p, area.ClaimKey(run, volume).Name, data)
		if err != nil {
			return engines.Result{}, err
		}
		return s.create(ctx, run, spec, nil)
	case object == nil || object.DeletionTimestamp != nil:
		return engines.Vanished(s.kind.Kind, s.name(run)), nil
	}
	result, err := s.progress(ctx, run, object)
	stored.IsFilling, result.Checkpoint = true, stored
	return result, err
}

func (s stage) Dismantle(ctx context.Context, run engines.Run, _ staging.Area) (engines.Result, error) {
	return s.remove(ctx, run, engines.Succeeded)
}
