package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// ServerNamespace returns the namespace that the APIService points to, or else the usual one.
func (c Checker) ServerNamespace(ctx context.Context) string {
	var service struct {
		Spec struct{ Service struct{ Namespace string } }
	}
	// What can't be read leaves the default.
	_ = c.get(ctx, "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1."+appsv1alpha1.GroupName, &service)
	return cmp.Or(service.Spec.Service.Namespace, defaultNamespace)
}

// storeAndCluster finds where the store and the cluster around it disagree, as after the store's restore or loss.
func (c Checker) storeAndCluster(ctx context.Context, namespace string) []Finding {
	var instances appsv1alpha1.ApplicationInstanceList
	var releases metav1.PartialObjectMetadataList
	// In this order, an instance that is created meanwhile can't seem missing.
	releasesErr := c.get(ctx, "/apis/helm.toolkit.fluxcd.io/v2/helmreleases", &releases)
	err := c.get(ctx, "/apis/"+appsv1alpha1.SchemeGroupVersion.String()+"/applicationinstances", &instances)
	findings := c.setAside(ctx, namespace)
	switch {
	case apierrors.IsForbidden(err):
		return append(findings, unread("Instances and releases", "the ApplicationInstances of all namespaces", err))
	case err != nil:
		// The findings of the API say why.
		return findings
	}
	findings = append(findings, c.outdated(instances.Items)...)
	if apierrors.IsNotFound(releasesErr) {
		return findings
	} else if releasesErr != nil {
		return append(findings, unread("Releases", "the HelmReleases of all namespaces", releasesErr))
	}
	return append(findings, c.withoutInstance(releases.Items, policy.ReleasesOf(instances.Items))...)
}

func (c Checker) outdated(instances []appsv1alpha1.ApplicationInstance) []Finding {
	var findings []Finding
	for i := range instances {
		instance := &instances[i]
		detail := "is from a restored store, and the controller has yet to compare it with its release"
		blocked := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionBlocked)
		if blocked != nil && blocked.Status == metav1.ConditionTrue && blocked.Reason == policy.ReasonStoreRestored {
			why, _, _ := strings.Cut(blocked.Message, ". ")
			detail = "is Blocked: " + why
		} else if !policy.IsMarkedRestored(instance) {
			continue
		}
		accept := fmt.Sprintf("-n %s annotate --overwrite applicationinstance %s %s=%s",
			instance.Namespace, instance.Name, policy.StoreRestoredAnnotation, policy.Accepted)
		findings = append(findings, Finding{"Instance " + instance.Namespace + "/" + instance.Name, Warning, detail,
			"Apply its current manifest, or delete it, or accept the restored spec: " + c.Place.Kubectl(accept)})
	}
	if len(findings) == 0 {
		return []Finding{{Subject: "Instances", Detail: "none is older than its release"}}
	}
	return findings
}

func (c Checker) withoutInstance(releases []metav1.PartialObjectMetadata, claimed policy.ClaimedReleases) []Finding {
	var findings []Finding
	for i := range releases {
		if release := &releases[i]; claimed.LacksInstance(release) {
			silence := fmt.Sprintf("-n %s annotate helmrelease %s %s=true", release.Namespace, release.Name, policy.OrphanedAnnotation)
			findings = append(findings, Finding{"Release " + release.Namespace + "/" + release.Name, Warning,
				"has no ApplicationInstance " + release.Labels[appsv1alpha1.InstanceLabel] + ", so nothing backs it up",
				"Apply the instance again, or restore the store. If it is meant to run alone: " + c.Place.Kubectl(silence)})
		}
	}
	if len(findings) == 0 {
		return []Finding{{Subject: "Releases", Detail: "each of ours has its instance, or was orphaned on purpose"}}
	}
	return findings
}

// setAside reports nothing while nothing is set aside.
func (c Checker) setAside(ctx context.Context, namespace string) []Finding {
	report, err := c.Kube.CoreV1().ConfigMaps(namespace).Get(ctx, policy.SetAsideConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return []Finding{unread("Former namespaces", "ConfigMaps in namespace "+namespace, err)}
	}
	var findings []Finding
	for _, key := range slices.Sorted(maps.Keys(report.Data)) {
		name, uid, _ := strings.Cut(key, ".")
		findings = append(findings, Finding{"Former namespace " + name, Warning,
			"is gone, and its objects are set aside (" + report.Data[key] + ")",
			"Only if the namespace that has this name now is the same tenant's: " +
				c.Place.Kubectl(fmt.Sprintf("annotate namespace %s %s=%s", name, policy.InheritsAnnotation, uid))})
	}
	return findings
}
