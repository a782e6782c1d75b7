package volsync

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	noProvisioner          = "kubernetes.io/no-provisioner"
	gibibyte               = 1 << 30
	// dataPerCache is how many times larger a claim is than its mover's cache, which holds the repository's index and folders.
	dataPerCache = 50
)

// settings is the parameters that shape a mover. A Backup records them, and a Restore starts from that record.
type settings struct {
	Mover moverSettings `json:"mover,omitzero"`
	Cache cacheSettings `json:"cache,omitzero"`
}

type moverSettings struct {
	identity
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
}

type cacheSettings struct {
	StorageClassName string                            `json:"storageClassName,omitempty"`
	AccessMode       corev1.PersistentVolumeAccessMode `json:"accessMode,omitempty"`
	Capacity         string                            `json:"capacity,omitempty"`
}

// or fills what is unset from other settings.
func (s settings) or(other settings) settings {
	s.Mover.identity = s.Mover.or(other.Mover.identity)
	s.Mover.CPU, s.Mover.Memory = cmp.Or(s.Mover.CPU, other.Mover.CPU), cmp.Or(s.Mover.Memory, other.Mover.Memory)
	s.Cache.Capacity = cmp.Or(s.Cache.Capacity, other.Cache.Capacity)
	if s.Cache.StorageClassName == "" {
		s.Cache.StorageClassName, s.Cache.AccessMode = other.Cache.StorageClassName, cmp.Or(s.Cache.AccessMode, other.Cache.AccessMode)
	}
	return s
}

// restic returns the fields that a source and a destination share, for a mover that works on a claim like data.
func (s settings) restic(ctx context.Context, run engines.Run, store repositoryParameter, data claims.ClaimRecord) (restic, error) {
	policy, err := readNamespacePolicy(ctx, run)
	if err != nil {
		return restic{}, err
	}
	var classes storagev1.StorageClassList
	if err := run.Client.List(ctx, &classes); err != nil {
		return restic{}, fmt.Errorf("listing StorageClasses: %w", err)
	}
	class, mode := s.Cache.storage(classes.Items, data)
	size, err := resource.ParseQuantity(s.Cache.Capacity)
	if err != nil {
		size = *resource.NewQuantity(max(1, data.Size.Value()/dataPerCache/gibibyte)*gibibyte, resource.BinarySI)
	}
	return restic{
		Repository:            store.SecretName,
		CustomCA:              store.CustomCA,
		CacheStorageClassName: class,
		CacheAccessModes:      []corev1.PersistentVolumeAccessMode{cmp.Or(s.Cache.AccessMode, mode)},
		CacheCapacity:         &size,
		MoverSecurityContext:  s.Mover.securityContext(policy.isPrivileged),
		MoverResources:        s.Mover.resources(),
	}, nil
}

// storage chooses the cache's class, or none for the default one, and an access mode that the class serves.
// Left alone, VolSync asks the default class for the data's modes.
func (c cacheSettings) storage(classes []storagev1.StorageClass, data claims.ClaimRecord) (string, corev1.PersistentVolumeAccessMode) {
	i := slices.IndexFunc(classes, func(class storagev1.StorageClass) bool {
		return class.Name == ptr.Deref(data.StorageClassName, "") && class.Provisioner != noProvisioner
	})
	if c.StorageClassName != "" || i < 0 {
		return c.StorageClassName, corev1.ReadWriteOnce
	}
	own, isShared := classes[i], slices.Contains(data.AccessModes, corev1.ReadWriteMany)
	hasDefault := slices.ContainsFunc(classes, func(class storagev1.StorageClass) bool {
		return class.Annotations[defaultClassAnnotation] == "true"
	})
	// Such a class puts the cache where the mover can reach the data, and leaves no volume behind.
	followsMover := waitsForConsumer(own) && ptr.Deref(own.ReclaimPolicy, "") != corev1.PersistentVolumeReclaimRetain
	switch {
	case isShared && !hasDefault:
		return own.Name, corev1.ReadWriteMany
	case !isShared && (followsMover || !hasDefault):
		return own.Name, corev1.ReadWriteOnce
	}
	return "", corev1.ReadWriteOnce
}

func waitsForConsumer(class storagev1.StorageClass) bool {
	return ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// resources sets both requests and limits, since a quota can insist on either.
func (m moverSettings) resources() *corev1.ResourceRequirements {
	amounts := corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]string{corev1.ResourceCPU: m.CPU, corev1.ResourceMemory: m.Memory} {
		if amount, err := resource.ParseQuantity(text); err == nil {
			amounts[name] = amount
		}
	}
	if len(amounts) == 0 {
		return nil
	}
	return &corev1.ResourceRequirements{Requests: amounts, Limits: amounts}
}
