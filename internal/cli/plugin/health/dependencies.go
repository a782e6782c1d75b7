package health

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// dependency is another project's controller, or an API of Kubernetes' own.
type dependency struct {
	subject string
	// groupVersion is a group alone where any version will do.
	groupVersion, resource string
	// deployments are the names that its usual installers give to its controller.
	deployments []string
	// missing is the verdict without it.
	missing Verdict
	fix     string
}

func dependencies() []dependency {
	engine := func(name opsv1alpha1.OperationEngine, groupVersion, resource, project string, deployments ...string) dependency {
		return dependency{"Engine " + string(name), groupVersion, resource, deployments, Warning, "To use this engine, install " + project + "."}
	}
	return []dependency{
		{"Flux source-controller", "source.toolkit.fluxcd.io/v1", "ocirepositories", []string{"source-controller"}, Failed, installFlux},
		{"Flux helm-controller", "helm.toolkit.fluxcd.io/v2", "helmreleases", []string{"helm-controller"}, Failed, installFlux},
		engine(opsv1alpha1.EngineHelm, "helm.toolkit.fluxcd.io/v2", "helmreleases", "Flux"),
		engine(opsv1alpha1.EngineHelmHookJob, "helm.toolkit.fluxcd.io/v2", "helmreleases", "Flux"),
		engine(opsv1alpha1.EngineJob, "batch/v1", "jobs", "Kubernetes' batch API"),
		engine(opsv1alpha1.EngineSnapshot, "snapshot.storage.k8s.io/v1", "volumesnapshots", "the CSI snapshot controller and its CRDs", "snapshot-controller"),
		engine(opsv1alpha1.EngineVelero, "velero.io/v1", "backups", "Velero", "velero"),
		engine(opsv1alpha1.EngineVolSync, "volsync.backube/v1alpha1", "replicationsources", "VolSync", "volsync"),
		engine(opsv1alpha1.EngineWorkflow, "argoproj.io/v1alpha1", "workflows", "Argo Workflows", "workflow-controller", "argo-workflows-workflow-controller"),
		{"cert-manager", "cert-manager.io", "certificates", []string{"cert-manager"}, Warning, "To use spec.integrations.certManager, install cert-manager."},
		{"external-secrets", "external-secrets.io", "externalsecrets", []string{"external-secrets"}, Warning,
			"To use spec.integrations.externalSecrets, install the External Secrets Operator."},
	}
}

func (c Checker) dependency(ctx context.Context, d dependency) Finding {
	if served, err := c.serves(ctx, d.groupVersion, d.resource); err != nil {
		return unread(d.subject, "the list of APIs", err)
	} else if !served {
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

// serves reports whether the cluster has a resource in a group's version, or in any version of a group.
func (c Checker) serves(ctx context.Context, groupVersion, resource string) (bool, error) {
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: groupVersion}}}
	if !strings.Contains(groupVersion, "/") {
		group.Versions = nil
		if err := c.get(ctx, "/apis/"+groupVersion, &group); err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
	}
	for _, version := range group.Versions {
		var list metav1.APIResourceList
		if err := c.get(ctx, "/apis/"+version.GroupVersion, &list); err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
		if slices.ContainsFunc(list.APIResources, func(served metav1.APIResource) bool { return served.Name == resource }) {
			return true, nil
		}
	}
	return false, nil
}
