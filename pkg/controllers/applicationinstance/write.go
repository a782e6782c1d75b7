package applicationinstance

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

// absentVersion makes an apply create-only: it is ignored when there is no object,
// and no object that exists has it.
const absentVersion = "1"

// manifest is a Flux object without its status.
type manifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            any               `json:"spec"`
}

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// keep makes a Flux object what is wanted, and returns it. Existing may be nil.
// Each write holds only if the object is still the one that was judged to be ours.
func (p *pass) keep(ctx context.Context, wanted, existing client.Object) (client.Object, error) {
	version := absentVersion
	if existing != nil {
		sameSpec := flux.SameSpec(wanted, existing)
		if sameSpec && flux.SameMetadata(wanted, existing) {
			return existing, nil
		}
		var err error
		if !flux.Owns(p.instance, existing) {
			// Otherwise, deleting its former owner would uninstall what has been adopted.
			if existing, err = p.replace(ctx, existing, "/metadata/ownerReferences", []metav1.OwnerReference{}); err != nil {
				return nil, err
			}
		}
		if !sameSpec && flux.NeedsReplace(wanted, existing) {
			operations := []patchOperation{{"add", "/spec", flux.Spec(wanted)}}
			if pointer, since := flux.Since(wanted, existing); pointer != "" {
				// The apply below may meet a conflict, and Flux's reports on the old spec must not pass for reports on this one.
				operations = append(operations, patchOperation{"add", pointer, since})
			}
			if existing, err = p.edit(ctx, existing, operations...); err != nil {
				return nil, err
			}
		}
		version = existing.GetResourceVersion()
	}
	apiVersion, kind := wanted.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	body, err := json.Marshal(manifest{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind},
		Metadata: metav1.ObjectMeta{
			Namespace: wanted.GetNamespace(), Name: wanted.GetName(), ResourceVersion: version,
			Labels: wanted.GetLabels(), Annotations: wanted.GetAnnotations(),
		},
		Spec: flux.Spec(wanted),
	})
	if err != nil {
		return nil, err
	}
	stored, err := p.patch(ctx, wanted, client.RawPatch(types.ApplyPatchType, yamlSafe(body)), client.ForceOwnership)
	if err != nil {
		return nil, err
	}
	return p.recordMutation(ctx, wanted, stored)
}

// recordMutation notes on an object what a mutating policy made of our write, so that the next pass doesn't write again.
func (p *pass) recordMutation(ctx context.Context, written, stored client.Object) (client.Object, error) {
	record, isNew := flux.Mutation(written, stored)
	if !isNew {
		return stored, nil
	}
	// The record is true whatever has happened to the object since, and Flux is likely to have written to it.
	body := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, stored.GetUID(), flux.MutatedAnnotation, record)
	return p.patch(ctx, stored, client.RawPatch(types.MergePatchType, body))
}

// replace sets one field, whoever manages its parts.
func (p *pass) replace(ctx context.Context, existing client.Object, path string, value any) (client.Object, error) {
	return p.edit(ctx, existing, patchOperation{"add", path, value})
}

// edit applies a JSON patch to the very version that was read.
func (p *pass) edit(ctx context.Context, existing client.Object, operations ...patchOperation) (client.Object, error) {
	body, err := json.Marshal(append([]patchOperation{{"replace", "/metadata/resourceVersion", existing.GetResourceVersion()}}, operations...))
	if err != nil {
		return nil, err
	}
	return p.patch(ctx, existing, client.RawPatch(types.JSONPatchType, body))
}

func (p *pass) patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) (client.Object, error) {
	// Decoding into a filled object would keep fields that the server no longer has.
	result := emptyLike(object)
	result.SetNamespace(object.GetNamespace())
	result.SetName(object.GetName())
	if err := p.client.Patch(ctx, result, patch, options...); err != nil {
		return nil, fmt.Errorf("writing %s %s: %w", kindOf(object), object.GetName(), err)
	}
	p.note.wrote(kindOf(result), result, p.clock.Now())
	flux.Trim(result)
	return result, nil
}

func (p *pass) setSuspend(ctx context.Context, suspend bool) error {
	if p.release.Spec.Suspend == suspend {
		return nil
	}
	patched, err := p.replace(ctx, p.release, "/spec/suspend", suspend)
	if err == nil {
		p.release, _ = patched.(*helmv2.HelmRelease)
	}
	return err
}

// delete deletes the very object that was judged to be ours.
func (p *pass) delete(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	err := p.client.Delete(ctx, object, client.Preconditions{UID: ptr.To(object.GetUID())})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", object.GetName(), err)
	}
	return nil
}

// emptyLike returns an empty object of the same kind.
func emptyLike(object client.Object) client.Object {
	if metadata, ok := object.(*metav1.PartialObjectMetadata); ok {
		return metadataOf(metadata.GroupVersionKind())
	}
	empty, _ := reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
	return empty
}

// kindOf returns the kind of a typed object, whose own TypeMeta is empty after decoding.
func kindOf(object client.Object) string {
	return reflect.TypeOf(object).Elem().Name()
}

var yamlUnsafe = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// yamlSafe escapes what JSON allows in a string but YAML refuses or folds. Both
// an apply and a values document are parsed as YAML.
func yamlSafe(document []byte) []byte {
	if !slices.ContainsFunc(document, func(b byte) bool { return b >= 0x7f }) {
		return document
	}
	return yamlUnsafe.ReplaceAllFunc(document, func(character []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, []rune(string(character))[0])
	})
}
