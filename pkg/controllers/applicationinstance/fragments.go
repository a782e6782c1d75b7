package applicationinstance

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// frozen is the value of flux.IntegrationsAnnotation.
type frozen struct {
	UID        types.UID                        `json:"uid"`
	Generation int64                            `json:"generation"`
	Fragments  appsv1alpha1.CatalogIntegrations `json:"fragments"`
}

// frozenEntry returns the instance's catalog entry with the fragments that this
// generation first met, and their record. Both are empty if no integration is on.
func (p *pass) frozenEntry() (*appsv1alpha1.CatalogEntry, string, error) {
	wanted := ptr.Deref(p.instance.Spec.Integrations, appsv1alpha1.Integrations{})
	ingress := wanted.Ingress != nil && wanted.Ingress.Enabled
	if !ingress && !enabled(wanted.CertManager) && !enabled(wanted.ExternalSecrets) {
		return nil, "", nil
	}
	var catalog appsv1alpha1.CatalogIntegrations
	if entry := p.policy.Entry(p.instance); entry != nil {
		catalog = ptr.Deref(entry.Spec.Integrations, catalog)
	}
	var state frozen
	var record []byte
	if p.release != nil {
		record = []byte(p.release.Annotations[flux.IntegrationsAnnotation])
	}
	if json.Unmarshal(record, &state) != nil || state.UID != p.instance.UID || state.Generation != p.instance.Generation {
		state = frozen{UID: p.instance.UID, Generation: p.instance.Generation, Fragments: appsv1alpha1.CatalogIntegrations{
			Ingress:         valuesIf(ingress, catalog.Ingress),
			CertManager:     valuesIf(enabled(wanted.CertManager), catalog.CertManager),
			ExternalSecrets: valuesIf(enabled(wanted.ExternalSecrets), catalog.ExternalSecrets),
		}}
		var err error
		if record, err = json.Marshal(state); err != nil {
			return nil, "", err
		}
	}
	return &appsv1alpha1.CatalogEntry{Spec: appsv1alpha1.CatalogEntrySpec{Integrations: &appsv1alpha1.CatalogIntegrations{
		Ingress:         withNotice(state.Fragments.Ingress, catalog.Ingress),
		CertManager:     withNotice(state.Fragments.CertManager, catalog.CertManager),
		ExternalSecrets: withNotice(state.Fragments.ExternalSecrets, catalog.ExternalSecrets),
	}}}, string(record), nil
}

func valuesIf(on bool, fragment *appsv1alpha1.IntegrationFragment) *appsv1alpha1.IntegrationFragment {
	if !on || fragment == nil {
		return nil
	}
	return &appsv1alpha1.IntegrationFragment{Values: fragment.Values}
}

// withNotice adds the catalog's present deprecation, which changes no values and so needn't wait.
func withNotice(old, present *appsv1alpha1.IntegrationFragment) *appsv1alpha1.IntegrationFragment {
	fragment := ptr.Deref(old, appsv1alpha1.IntegrationFragment{})
	if present != nil {
		fragment.Deprecated = present.Deprecated
	}
	return &fragment
}
