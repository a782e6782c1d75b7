package policy

import (
	"slices"
	"strings"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// HookEntry returns the CatalogEntry whose hooks bind an instance, or nil. Of those that have hooks
// and pin its chart, that is the instance's own, or else the first by name.
func (p Instances) HookEntry(instance *appsv1alpha1.ApplicationInstance) *appsv1alpha1.CatalogEntry {
	candidates := slices.DeleteFunc(slices.Clone(p.Entries), func(entry *appsv1alpha1.CatalogEntry) bool {
		return entry.Spec.Hooks == nil || instance.Spec.Chart == nil || !pins(entry, instance.Spec.Chart)
	})
	if len(candidates) == 0 {
		return nil
	}
	if own := p.Entry(instance); slices.Contains(candidates, own) {
		return own
	}
	return slices.MinFunc(candidates, func(a, b *appsv1alpha1.CatalogEntry) int { return strings.Compare(a.Name, b.Name) })
}
