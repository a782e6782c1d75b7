package inplace

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// watchApplication names all that a step can wait for.
func (m *machine) watchApplication() []engines.Watch {
	apps, batch := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	watches := m.run.WatchAll(engines.PodKind, engines.ClaimKind, batch.WithKind("Job"),
		apps.WithKind(workloads.KindDeployment), apps.WithKind(workloads.KindStatefulSet),
		apps.WithKind(workloads.KindDaemonSet), batch.WithKind(workloads.KindCronJob))
	if m.Release != "" {
		releaseKind := helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
		watches = append(watches, engines.Watch{Kind: releaseKind, Namespace: m.run.Operation.Namespace, NamePrefix: m.Release})
	}
	// Volumes are cluster-wide, so they are watched only for the one step that waits on them.
	for _, c := range m.Claims {
		if m.Step == stepRebind && c.Old != nil {
			watches = append(watches, engines.Watch{Kind: corev1.SchemeGroupVersion.WithKind("PersistentVolume"), NamePrefix: c.Old.Volume})
		}
	}
	return watches
}
