package applicationinstance

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxFrozenBytes leaves room for a HelmRelease's other annotations.
const maxFrozenBytes = 200 << 10

// frozen is the value of flux.IntegrationsAnnotation.
type frozen struct {
	UID        types.UID                        `json:"uid"`
	Generation int64                            `json:"generation"`
	Fragments  appsv1alpha1.CatalogIntegrations `json:"fragments"`
	// Inputs is set for a guarded instance, whose fragments change only with the chart and values that Flux is given.
	// Any edit raises the generation, also one that is held or that needs no guard.
	Inputs string `json:"inputs,omitempty"`
	// Former is what an Operation that is still running has replaced, for its way back.
	Former *frozen `json:"former,omitempty"`
}

// frozenEntry returns the instance's catalog entry with the fragments that its
// present spec first met, and their record. Both are empty if no integration is on.
func (p *pass) frozenEntry(ctx context.Context) (*appsv1alpha1.CatalogEntry, string, error) {
	wanted := ptr.Deref(p.instance.Spec.Integrations, appsv1alpha1.Integrations{})
	ingress := wanted.Ingress != nil && wanted.Ingress.Enabled
	if !ingress && !enabled(wanted.CertManager) && !enabled(wanted.ExternalSecrets) {
		return nil, "", nil
	}
	var catalog appsv1alpha1.CatalogIntegrations
	if entry := p.policy.Entry(p.instance); entry != nil {
		catalog = ptr.Deref(entry.Spec.Integrations, catalog)
	}
	state, err := p.freeze(ctx, appsv1alpha1.CatalogIntegrations{
		Ingress:         valuesIf(ingress, catalog.Ingress),
		CertManager:     valuesIf(enabled(wanted.CertManager), catalog.CertManager),
		ExternalSecrets: valuesIf(enabled(wanted.ExternalSecrets), catalog.ExternalSecrets),
	})
	if err != nil {
		return nil, "", err
	}
	record, err := json.Marshal(state)
	if len(record) > maxFrozenBytes {
		state.Former = nil
		record, err = json.Marshal(state)
	}
	if err != nil {
		return nil, "", err
	}
	return &appsv1alpha1.CatalogEntry{Spec: appsv1alpha1.CatalogEntrySpec{Integrations: &appsv1alpha1.CatalogIntegrations{
		Ingress:         withNotice(state.Fragments.Ingress, catalog.Ingress),
		CertManager:     withNotice(state.Fragments.CertManager, catalog.CertManager),
		ExternalSecrets: withNotice(state.Fragments.ExternalSecrets, catalog.ExternalSecrets),
	}}}, string(record), nil
}

// freeze returns the record that the HelmRelease is to have, given the catalog's present fragments.
func (p *pass) freeze(ctx context.Context, present appsv1alpha1.CatalogIntegrations) (frozen, error) {
	next := frozen{UID: p.instance.UID, Generation: p.instance.Generation, Fragments: present}
	if p.guardsEdits() {
		next.Inputs = policy.InputsDigest(policy.InputsOf(p.instance))
	}
	var last frozen
	if p.release == nil || json.Unmarshal([]byte(p.release.Annotations[flux.IntegrationsAnnotation]), &last) != nil || last.UID != next.UID {
		return next, nil
	}
	operations, err := p.unfinished(ctx)
	if len(operations) == 0 {
		last.Former = nil
	}
	switch {
	case last.Inputs == "" && next.Inputs != "" && !p.hasNewInputs(last):
		last.Inputs = next.Inputs
		return last, err
	case last.Inputs == "" && last.Generation == next.Generation, last.Inputs != "" && last.Inputs == next.Inputs:
		return last, err
	case last.Inputs == "":
	case next.Inputs == "":
		// The guard has been lifted, which by itself deploys nothing.
		if last.Inputs == policy.InputsDigest(policy.InputsOf(p.instance)) {
			next.Fragments = last.Fragments
		}
	case last.Former != nil && last.Former.Inputs == next.Inputs:
		next.Fragments = last.Former.Fragments
	case last.Former != nil:
		next.Former = last.Former
	case !equality.Semantic.DeepEqual(last.Fragments, present):
		next.Former = &last
	}
	return next, err
}

// hasNewInputs reports whether the chart or the values have changed since a record from before the instance was guarded.
func (p *pass) hasNewInputs(last frozen) bool {
	revisions := p.instance.Status.Revisions
	isPending := len(revisions) > 0 && revisions[len(revisions)-1].Outcome == appsv1alpha1.RevisionPending
	return isPending && last.Generation != p.instance.Generation && p.instance.Status.HeldEdit == nil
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
