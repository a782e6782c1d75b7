package policy

import (
	"fmt"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type integration struct {
	name     string
	enabled  bool
	fragment *appsv1alpha1.IntegrationFragment
	generic  freeform.Object
	keys     string
}

// Integrate returns the values that an instance's integrations stand for, and
// warnings about them. Entry may be nil. Explicit is the instance's own values,
// where they are known; findings name their keys only where the fragment has them too.
func Integrate(instance *appsv1alpha1.ApplicationInstance, entry *appsv1alpha1.CatalogEntry, explicit freeform.Object) (freeform.Object, []Finding) {
	if instance.Spec.Integrations == nil || instance.Spec.Release == nil {
		return nil, nil
	}
	host := ptr.Deref(instance.Spec.Integrations.Ingress, appsv1alpha1.IngressIntegration{}).Host
	placeholders := strings.NewReplacer("${host}", host, "${release}", instance.Spec.Release.Name, "${namespace}", instance.Namespace)

	var merged freeform.Object
	var findings []Finding
	for _, i := range integrations(instance.Spec.Integrations, entry) {
		if !i.enabled {
			continue
		}
		warn := func(reason, format string, args ...any) {
			findings = append(findings, Finding{Reason: reason, Field: "spec.integrations." + i.name, Message: fmt.Sprintf(format, args...)})
		}
		values := i.generic
		if i.fragment != nil && i.fragment.Values != nil {
			// Validation has refused what doesn't decode.
			values, _ = freeform.Decode(i.fragment.Values)
		} else {
			warn(appsv1alpha1.ReasonIntegrationNotMapped,
				"the catalog has no fragment for it under %q, so the generic %s set, which the chart may not know", instance.Spec.AppRef.CatalogID, i.keys)
		}
		if i.fragment != nil && i.fragment.Deprecated != "" {
			warn(appsv1alpha1.ReasonIntegrationDeprecated, "is deprecated: %s", i.fragment.Deprecated)
		}
		substitute(values, placeholders)
		for _, path := range freeform.Overlaps(values, explicit) {
			warn(appsv1alpha1.ReasonIntegrationOverridden, "%s is also set in the explicit values, which take precedence", freeform.Path(nil, path))
		}
		merged = freeform.Merge(merged, values)
	}
	return merged, findings
}

// IntegrateInline is Integrate for a caller that can see only inline values.
func IntegrateInline(instance *appsv1alpha1.ApplicationInstance, entry *appsv1alpha1.CatalogEntry) []Finding {
	if instance.Spec.Integrations == nil {
		return nil
	}
	_, findings := Integrate(instance, entry, inlineValues(instance))
	return findings
}

func integrations(wanted *appsv1alpha1.Integrations, entry *appsv1alpha1.CatalogEntry) []integration {
	var catalog appsv1alpha1.CatalogIntegrations
	if entry != nil {
		catalog = ptr.Deref(entry.Spec.Integrations, catalog)
	}
	return []integration{
		{"ingress", wanted.Ingress != nil && wanted.Ingress.Enabled, catalog.Ingress,
			freeform.Object{"ingress": freeform.Object{"enabled": true, "host": "${host}"}}, "keys ingress.enabled and ingress.host are"},
		{"certManager", wanted.CertManager != nil && wanted.CertManager.Enabled, catalog.CertManager,
			freeform.Object{"certManager": freeform.Object{"enabled": true}}, "key certManager.enabled is"},
		{"externalSecrets", wanted.ExternalSecrets != nil && wanted.ExternalSecrets.Enabled, catalog.ExternalSecrets,
			freeform.Object{"externalSecrets": freeform.Object{"enabled": true}}, "key externalSecrets.enabled is"},
	}
}

// substitute works on decoded strings, so a replacement can't change the document's shape.
func substitute(value any, placeholders *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return placeholders.Replace(value)
	case []any:
		for i := range value {
			value[i] = substitute(value[i], placeholders)
		}
	case freeform.Object:
		for key := range value {
			value[key] = substitute(value[key], placeholders)
		}
	}
	return value
}
