package health

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

const (
	installFlux    = "Install " + flux.Minimum + " or later: flux install --components=source-controller,helm-controller"
	aggregateLabel = "rbac.authorization.k8s.io/aggregate-to-"
)

// fluxInstallation judges Flux's version, and who may write its objects. Without Flux, other findings say so.
func (c Checker) fluxInstallation(ctx context.Context) []Finding {
	const subject = "Flux version"
	var definition apiextensionsv1.CustomResourceDefinition
	err := c.get(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/helmreleases.helm.toolkit.fluxcd.io", &definition)
	if apierrors.IsNotFound(err) {
		return nil
	}
	version := Finding{Subject: subject, Detail: "its HelmRelease API has all that is used"}
	switch gaps := flux.GapsOf(&definition); {
	case err != nil:
		version = unread(subject, "CustomResourceDefinitions", err)
	case gaps.OwnershipCheck:
		version = Finding{subject, Failed, "too old: no instance is installed or changed", installFlux}
	case len(gaps.Shortfalls(true, true)) > 0:
		version = Finding{subject, Warning, strings.Join(gaps.Shortfalls(true, true), "; "), "Upgrade to helm-controller 1.6 or later."}
	}
	return []Finding{version, c.fluxRights(ctx)}
}

// fluxRights warns if the roles that tenants usually hold may write Flux objects, as a stock Flux arranges.
func (c Checker) fluxRights(ctx context.Context) Finding {
	const subject = "Flux and tenants"
	roles, err := c.Kube.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return unread(subject, "ClusterRoles", err)
	}
	var writers, sources []string
	for _, role := range roles.Items {
		switch {
		case !slices.ContainsFunc(role.Rules, writesFluxObjects):
		case role.Name == "edit" || role.Name == "admin":
			writers = append(writers, role.Name)
		case role.Labels[aggregateLabel+"edit"] == "true" || role.Labels[aggregateLabel+"admin"] == "true":
			sources = append(sources, role.Name)
		}
	}
	if len(writers) == 0 {
		return Finding{Subject: subject, Detail: "the roles edit and admin can't write Flux objects"}
	}
	fix := "Take those rights out of the roles"
	if len(sources) > 0 {
		fix += ": " + c.Place.Kubectl("label clusterrole "+strings.Join(sources, " ")+" "+aggregateLabel+"edit- "+aggregateLabel+"admin-")
	}
	detail := "whoever holds the role " + strings.Join(writers, " or ") + " can write Flux objects, " +
		"and so install any chart with Flux's own rights"
	return Finding{subject, Warning, detail, fix + " (see docs/security.md#locking-flux-down)"}
}

// writesFluxObjects reports whether a rule lets its holder have Flux apply something.
func writesFluxObjects(rule rbacv1.PolicyRule) bool {
	grants := func(granted []string, wanted ...string) bool {
		return slices.ContainsFunc(granted, func(name string) bool { return name == "*" || slices.Contains(wanted, name) })
	}
	return grants(rule.Verbs, "create", "update", "patch") &&
		grants(rule.APIGroups, "helm.toolkit.fluxcd.io", "source.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io") &&
		grants(rule.Resources, "helmreleases", "ocirepositories", "helmrepositories", "helmcharts", "kustomizations")
}
