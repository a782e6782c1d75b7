package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// parseCapabilities returns the annotations for flags of the form TYPE=ENGINE[,ENGINE].
// A type that no flag names keeps the engines that the catalog gives it.
func parseCapabilities(flags []string, ofCatalog map[string]string) (map[string]string, error) {
	annotations := map[string]string{}
	for _, flag := range flags {
		name, engines, found := strings.Cut(flag, "=")
		kind, known := parseType(name)
		if !found || !known {
			return nil, fmt.Errorf("--capability %s must be TYPE=ENGINE, such as backup=velero; the types are %s", flag, strings.Join(typeNames(), ", "))
		}
		key := kind.CapabilityAnnotation()
		annotations[key] = strings.Trim(annotations[key]+","+engines, ",")
	}
	for name, engines := range ofCatalog {
		key := opsv1alpha1.OperationType(name).CapabilityAnnotation()
		if _, given := annotations[key]; !given {
			annotations[key] = engines
		}
	}
	upgrade := opsv1alpha1.TypeUpgrade.CapabilityAnnotation()
	if _, given := annotations[upgrade]; !given {
		annotations[upgrade] = string(opsv1alpha1.EngineHelm)
	}
	maps.DeleteFunc(annotations, func(_, engines string) bool { return engines == "" })
	return annotations, nil
}

// checkCapabilities catches a misspelt engine now, rather than on the day of the first restore.
func (s *session) checkCapabilities(ctx context.Context, annotations map[string]string, flags []string) error {
	if len(flags) == 0 {
		return nil
	}
	templates, err := s.templates(ctx, "")
	if err != nil {
		return err
	}
	offered := map[string][]string{}
	for _, template := range templates {
		if key := template.Spec.Type.CapabilityAnnotation(); isBuiltIn(&template) {
			offered[key] = append(offered[key], string(template.Spec.Engine))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		for engine := range strings.SplitSeq(annotations[key], ",") {
			if !slices.Contains(offered[key], engine) {
				return fmt.Errorf("--capability: %s has no engine %q; choose from %s", strings.TrimPrefix(key, opsv1alpha1.GroupName+"/"), engine, strings.Join(offered[key], ", "))
			}
		}
	}
	return nil
}
