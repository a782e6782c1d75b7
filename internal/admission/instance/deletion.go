package instance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Helm's annotations on the objects of a release.
const (
	helmReleaseName      = "meta.helm.sh/release-name"
	helmReleaseNamespace = "meta.helm.sh/release-namespace"
	helmResourcePolicy   = "helm.sh/resource-policy"
)

// claimsTimeLimit keeps a slow read, which only a warning needs, from failing a deletion.
const claimsTimeLimit = 5 * time.Second

// DeletionProtection returns the plugin that refuses to delete a protected instance, unless its namespace is being deleted.
func DeletionProtection(reader lookup.Reader) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		if !r.Old.Spec.DeletionProtection || r.Old.DeletionTimestamp != nil {
			return nil
		}
		// The namespace controller can be ahead of our cache.
		namespace, err := reader.Live().Namespace(ctx, r.Old.Namespace)
		if err != nil || namespace.DeletionTimestamp != nil {
			return client.IgnoreNotFound(err)
		}
		refused := refusal.Forbidden(opsv1alpha1.CauseDeletionProtected, "spec.deletionProtection is true; to delete the instance, first set it to false: "+
			`kubectl -n %s patch applicationinstance %s --type=merge -p '{"spec":{"deletionProtection":false}}'`, r.Old.Namespace, r.Old.Name)
		refused.Cause.Field = "spec.deletionProtection"
		return refused
	}, admission.Delete)
}

// WarnOfDataLoss returns the plugin that names the claims which a deletion removes. It refuses nothing. Host reads the cluster.
func WarnOfDataLoss(reader lookup.Reader, host client.Reader) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		fix := "to keep the data, set spec.deletionPolicy to KeepData before deleting"
		if last := r.Old.Status.LastRestorePoint; last != nil {
			fix += fmt.Sprintf("; its newest restore point, which stays, is %s of %s", last.Name, last.TakenAt.UTC().Format(time.RFC3339))
		} else {
			fix += "; it has no restore point"
		}
		limited, cancel := context.WithTimeout(ctx, claimsTimeLimit)
		defer cancel()
		switch names, err := claimsRemovedWith(limited, reader, host, r.Old); {
		case err != nil:
			rule.Warn(ctx, []string{fmt.Sprintf("can't tell which claims are deleted with ApplicationInstance %s (%s); %s",
				r.Old.Name, oneline.Of(err.Error(), 256), fix)})
		case len(names) > 0:
			rule.Warn(ctx, []string{fmt.Sprintf("deleting ApplicationInstance %s also deletes %s; %s", r.Old.Name, describeClaims(names), fix)})
		}
		return nil
	}, admission.Delete)
}

// claimsRemovedWith returns the sorted names of the claims that go when an instance is deleted.
func claimsRemovedWith(ctx context.Context, reader lookup.Reader, host client.Reader, instance object) ([]string, error) {
	if uninstalls, err := deletionUninstalls(ctx, reader, host, instance); !uninstalls || err != nil {
		return nil, err
	}
	var claims corev1.PersistentVolumeClaimList
	if err := host.List(ctx, &claims, client.InNamespace(instance.Namespace)); err != nil {
		return nil, fmt.Errorf("listing claims: %w", err)
	}
	var names []string
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp == nil && uninstallDeletes(&claim, instance.Spec.Release.Name) {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// deletionUninstalls reports whether the controller would uninstall the release with its claims.
// In a namespace that is being deleted it is false: the claims go whatever becomes of the instance.
func deletionUninstalls(ctx context.Context, reader lookup.Reader, host client.Reader, instance object) (bool, error) {
	spec := &instance.Spec
	if spec.Mode == appsv1alpha1.ModePlaceholder || spec.Release == nil || spec.DeletionPolicy != appsv1alpha1.DeletionPolicyDelete {
		return false, nil
	}
	namespace, err := reader.Namespace(ctx, instance.Namespace)
	if err != nil || namespace.DeletionTimestamp != nil || !policy.Gated(namespace) {
		return false, client.IgnoreNotFound(err)
	}
	release := &metav1.PartialObjectMetadata{}
	release.SetGroupVersionKind(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	switch err := host.Get(ctx, client.ObjectKey{Namespace: instance.Namespace, Name: spec.Release.Name}, release); {
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		// Unless it is blocked, the controller may be creating the HelmRelease at this moment.
		return !meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionBlocked), nil
	case err != nil:
		return false, fmt.Errorf("reading the HelmRelease: %w", err)
	}
	return release.Labels[appsv1alpha1.InstanceLabel] == instance.Name, nil
}

// uninstallDeletes goes by the controller's annotations, and by Helm's for a claim that the controller has yet to see.
func uninstallDeletes(claim *corev1.PersistentVolumeClaim, release string) bool {
	annotations := claim.Annotations
	if fate := annotations[appsv1alpha1.OnUninstallAnnotation]; fate != "" {
		return annotations[appsv1alpha1.ClaimOfAnnotation] == release && fate == appsv1alpha1.OnUninstallDeleted
	}
	inRelease := annotations[helmReleaseName] == release && annotations[helmReleaseNamespace] == claim.Namespace
	return inRelease && !strings.EqualFold(strings.TrimSpace(annotations[helmResourcePolicy]), "keep")
}

func describeClaims(names []string) string {
	if len(names) == 1 {
		return "claim " + names[0] + " and its data"
	}
	listed := strings.Join(names[:min(len(names), maxFindings)], ", ")
	if len(names) > maxFindings {
		listed += fmt.Sprintf(" and %d more", len(names)-maxFindings)
	}
	return "claims " + listed + ", and their data"
}
