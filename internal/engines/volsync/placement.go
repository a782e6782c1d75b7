package volsync

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// placement keeps a mover on the nodes where the application can use a new claim that stands for the original.
// It is nil unless the claim's class provisions it wherever the mover happens to run.
func placement(ctx context.Context, run engines.Run, claim *corev1.PersistentVolumeClaim, original string) (*corev1.Affinity, error) {
	if claim.Spec.StorageClassName == nil || *claim.Spec.StorageClassName == "" {
		return nil, nil
	}
	var class storagev1.StorageClass
	if err := run.Client.Get(ctx, client.ObjectKey{Name: *claim.Spec.StorageClassName}, &class); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the StorageClass of claim %s: %w", claim.Name, err)
	}
	if !waitsForConsumer(class) {
		return nil, nil
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return nil, err
	}
	var pod corev1.PodSpec
	if i := slices.IndexFunc(namespace.Workloads, func(w claims.Workload) bool { return w.Uses(original) }); i >= 0 {
		pod = namespace.Workloads[i].Pod
	}
	// The original's volume, or else one that is mounted together with it.
	for _, name := range append([]string{original}, claims.Mounted(pod)...) {
		neighbour := namespace.Claim(name)
		if neighbour == nil {
			continue
		}
		volume, err := claims.Volume(ctx, run.Client, neighbour)
		if err != nil {
			return nil, err
		}
		if volume != nil && volume.Spec.NodeAffinity != nil {
			return requiring(volume.Spec.NodeAffinity.Required), nil
		}
	}
	// VolSync gives a mover no tolerations, so it may be unable to follow a workload that has some.
	if len(pod.Tolerations) > 0 {
		return nil, nil
	}
	return requiring(nodesOf(pod)), nil
}

func requiring(nodes *corev1.NodeSelector) *corev1.Affinity {
	if nodes == nil {
		return nil
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodes}}
}

// nodesOf joins a Pod's nodeSelector and its required node affinity. It is nil if there is neither.
func nodesOf(pod corev1.PodSpec) *corev1.NodeSelector {
	var nodes *corev1.NodeSelector
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil {
		nodes = pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.DeepCopy()
	}
	for _, key := range slices.Sorted(maps.Keys(pod.NodeSelector)) {
		if nodes == nil {
			nodes = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
		}
		label := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.NodeSelector[key]}}
		for i := range nodes.NodeSelectorTerms {
			nodes.NodeSelectorTerms[i].MatchExpressions = append(nodes.NodeSelectorTerms[i].MatchExpressions, label)
		}
	}
	return nodes
}
