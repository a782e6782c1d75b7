package inplace

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// watchApplication names all that a step can wait for.
func (r *restore) watchApplication() []engines.Watch {
	apps, batch := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	watches := r.run.WatchAll(engines.PodKind, engines.ClaimKind, batch.WithKind("Job"),
		apps.WithKind(workloads.KindDeployment), apps.WithKind(workloads.KindStatefulSet),
		apps.WithKind(workloads.KindDaemonSet), batch.WithKind(workloads.KindCronJob))
	if r.Release != "" {
		releaseKind := helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
		watches = append(watches, engines.Watch{Kind: releaseKind, Namespace: r.run.Operation.Namespace, NamePrefix: r.Release})
	}
	// Volumes are cluster-wide, so they are watched only for the one step that waits on them.
	for _, c := range r.Claims {
		for _, name := range []string{c.oldVolume(), c.New.Volume} {
			if r.Step == stepSwap && name != "" {
				watches = append(watches, engines.Watch{Kind: staging.VolumeKind, NamePrefix: name})
			}
		}
	}
	return watches
}
