// Package catalogentry holds the admission rules for CatalogEntries.
package catalogentry

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type entry = *appsv1alpha1.CatalogEntry

// Plugin returns the plugin for CatalogEntries. The controller reads their Secrets in controllerNamespace.
func Plugin(reader lookup.Reader, checker *access.Checker, controllerNamespace string) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[entry]) error {
		old := r.Old
		if old == nil {
			old = &appsv1alpha1.CatalogEntry{}
		} else if r.Object.Generation == old.Generation {
			return nil
		}
		rights := checker.NewSession()
		for _, need := range secretNeeds(r.Object, old, controllerNamespace) {
			if err := rights.Require(ctx, r.GetUserInfo(), need); err != nil {
				return err
			}
		}
		if err := checkCapabilities(ctx, reader, r.Object, old); err != nil {
			return err
		}
		return checkPolicy(ctx, reader, r.Object, old)
	}, admission.Create, admission.Update)
}

// secretNeeds returns the rights for the Secrets that a write newly names, or would send to another server.
func secretNeeds(changed, old entry, namespace string) []access.Need {
	chart, oldChart := ptr.Deref(changed.Spec.Chart, appsv1alpha1.CatalogChart{}), ptr.Deref(old.Spec.Chart, appsv1alpha1.CatalogChart{})
	var needs []access.Need
	add := func(path string, secret, oldSecret *appsv1alpha1.SecretReference) {
		if secret != nil && (chart.URL != oldChart.URL || !ptr.Equal(secret, oldSecret)) {
			right := access.Right{Verb: "get", Namespace: namespace, Resource: "secrets", Name: secret.Name}
			needs = append(needs, access.Need{Right: right, Field: path, By: "setting " + path + ", or spec.chart.url beside it,"})
		}
	}
	add("spec.chart.secretRef", chart.SecretRef, oldChart.SecretRef)
	add("spec.chart.certSecretRef", chart.CertSecretRef, oldChart.CertSecretRef)
	return needs
}

// checkCapabilities refuses an annotation, or an engine in it, that no template would ever look for.
func checkCapabilities(ctx context.Context, reader lookup.Reader, changed, old entry) error {
	var none appsv1alpha1.CatalogInstall
	capabilities := ptr.Deref(changed.Spec.Install, none).Capabilities
	if len(capabilities) == 0 || maps.Equal(capabilities, ptr.Deref(old.Spec.Install, none).Capabilities) {
		return nil
	}
	templates, err := reader.Templates(ctx)
	if err != nil {
		return err
	}
	enginesOf := map[string][]string{}
	for _, template := range templates {
		for _, annotation := range []string{template.Spec.Type.CapabilityAnnotation(), template.Capability} {
			if key, isOurs := strings.CutPrefix(annotation, opsv1alpha1.GroupName+"/"); isOurs {
				enginesOf[key] = append(enginesOf[key], string(template.Spec.Engine))
			}
		}
	}
	var errs field.ErrorList
	path := field.NewPath("spec", "install", "capabilities")
	for _, key := range slices.Sorted(maps.Keys(capabilities)) {
		if enginesOf[key] == nil {
			errs = append(errs, field.NotSupported(path, key, slices.Sorted(maps.Keys(enginesOf))))
			continue
		}
		for engine := range strings.SplitSeq(capabilities[key], ",") {
			if engine = strings.TrimSpace(engine); !slices.Contains(enginesOf[key], engine) {
				errs = append(errs, field.NotSupported(path.Key(key), engine, sets.List(sets.New(enginesOf[key]...))))
			}
		}
	}
	return refusal.Invalid(errs...)
}

func checkPolicy(ctx context.Context, reader lookup.Reader, changed, old entry) error {
	var rules policy.Instances
	err := lookup.Confirmed(reader, func(reader lookup.Reader) (err error) {
		if rules.Cluster, err = reader.Cluster(ctx); err != nil {
			return err
		}
		if violations := rules.NewEntryViolations(changed, old); len(violations) > 0 {
			return refusal.Forbidden(opsv1alpha1.CausePolicyViolation, "%s", strings.Join(policy.Texts(violations), "; "))
		}
		rules.Entries, err = reader.CatalogEntries(ctx)
		return err
	})
	if err == nil {
		rule.Warn(ctx, policy.Texts(rules.EntryWarnings(changed)))
	}
	return err
}
