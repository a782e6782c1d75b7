package inplace

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// retainedLabel holds the namespace that a retained volume's data is from, and
// retainedAnnotation the Operation. They outlive both.
const (
	retainedLabel      = "ops.vworkspace.io/retained-from"
	retainedAnnotation = "ops.vworkspace.io/retained-by"
)

// replacedClaim is a claim that the restore fills.
type replacedClaim struct {
	Name string `json:"name"`
	// Old is nil if there was none of that name.
	Old *oldClaim `json:"old,omitempty"`
}

// oldClaim is what it takes to put a claim back on its volume.
type oldClaim struct {
	UID         types.UID                           `json:"uid"`
	Labels      map[string]string                   `json:"labels,omitempty"`
	Annotations map[string]string                   `json:"annotations,omitempty"`
	Owners      []metav1.OwnerReference             `json:"owners,omitempty"`
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes"`
	Size        resource.Quantity                   `json:"size"`
	// Selector and DataSource choose nothing once the volume is named, but Helm couldn't add them later.
	Selector   *metav1.LabelSelector             `json:"selector,omitempty"`
	DataSource *corev1.TypedLocalObjectReference `json:"dataSource,omitempty"`

	Volume    string                               `json:"volume"`
	VolumeUID types.UID                            `json:"volumeUID"`
	Policy    corev1.PersistentVolumeReclaimPolicy `json:"policy"`
}

// noteClaim describes a claim as it is now. One that exists without a volume of its own isn't usable.
func (m *machine) noteClaim(ctx context.Context, name string) (noted replacedClaim, usable bool, err error) {
	live := m.namespace.Claim(name)
	if live == nil {
		return replacedClaim{Name: name}, true, nil
	}
	volume, err := m.volumeOf(ctx, live)
	if volume == nil || volume.DeletionTimestamp != nil || live.Status.Phase != corev1.ClaimBound {
		return replacedClaim{}, false, err
	}
	annotations := maps.Clone(live.Annotations)
	// A claim that is born with the marks of a binding is taken for lost.
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, "pv.kubernetes.io/") || key == corev1.LastAppliedConfigAnnotation
	})
	return replacedClaim{Name: name, Old: &oldClaim{
		UID: live.UID, Labels: live.Labels, Annotations: annotations, Owners: live.OwnerReferences,
		AccessModes: live.Spec.AccessModes, Size: *live.Spec.Resources.Requests.Storage(), Selector: live.Spec.Selector, DataSource: live.Spec.DataSource,
		Volume: volume.Name, VolumeUID: volume.UID, Policy: volume.Spec.PersistentVolumeReclaimPolicy,
	}}, true, nil
}

// volume returns a volume if it is, or last was, bound to this namespace's claim of that name.
// A tenant can write any volume's name into a claim, but not the volume's claimRef.
func (m *machine) volume(ctx context.Context, name, claimName string) (*corev1.PersistentVolume, error) {
	if name == "" {
		return nil, nil
	}
	volume := &corev1.PersistentVolume{}
	if err := m.run.Client.Get(ctx, client.ObjectKey{Name: name}, volume); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading volume %s: %w", name, err)
	}
	if ref := volume.Spec.ClaimRef; ref == nil || ref.Namespace != m.run.Operation.Namespace || ref.Name != claimName {
		return nil, nil
	}
	return volume, nil
}

// volumeOf returns the volume that is bound to this very claim, or nil.
func (m *machine) volumeOf(ctx context.Context, live *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	volume, err := m.volume(ctx, live.Spec.VolumeName, live.Name)
	if volume == nil || volume.Spec.ClaimRef.UID != live.UID {
		return nil, err
	}
	return volume, nil
}

// oldVolume returns the volume that a claim had, or nil if it had none or someone has deleted or taken it.
func (m *machine) oldVolume(ctx context.Context, c replacedClaim) (*corev1.PersistentVolume, error) {
	if c.Old == nil {
		return nil, nil
	}
	volume, err := m.volume(ctx, c.Old.Volume, c.Name)
	if volume == nil || volume.UID != c.Old.VolumeUID {
		return nil, err
	}
	return volume, nil
}

// retainVolume has a volume outlive its claim. Its claimRef then stops any other from binding it.
func (m *machine) retainVolume(ctx context.Context, volume *corev1.PersistentVolume) error {
	return m.edit(ctx, volume, func() {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		metav1.SetMetaDataLabel(&volume.ObjectMeta, retainedLabel, m.run.Operation.Namespace)
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, retainedAnnotation, m.run.Operation.Name)
	})
}

// resetReclaimPolicy undoes retainVolume, for a volume that is the application's again.
func (m *machine) resetReclaimPolicy(ctx context.Context, volume *corev1.PersistentVolume, old *oldClaim) error {
	if volume.Annotations[retainedAnnotation] != m.run.Operation.Name {
		return nil
	}
	return m.edit(ctx, volume, func() {
		volume.Spec.PersistentVolumeReclaimPolicy = old.Policy
		delete(volume.Labels, retainedLabel)
		delete(volume.Annotations, retainedAnnotation)
	})
}

// inherit gives a new claim what the release, or an administrator, had given the old one, which may be nil.
func (m *machine) inherit(ctx context.Context, live *corev1.PersistentVolumeClaim, old *oldClaim) error {
	if old == nil {
		return nil
	}
	if err := m.edit(ctx, live, func() {
		live.Labels, live.Annotations = inherited(live.Labels, old.Labels), inherited(live.Annotations, old.Annotations)
	}); err != nil || old.Policy != corev1.PersistentVolumeReclaimRetain {
		return err
	}
	volume, err := m.volumeOf(ctx, live)
	if volume == nil {
		return err
	}
	return m.edit(ctx, volume, func() { volume.Spec.PersistentVolumeReclaimPolicy = old.Policy })
}

// inherited adds the old keys that are missing, but for those that tell how the old claim got its volume.
func inherited(own, old map[string]string) map[string]string {
	all := map[string]string{}
	for key, value := range old {
		domain, _, _ := strings.Cut(key, "/")
		ofVolume := domain == "volume.kubernetes.io" || domain == "volume.beta.kubernetes.io"
		ofRestore := key == opsv1alpha1.OperationLabel || strings.HasSuffix(domain, "velero.io") && key != opsv1alpha1.ExcludeFromBackupLabel
		if !ofVolume && !ofRestore {
			all[key] = value
		}
	}
	maps.Copy(all, own)
	return all
}

// recreate creates a claim as it was, for its old volume.
func (m *machine) recreate(ctx context.Context, c replacedClaim, volume *corev1.PersistentVolume) (*corev1.PersistentVolumeClaim, error) {
	size := c.Old.Size
	// An expansion may have been under way.
	if capacity := volume.Spec.Capacity.Storage(); capacity.Cmp(size) < 0 {
		size = *capacity
	}
	again := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.run.Operation.Namespace, Name: c.Name, Labels: c.Old.Labels, Annotations: c.Old.Annotations, OwnerReferences: c.Old.Owners},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: c.Old.AccessModes, Selector: c.Old.Selector, DataSource: c.Old.DataSource,
			Resources:  corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
			VolumeName: volume.Name, VolumeMode: volume.Spec.VolumeMode,
			StorageClassName: &volume.Spec.StorageClassName, VolumeAttributesClassName: volume.Spec.VolumeAttributesClassName,
		},
	}
	if err := m.run.Client.Create(ctx, again, fieldOwner); err != nil {
		return nil, fmt.Errorf("creating claim %s for volume %s: %w", c.Name, volume.Name, err)
	}
	return again, nil
}
