package staging

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Area is where one Operation stages its volumes. It is stored in checkpoints.
type Area struct {
	// Namespace belongs to the Operation alone, and has none of the tenant's quotas. It is empty if the engine needs none.
	Namespace string   `json:"namespace,omitempty"`
	Volumes   []Volume `json:"volumes,omitempty"`
}

// Volume describes the new volume for one of the application's claims.
type Volume struct {
	Claim string `json:"claim"`
	// Size is enough for both the backup's data and the claim's request.
	Size            resource.Quantity                   `json:"size"`
	AccessModes     []corev1.PersistentVolumeAccessMode `json:"accessModes"`
	Class           string                              `json:"class"`
	VolumeMode      *corev1.PersistentVolumeMode        `json:"volumeMode,omitempty"`
	AttributesClass *string                             `json:"attributesClass,omitempty"`
	// Node is one on which the application can use the volume. It is empty where the storage has no topology.
	Node string `json:"node,omitempty"`
	// IsBeside says that the volume is provisioned in the application's namespace.
	IsBeside bool `json:"beside,omitempty"`
}

func namespaceOf(operation types.UID) string {
	return policy.StagingNamespace(operation)
}

// Open creates the Area's namespace, if it has one.
func (a Area) Open(ctx context.Context, run engines.Run) error {
	if a.Namespace == "" {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.Namespace, Labels: labelsOf(run)}}
	// A helper must be root to give files their owners, and needs nothing of the host.
	namespace.Labels["pod-security.kubernetes.io/enforce"] = "baseline"
	metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, stagedForAnnotation, run.Operation.Namespace+"/"+run.Operation.Name)
	err := run.Client.Get(ctx, client.ObjectKey{Name: a.Namespace}, &corev1.Namespace{})
	if apierrors.IsNotFound(err) {
		err = client.IgnoreAlreadyExists(run.Client.Create(ctx, namespace, fieldOwner))
	}
	if err != nil {
		return fmt.Errorf("creating namespace %s: %w", a.Namespace, err)
	}
	return nil
}

// ClaimKey returns where Provision makes a volume's claim. No claim has had that name
// before, so a class that names directories after claims gives it a new one.
func (a Area) ClaimKey(run engines.Run, v Volume) client.ObjectKey {
	key := client.ObjectKey{Namespace: a.Namespace, Name: run.ObjectName("staged", v.Claim)}
	if v.IsBeside {
		key.Namespace = run.Operation.Namespace
	}
	return key
}

// Each works on all volumes side by side. It reports the first failure, or else the first wait, or else success.
func (a Area) Each(do func(Volume) (engines.Result, error)) (engines.Result, error) {
	merged := engines.Report(engines.Succeeded, "", "%s ready", engines.Plural(len(a.Volumes), "the new volume is", "the new volumes are"))
	progress := opsv1alpha1.Progress{Total: int64(len(a.Volumes))}
	for _, v := range a.Volumes {
		result, err := do(v)
		switch {
		case err != nil:
			return engines.Result{}, err
		case result.Outcome == engines.Succeeded:
			progress.Completed++
		case result.Outcome != engines.Running:
			return result, nil
		case merged.Outcome == engines.Succeeded:
			merged = result
		default:
			merged.WakeOn = append(merged.WakeOn, result.WakeOn...)
			merged.RecheckAfter = cmp.Or(merged.RecheckAfter, result.RecheckAfter)
		}
	}
	merged.Progress = &progress
	return merged, nil
}

// Watches names what Close and Discard wait for.
func (a Area) Watches(run engines.Run) []engines.Watch {
	staged := labels.Set{Label: string(run.Operation.UID)}
	watches := []engines.Watch{
		{Kind: VolumeKind, Labels: staged},
		{Kind: engines.ClaimKind, Namespace: run.Operation.Namespace, Labels: staged},
	}
	if a.Namespace != "" {
		watches = append(watches, engines.Watch{Kind: corev1.SchemeGroupVersion.WithKind("Namespace"), NamePrefix: a.Namespace},
			engines.Watch{Kind: engines.ClaimKind, Namespace: a.Namespace})
	}
	return watches
}
