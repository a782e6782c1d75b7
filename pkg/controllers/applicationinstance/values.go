package applicationinstance

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fairlock"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuesfile"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// resolved is what resolveValues finds beside its additions to a flux.Input.
type resolved struct {
	// problem says why the release must be left as it is.
	problem   string
	malformed bool
	// fragments are the values that go below a referenced document.
	fragments freeform.Object
}

// document is what is known of a referenced document. It holds none of its content.
type document struct {
	// inputDigest identifies all that the other fields were worked out from. While it is the same, they still hold.
	inputDigest string
	problem     string
	malformed   bool
	revision    string
	// overlaps has a key wherever the document overrides a fragment.
	overlaps freeform.Object
	// waiting is set while the document awaits its turn to be parsed, and nothing else is known.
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
	entry, record, err := p.frozenEntry()
	if err != nil {
		return resolved{}, err
	}
	input.Integrations = record

	reference, referenced := flux.ValuesReference(p.instance)
	if !referenced {
		explicit, err := freeform.Decode(ptr.Deref(p.instance.Spec.Values, appsv1alpha1.ValuesSpec{}).Inline)
		if err != nil {
			return resolved{}, fmt.Errorf("spec.values.inline %w", err)
		}
		fragments, findings := policy.Integrate(p.instance, entry, explicit)
		p.warnings = append(p.warnings, findings...)
		merged, err := freeform.Encode(freeform.Merge(fragments, explicit))
		if err == nil {
			input.Inline = merged.Raw
		}
		return resolved{}, err
	}

	fragments, _ := policy.Integrate(p.instance, entry, nil)
	known, err := p.readDocument(ctx, reference, fragments, record)
	if err != nil {
		return resolved{}, err
	}
	_, findings := policy.Integrate(p.instance, entry, known.overlaps)
	p.warnings = append(p.warnings, findings...)
	input.ValuesRevision = known.revision
	if p.release != nil && flux.RefusedValues(p.release) {
		// A document that is put back as it was would otherwise wait for Flux's back-off.
		input.ValuesRevision += known.inputDigest
	}
	return resolved{problem: known.problem, malformed: known.malformed, fragments: fragments}, nil
}

// readDocument reads the object live, once for each of its versions.
func (p *pass) readDocument(ctx context.Context, reference helmv2.ValuesReference, fragments freeform.Object, record string) (*document, error) {
	cache, field := p.caches.configMaps, "spec.values.configMapRef"
	var object client.Object = &corev1.ConfigMap{}
	if reference.Kind == secretKind {
		cache, field, object = p.caches.secrets, "spec.values.secretRef", &corev1.Secret{}
	}
	missing := &document{problem: fmt.Sprintf("%s %s, which %s names, does not exist.", reference.Kind, reference.Name, field)}
	metadata := metadataOf(corev1.SchemeGroupVersion.WithKind(reference.Kind))
	if found, err := find(ctx, cache, p.instance.Namespace, reference.Name, metadata); !found {
		return missing, err
	}
	inputDigest := flux.Digest(string(metadata.UID), metadata.ResourceVersion, reference.ValuesKey, record)
	if known := p.note.document; known != nil && known.inputDigest == inputDigest {
		if !known.waiting {
			return known, nil
		} else if p.bulky.Busy(p.instance.Namespace) {
			return nil, fairlock.ErrBusy
		}
	}
	if found, err := find(ctx, p.live, p.instance.Namespace, reference.Name, object); !found {
		return missing, err
	}
	known := &document{inputDigest: inputDigest}
	p.note.document = known
	if configMap, ok := object.(*corev1.ConfigMap); ok && configMap.BinaryData[reference.ValuesKey] != nil {
		known.problem = fmt.Sprintf("Key %q of ConfigMap %s is in binaryData, which Flux doesn't read. Save the file as UTF-8, and create the ConfigMap again.", reference.ValuesKey, reference.Name)
		return known, nil
	}
	content, found := contentOf(object, reference.ValuesKey)
	if !found {
		known.problem = fmt.Sprintf("%s %s has no key %q in its data, which %s names.", reference.Kind, reference.Name, reference.ValuesKey, field)
		return known, nil
	}
	if yamlsize.Bulky(content) {
		leave, err := p.bulky.TryAcquire(ctx, p.instance.Namespace)
		if known.waiting = err != nil; known.waiting {
			return nil, err
		}
		defer leave()
	}
	values, problem := valuesfile.Parse(content)
	if problem != "" {
		known.problem, known.malformed = fmt.Sprintf("Key %q of %s %s %s.", reference.ValuesKey, reference.Kind, reference.Name, problem), true
		return known, nil
	}
	// The UID keeps a reader of the HelmRelease from testing guesses against this digest.
	known.revision = flux.Digest(string(object.GetUID()), string(content))
	for _, path := range freeform.Overlaps(fragments, values) {
		known.overlaps = freeform.Merge(known.overlaps, mark(path))
	}
	return known, nil
}

func contentOf(object client.Object, key string) ([]byte, bool) {
	if secret, ok := object.(*corev1.Secret); ok {
		content, found := secret.Data[key]
		return content, found
	}
	configMap, _ := object.(*corev1.ConfigMap)
	content, found := configMap.Data[key]
	return []byte(content), found
}

func mark(path []string) freeform.Object {
	if len(path) == 1 {
		return freeform.Object{path[0]: true}
	}
	return freeform.Object{path[0]: mark(path[1:])}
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
