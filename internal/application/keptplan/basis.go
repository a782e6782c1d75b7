package keptplan

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Basis is two digests. A plan is current while both are the same.
type Basis struct {
	// Inputs is what DigestInputs returns, which the server can check too.
	Inputs string `json:"inputs"`
	// Secrets stands for the versions of the Secrets that were read, which only the controller can see.
	Secrets string `json:"secrets"`
}

func (b Basis) String() string {
	return b.Inputs + "." + b.Secrets
}

// DigestInputs stands for all but Secrets that decides the plan of an Upgrade: the instance as it is stored, with
// its held edit, the policy on it, its deployed revision, and the ConfigMaps that hold values before or after.
func DigestInputs(
	ctx context.Context, host client.Reader, instance *appsv1alpha1.ApplicationInstance, rules policy.Instances, configMaps []string,
) (string, error) {
	released := policy.Released(instance)
	inputs, err := json.Marshal([]any{
		instance.UID, instance.Spec.Release, policy.InputsOf(instance), policy.InputsOf(released),
		ptr.Deref(instance.Status.CatalogValues, appsv1alpha1.CatalogValues{}).Defaults, instance.Status.DeployedVersion,
		instance.Spec.UpgradePolicy, ptr.Deref(instance.Status.HeldEdit, appsv1alpha1.HeldEdit{}).Phase,
	})
	if err != nil {
		return "", fmt.Errorf("encoding the instance's inputs: %w", err)
	}
	deployed, err := deployedRevision(ctx, host, instance)
	if err != nil {
		return "", err
	}
	versions, err := DigestVersions(ctx, host, "ConfigMap", instance.Namespace, configMaps)
	parts := append([]string{string(inputs), deployed, versions}, policyVersions(rules, instance, released)...)
	return flux.Digest(parts...), err
}

// policyVersions names the generations of the Cluster, and of the entries that concern one of the instances.
func policyVersions(rules policy.Instances, instances ...*appsv1alpha1.ApplicationInstance) []string {
	var versions []string
	if rules.Cluster != nil {
		versions = append(versions, fmt.Sprint(rules.Cluster.UID, "/", rules.Cluster.Generation))
	}
	for _, entry := range rules.Entries {
		if slices.ContainsFunc(instances, func(instance *appsv1alpha1.ApplicationInstance) bool {
			return entry.Name == instance.Spec.AppRef.CatalogID || policy.Pins(entry, instance.Spec.Chart)
		}) {
			versions = append(versions, fmt.Sprint(entry.Name, "/", entry.UID, "/", entry.Generation))
		}
	}
	slices.Sort(versions)
	return versions
}

// ReadRelease returns the HelmRelease of an instance's release name, or nil.
func ReadRelease(ctx context.Context, host client.Reader, instance *appsv1alpha1.ApplicationInstance) (*helmv2.HelmRelease, error) {
	if instance.Spec.Release == nil {
		return nil, nil
	}
	release := &helmv2.HelmRelease{}
	switch err := host.Get(ctx, client.ObjectKey{Namespace: instance.Namespace, Name: instance.Spec.Release.Name}, release); {
	case err == nil:
		return release, nil
	case client.IgnoreNotFound(err) == nil || meta.IsNoMatchError(err):
		return nil, nil
	default:
		return nil, fmt.Errorf("reading HelmRelease %s: %w", instance.Spec.Release.Name, err)
	}
}

func deployedRevision(ctx context.Context, host client.Reader, instance *appsv1alpha1.ApplicationInstance) (string, error) {
	release, err := ReadRelease(ctx, host, instance)
	if release == nil || release.Status.History.Latest() == nil {
		return "", err
	}
	latest := release.Status.History.Latest()
	return fmt.Sprint(release.UID, "/", latest.Version, "/", latest.Status), nil
}

// DigestVersions stands for the present versions of some Secrets or ConfigMaps, which need not exist.
func DigestVersions(ctx context.Context, host client.Reader, kind, namespace string, names []string) (string, error) {
	var versions []string
	for _, name := range names {
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
		if err := host.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); client.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("reading %s %s: %w", kind, name, err)
		}
		versions = append(versions, name, string(object.UID), object.ResourceVersion)
	}
	return flux.Digest(versions...), nil
}
