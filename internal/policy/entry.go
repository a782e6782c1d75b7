package policy

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// NewEntryViolations returns the credentials that a change brings into an entry's values, if the Cluster rejects inline secrets.
func (p Instances) NewEntryViolations(entry, old *appsv1alpha1.CatalogEntry) []Finding {
	if p.spec().InlineSecrets != opsv1alpha1.InlineSecretsReject {
		return nil
	}
	before := catalogSecrets(old)
	var findings []Finding
	for _, secret := range catalogSecrets(entry) {
		if !slices.Contains(before, secret) {
			secret.Message += " (the Cluster's spec.inlineSecrets is Reject)"
			findings = append(findings, secret)
		}
	}
	return findings
}

// EntryWarnings returns what an entry may hold, and its writer is unlikely to want.
func (p Instances) EntryWarnings(entry *appsv1alpha1.CatalogEntry) []Finding {
	findings := append(catalogSecrets(entry), p.enforcedConflicts(entry)...)
	install, rules := entry.Spec.Install, entry.Spec.Versions
	if install == nil || rules == nil {
		return findings
	}
	if version, err := chartref.ParseVersion(install.Version); err == nil {
		if problem := versionProblem(rules, version); problem != "" {
			message := fmt.Sprintf("%s %s, so an install from this entry is refused", install.Version, problem)
			findings = append(findings, Finding{Field: "spec.install.version", Message: message})
		}
	}
	return findings
}

// catalogSecrets returns the strings in an entry's defaults and enforced values that look like credentials.
func catalogSecrets(entry *appsv1alpha1.CatalogEntry) []Finding {
	if entry.Spec.Values == nil {
		return nil
	}
	const advice = "which every signed-in user could see; " +
		"list its path in spec.install.generatedValues, or leave it to each instance's spec.secretValues"
	path := field.NewPath("spec", "values")
	defaults, _ := freeform.Decode(entry.Spec.Values.Defaults)
	return append(credentials(defaults, path.Child("defaults"), advice), credentials(enforcedBy(entry), path.Child("enforced"), advice)...)
}

// enforcedConflicts returns the keys that an entry enforces, and that another entry of its chart enforces with another value.
func (p Instances) enforcedConflicts(entry *appsv1alpha1.CatalogEntry) []Finding {
	own := enforcedBy(entry)
	if len(own) == 0 || entry.Spec.Chart == nil {
		return nil
	}
	var findings []Finding
	for _, other := range p.pinning(PinnedChart(entry)) {
		if other.Name == entry.Name {
			continue
		}
		theirs := enforcedBy(other)
		for _, keys := range freeform.Overlaps(own, theirs) {
			if !reflect.DeepEqual(valueAt(own, keys), valueAt(theirs, keys)) {
				findings = append(findings, Finding{
					Field: freeform.Path(field.NewPath("spec", "values", "enforced"), keys).String(),
					Message: fmt.Sprintf("CatalogEntry %q enforces another value for this chart; every instance of it gets that of %q, the first by name",
						other.Name, min(entry.Name, other.Name)),
				})
			}
		}
	}
	return findings
}

func valueAt(value any, keys []string) any {
	for _, key := range keys {
		object, _ := value.(freeform.Object)
		value = object[key]
	}
	return value
}
