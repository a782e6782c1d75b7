package health

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// dependency is another project's controller, or an API of Kubernetes' own.
type dependency struct {
	subject                string
	groupVersion, resource string
	// deployments are the names that its usual installers give to its controller.
	deployments []string
	// missing is the verdict without it.
	missing Verdict
	fix     string
}

func dependencies() []dependency {
	const flux = "Install Flux, or upgrade it: flux install --components=source-controller,helm-controller"
	engine := func(name opsv1alpha1.OperationEngine, groupVersion, resource, project string, deployments ...string) dependency {
		return dependency{"Engine " + string(name), groupVersion, resource, deployments, Warning, "To use this engine, install " + project + "."}
	}
	return []dependency{
		{"Flux source-controller", "source.toolkit.fluxcd.io/v1", "ocirepositories", []string{"source-controller"}, Failed, flux},
		{"Flux helm-controller", "helm.toolkit.fluxcd.io/v2", "helmreleases", []string{"helm-controller"}, Failed, flux},
		engine(opsv1alpha1.EngineHelm, "helm.toolkit.fluxcd.io/v2", "helmreleases", "Flux"),
		engine(opsv1alpha1.EngineHelmHookJob, "helm.toolkit.fluxcd.io/v2", "helmreleases", "Flux"),
		engine(opsv1alpha1.EngineJob, "batch/v1", "jobs", "Kubernetes' batch API"),
		engine(opsv1alpha1.EngineSnapshot, "snapshot.storage.k8s.io/v1", "volumesnapshots", "the CSI snapshot controller and its CRDs", "snapshot-controller"),
		engine(opsv1alpha1.EngineVelero, "velero.io/v1", "backups", "Velero", "velero"),
		engine(opsv1alpha1.EngineVolSync, "volsync.backube/v1alpha1", "replicationsources", "VolSync", "volsync"),
		engine(opsv1alpha1.EngineWorkflow, "argoproj.io/v1alpha1", "workflows", "Argo Workflows", "workflow-controller", "argo-workflows-workflow-controller"),
	}
}

func (c Checker) dependency(ctx context.Context, d dependency) Finding {
	var list metav1.APIResourceList
	if err := c.get(ctx, "/apis/"+d.groupVersion, &list); err != nil && !apierrors.IsNotFound(err) {
		return unread(d.subject, "the list of APIs", err)
	}
	if !slices.ContainsFunc(list.APIResources, func(resource metav1.APIResource) bool { return resource.Name == d.resource }) {
		return Finding{d.subject, d.missing, fmt.Sprintf("not installed: no %s in %s", d.resource, d.groupVersion), d.fix}
	}
	for _, name := range d.deployments {
		if namespace, seen := c.stopped(ctx, name); namespace != "" {
			return Finding{d.subject, Failed, fmt.Sprintf("Deployment %s/%s has no ready Pod", namespace, name), "See why: " + c.inspect(namespace, name)}
		} else if seen {
			return Finding{Subject: d.subject, Detail: "its API is served, and its controller is ready"}
		}
	}
	if len(d.deployments) > 0 {
		return Finding{Subject: d.subject, Detail: "its API is served; no Deployment was seen to check"}
	}
	return Finding{Subject: d.subject, Detail: "its API is served"}
}
