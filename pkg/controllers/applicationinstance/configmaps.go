package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	// contentLabel marks the ConfigMaps that this controller keeps. It holds a digest
	// of their data, which the cache doesn't have.
	contentLabel = "apps.vworkspace.io/content"
	inventoryKey = "inventory.yaml"

	fragmentsInfix  = "-integrations-"
	inventorySuffix = "-vworkspace-inventory"
)

// keepFragments puts the fragments where Flux merges them first, and returns the
// ConfigMap's name. The name changes with the content, so that the HelmRelease
// moves to new fragments and to the rest of a new spec in one write.
func (p *pass) keepFragments(ctx context.Context, fragments freeform.Object) (string, error) {
	if len(fragments) == 0 {
		return "", nil
	}
	encoded, err := freeform.Encode(fragments)
	if err != nil {
		return "", err
	}
	content := string(yamlSafe(encoded.Raw))
	name := p.instance.Spec.Release.Name + fragmentsInfix + flux.Digest(p.instance.Name, content)
	kept, err := p.keepConfigMap(ctx, corev1apply.ConfigMap(name, p.instance.Namespace).WithImmutable(true), flux.ValuesKey, content)
	if err == nil && !kept {
		err = fmt.Errorf("writing ConfigMap %s: %w", name, errTaken)
	}
	return name, err
}

type inventoryEntry struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (p *pass) keepInventory(ctx context.Context) error {
	p.status.Inventory = nil
	if !p.trackInventory || p.release.Status.Inventory == nil {
		return nil
	}
	entries := []inventoryEntry{}
	for _, entry := range p.release.Status.Inventory.Entries {
		if object, ok := claims.InventoryObject(entry); ok {
			entries = append(entries, inventoryEntry{object.GroupVersion().String(), object.Kind, object.Namespace, object.Name})
		}
	}
	content, err := yaml.Marshal(entries)
	if err != nil {
		return err
	}
	name := p.instance.Spec.Release.Name + inventorySuffix
	kept, err := p.keepConfigMap(ctx, corev1apply.ConfigMap(name, p.instance.Namespace), inventoryKey, string(content))
	if kept {
		p.status.Inventory = &appsv1alpha1.InventoryReference{Kind: configMapKind, Name: name}
	}
	return err
}

// keepConfigMap returns false if the name is taken by a ConfigMap that isn't ours.
func (p *pass) keepConfigMap(ctx context.Context, wanted *corev1apply.ConfigMapApplyConfiguration, key, content string) (bool, error) {
	existing, digest := metadataOf(corev1.SchemeGroupVersion.WithKind(configMapKind)), flux.Digest(content)
	found, err := p.read(ctx, p.caches.configMaps, configMapKind, *wanted.Name, existing)
	switch {
	case err != nil:
		return false, err
	case !found:
		existing.Name, existing.ResourceVersion = *wanted.Name, absentVersion
	case existing.Labels[contentLabel] == "":
		return false, nil
	case existing.Labels[contentLabel] == digest && flux.Owns(p.instance, existing):
		return true, nil
	}
	wanted.WithResourceVersion(existing.ResourceVersion).WithData(map[string]string{key: content}).
		WithLabels(p.labels()).WithLabels(map[string]string{contentLabel: digest})
	if err := p.client.Apply(ctx, wanted, client.ForceOwnership); err != nil {
		return false, fmt.Errorf("writing ConfigMap %s: %w", existing.Name, err)
	}
	existing.ResourceVersion = *wanted.ResourceVersion
	p.note.wrote(configMapKind, existing, p.clock.Now())
	return true, nil
}

func (p *pass) deleteConfigMaps(ctx context.Context, except ...string) error {
	list := metadataListOf(configMapKind)
	if err := owned(ctx, p.caches.configMaps, p.instance.Namespace, p.instance.Name, list); err != nil {
		return err
	}
	for _, item := range list.Items {
		// One instance name may have stood for another release, which was orphaned and still needs its fragments.
		rest, ours := strings.CutPrefix(item.Name, p.instance.Spec.Release.Name)
		if ours && (strings.HasPrefix(rest, fragmentsInfix) || rest == inventorySuffix) && !slices.Contains(except, item.Name) {
			if err := p.delete(ctx, &corev1.ConfigMap{ObjectMeta: *item.ObjectMeta.DeepCopy()}); err != nil {
				return err
			}
		}
	}
	return nil
}
