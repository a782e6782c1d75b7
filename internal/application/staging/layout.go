package staging

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Reasons for which volumes can't be staged.
const (
	reasonClassUnusable      = "StorageClassUnusable"
	reasonProvisioningFailed = "ProvisioningFailed"
	reasonNotNew             = "StorageNotNew"
	reasonUnreachable        = "VolumeUnreachable"
)

func failure(reason, format string, args ...any) *engines.Result {
	return new(engines.Report(engines.Failed, reason, format, args...))
}

// Layout describes the volumes that a backup needs, or returns why they can't be had. It only reads.
// A claim that exists keeps its class and its modes, which neither Helm nor a StatefulSet could change.
func Layout(ctx context.Context, run engines.Run, namespace *claims.Namespace, contents Contents) (Area, *engines.Result, error) {
	var classes storagev1.StorageClassList
	if err := run.Client.List(ctx, &classes); err != nil {
		return Area{}, nil, fmt.Errorf("listing StorageClasses: %w", err)
	}
	var area Area
	for _, stored := range contents.Claims {
		like, live := stored, namespace.Claim(stored.Name)
		if live != nil {
			like = claims.RecordClaim(live)
		}
		if stored.Size.Cmp(like.Size) > 0 {
			like.Size = stored.Size
		}
		class, refused := chooseClass(classes.Items, like)
		switch {
		case refused != nil:
			return Area{}, refused, nil
		case like.Size.IsZero():
			return Area{}, failure(claims.ReasonBackupNotUsable,
				"nothing says how large claim %s must be; create it, and restore again", like.Name), nil
		case stored.VolumeMode != nil && *stored.VolumeMode != ptr.Deref(like.VolumeMode, corev1.PersistentVolumeFilesystem):
			return Area{}, failure(claims.ReasonBackupNotUsable,
				"claim %s had volumeMode %s when it was backed up, and has another now", like.Name, *stored.VolumeMode), nil
		}
		spec := like.New("", "", nil).Spec
		volume := Volume{
			Claim: like.Name, Size: like.Size, AccessModes: spec.AccessModes, Class: class.Name,
			VolumeMode: like.VolumeMode, AttributesClass: like.VolumeAttributesClassName,
			IsBeside: contents.StagesBeside || needsTenantsSecrets(class),
		}
		area.Volumes = append(area.Volumes, volume)
	}
	if !contents.StagesBeside {
		area.Namespace = namespaceOf(run.Operation.UID)
	}
	return area, nil, nil
}

// chooseClass returns a claim's class, or why it won't do.
func chooseClass(classes []storagev1.StorageClass, claim claims.ClaimRecord) (*storagev1.StorageClass, *engines.Result) {
	const byHand = "restore it by hand, without inPlace"
	i := slices.IndexFunc(classes, func(class storagev1.StorageClass) bool {
		if claim.StorageClassName == nil {
			return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
		}
		return class.Name == *claim.StorageClassName
	})
	switch name := ptr.Deref(claim.StorageClassName, ""); {
	case i < 0 && name == "":
		return nil, failure(reasonClassUnusable, "claim %s has no StorageClass that could provision a second volume; %s", claim.Name, byHand)
	case i < 0:
		return nil, failure(reasonClassUnusable,
			"StorageClass %s of claim %s does not exist; an administrator can create it again, "+
				"or a new instance can name another in spec.restoreFrom.storageClassMapping", name, claim.Name)
	}
	if obstacle := obstacleIn(&classes[i]); obstacle != "" {
		return nil, failure(reasonClassUnusable, "StorageClass %s of claim %s %s; %s", classes[i].Name, claim.Name, obstacle, byHand)
	}
	return &classes[i], nil
}
