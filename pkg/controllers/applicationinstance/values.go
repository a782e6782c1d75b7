package applicationinstance

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fairlock"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuespath"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// resolved is what resolveValues finds beside its additions to a flux.Input.
type resolved struct {
	// problem says why the release must be left as it is.
	problem string
	// malformed tells that the problem is in the document that spec.values refers to, which Flux reads itself.
	malformed bool
	// fragments are the values that go into a ConfigMap below that document.
	fragments freeform.Object
	// stated and secretRevision are what a Secret is composed from. The latter is empty without spec.secretValues.
	stated         layers.Stated
	secretRevision string
}

// document is what is known of a layer that is read from Secrets or a ConfigMap. It holds none of its content.
type document struct {
	// inputDigest identifies all that the other fields were worked out from. While it is the same, they still hold.
	inputDigest string
	problem     *layers.Problem
	revision    string
	// overlaps has a key wherever the layer overrides a fragment, and overridden lists where an enforced value overrides it.
	overlaps   freeform.Object
	overridden [][]string
	// waiting is set while the layer awaits its turn to be parsed, and nothing else is known.
	waiting bool
}

func (p *pass) resolveValues(ctx context.Context, input *flux.Input) (resolved, error) {
	for _, name := range credentialSecrets(p.instance) {
		secret := metadataOf(corev1.SchemeGroupVersion.WithKind(secretKind))
		if found, err := find(ctx, p.caches.secrets, p.instance.Namespace, name, secret); !found {
			return resolved{problem: fmt.Sprintf("Secret %s, which spec.chart names, does not exist.", name)}, err
		}
		input.CredentialsRevision += secret.ResourceVersion + "/"
	}
	entry, record, err := p.frozenEntry(ctx)
	if err != nil {
		return resolved{}, err
	}
	input.Integrations = record
	stated, err := layers.StatedBy(p.instance, entry)
	if err != nil {
		return resolved{}, err
	}
	secretSources := flux.SecretValues(p.instance)
	referencedSources := flux.ValuesSources(p.instance)[len(secretSources):]
	referenced, err := p.readDocument(ctx, referencedSources, stated, &p.note.document)
	if err != nil {
		return resolved{}, err
	}
	secrets, err := p.readDocument(ctx, secretSources, stated, &p.note.secretValues)
	if err != nil {
		return resolved{}, err
	}
	_, findings := policy.Integrate(p.instance, entry, freeform.Merge(freeform.Merge(secrets.overlaps, referenced.overlaps), stated.Inline))
	p.warnings = append(p.warnings, findings...)
	p.warnings = append(p.warnings, policy.OverriddenValues("spec.values", referenced.overridden)...)
	p.warnings = append(p.warnings, policy.OverriddenValues("spec.secretValues", secrets.overridden)...)
	switch {
	case referenced.problem != nil:
		return resolved{problem: referenced.problem.Message, malformed: referenced.problem.Malformed}, nil
	case secrets.problem != nil:
		return resolved{problem: secrets.problem.Message}, nil
	}
	input.ValuesRevision = referenced.revision
	if p.release != nil && flux.RefusedValues(p.release) {
		// A document that is put back as it was would otherwise wait for Flux's back-off.
		input.ValuesRevision += referenced.inputDigest
	}

	values := resolved{stated: stated, secretRevision: secrets.revision}
	_, inline := stated.ForFlux(nil)
	switch {
	case len(secretSources) > 0:
	case len(referencedSources) > 0:
		values.fragments = stated.Below
	default:
		inline = stated.Over(stated.Below)
	}
	encoded, err := freeform.Encode(inline)
	if err != nil {
		return resolved{}, err
	}
	input.Inline = encoded.Raw
	return values, nil
}

// keepValues writes the objects that hold the layers below spec.values, and names them in the input.
func (p *pass) keepValues(ctx context.Context, values resolved, input *flux.Input) (err error) {
	if input.Fragments, err = p.keepFragments(ctx, values.fragments); err != nil || values.secretRevision == "" {
		return err
	}
	composed, err := p.keepComposed(ctx, values.stated, values.secretRevision)
	if err != nil {
		return err
	}
	input.Composed = composed.GetName()
	if p.release != nil && flux.RefusedValues(p.release) {
		// Nor shall one wait that someone had deleted.
		input.ValuesRevision += string(composed.GetUID())
	}
	return nil
}

// readDocument reads a layer's objects live, once for each of their versions. Remembered keeps the verdict.
func (p *pass) readDocument(ctx context.Context, sources []flux.ValuesSource, stated layers.Stated, remembered **document) (*document, error) {
	if len(sources) == 0 {
		*remembered = nil
		return &document{}, nil
	}
	around, err := freeform.Encode(freeform.Object{"below": stated.Below, "fragments": stated.Fragments, "enforced": stated.Enforced})
	if err != nil {
		return nil, err
	}
	inputs := []string{string(around.Raw)}
	for _, source := range sources {
		cache, metadata := p.caches.configMaps, metadataOf(corev1.SchemeGroupVersion.WithKind(source.Kind))
		if source.IsSecret() {
			cache = p.caches.secrets
		}
		if found, err := find(ctx, cache, p.instance.Namespace, source.Name, metadata); !found {
			return &document{problem: layers.Missing(source)}, err
		}
		inputs = append(inputs, string(metadata.UID), metadata.ResourceVersion, source.Key, source.TargetPath)
	}
	known := &document{inputDigest: flux.Digest(inputs...)}
	if earlier := *remembered; earlier != nil && earlier.inputDigest == known.inputDigest {
		if !earlier.waiting {
			return earlier, nil
		} else if p.bulky.Busy(p.instance.Namespace) {
			return nil, fairlock.ErrBusy
		}
	}
	layer, err := p.readLayer(ctx, sources, stated.Below)
	known.problem, _ = errors.AsType[*layers.Problem](err)
	known.waiting = errors.Is(err, fairlock.ErrBusy)
	if err != nil && known.problem == nil {
		if known.waiting {
			*remembered = known
		}
		return nil, err
	}
	known.revision, known.overridden = layer.revision, freeform.Overlaps(layer.own, stated.Enforced)
	for _, keys := range freeform.Overlaps(stated.Fragments, layer.own) {
		known.overlaps = freeform.Merge(known.overlaps, valuespath.Nest(keys, true))
	}
	*remembered = known
	return known, nil
}

// layer is the content of some sources: by itself, and merged into the values below it.
type layer struct {
	revision    string
	own, merged freeform.Object
}

func (p *pass) readLayer(ctx context.Context, sources []flux.ValuesSource, below freeform.Object) (layer, error) {
	contents, err := layers.Read(ctx, p.live, p.instance.Namespace, sources)
	if err != nil {
		return layer{}, err
	}
	if contents.Bulky() {
		leave, err := p.bulky.TryAcquire(ctx, p.instance.Namespace)
		if err != nil {
			return layer{}, err
		}
		defer leave()
	}
	merged, own, err := contents.Over(below)
	return layer{revision: contents.Revision(), own: own, merged: merged}, err
}

func credentialSecrets(instance *appsv1alpha1.ApplicationInstance) []string {
	var names []string
	for _, reference := range []*appsv1alpha1.SecretReference{instance.Spec.Chart.SecretRef, instance.Spec.Chart.CertSecretRef} {
		if reference != nil {
			names = append(names, reference.Name)
		}
	}
	return names
}
