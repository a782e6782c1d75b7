package policy

import (
	"slices"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// HookEntry returns the CatalogEntry whose hooks bind an instance, or nil. Of those that have hooks
// and pin its chart, that is the instance's own, or else the first by name.
func (p Instances) HookEntry(instance *appsv1alpha1.ApplicationInstance) *appsv1alpha1.CatalogEntry {
	candidates := slices.DeleteFunc(p.pinning(instance.Spec.Chart), func(entry *appsv1alpha1.CatalogEntry) bool { return entry.Spec.Hooks == nil })
	if len(candidates) == 0 {
		return nil
	}
	if own := p.Entry(instance); slices.Contains(candidates, own) {
		return own
	}
	return candidates[0]
}
