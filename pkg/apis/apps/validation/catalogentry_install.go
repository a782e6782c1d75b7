package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuespath"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	maxCapabilities     = 32
	maxCapabilityLength = 256
)

// validateInstall leaves it to admission, which knows the templates, whether each capability exists.
func validateInstall(install *appsv1alpha1.CatalogInstall, path *field.Path) field.ErrorList {
	if install == nil {
		return nil
	}
	var errs field.ErrorList
	if install.Version != "" {
		errs = validateVersion(install.Version, path.Child("version"))
	}
	errs = append(errs, validateCapabilities(install.Capabilities, path.Child("capabilities"))...)
	if install.DeletionPolicy != "" {
		errs = append(errs, fieldcheck.Enum(install.DeletionPolicy, path.Child("deletionPolicy"),
			appsv1alpha1.DeletionPolicyDelete, appsv1alpha1.DeletionPolicyKeepData, appsv1alpha1.DeletionPolicyOrphan)...)
	}
	return append(errs, validateGeneratedValues(install.GeneratedValues, path.Child("generatedValues"))...)
}

func validateCapabilities(capabilities map[string]string, path *field.Path) field.ErrorList {
	if len(capabilities) > maxCapabilities {
		return field.ErrorList{field.TooMany(path, len(capabilities), maxCapabilities)}
	}
	for key, engines := range capabilities {
		if len(key)+len(engines) > maxCapabilityLength {
			return field.ErrorList{field.Invalid(path, field.OmitValueType{},
				fmt.Sprintf("each key with its engines, such as backup: velero, must be at most %d bytes", maxCapabilityLength))}
		}
	}
	return nil
}

// validateGeneratedValues holds the paths to what an instance's spec.secretValues takes.
func validateGeneratedValues(paths []string, path *field.Path) field.ErrorList {
	var earlier [][]string
	return fieldcheck.Each(paths, path, maxSecretValues, func(text string, path *field.Path) field.ErrorList {
		keys, err := valuespath.Parse(text)
		if err != nil {
			return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
		}
		overlaps := slices.ContainsFunc(earlier, func(other []string) bool {
			shared := min(len(keys), len(other))
			return slices.Equal(keys[:shared], other[:shared])
		})
		if earlier = append(earlier, keys); overlaps {
			return field.ErrorList{field.Invalid(path, text, "repeats an earlier path, or lies above or below one; remove one of the two")}
		}
		return nil
	})
}
