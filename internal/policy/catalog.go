package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const versionField = "spec.chart.version"

func (p Instances) catalogViolations(instance *appsv1alpha1.ApplicationInstance) []Finding {
	var findings []Finding
	chart := instance.Spec.Chart
	if entry := p.Entry(instance); entry != nil && entry.Spec.Chart != nil && !Pins(entry, chart) {
		findings = append(findings, violation("spec.chart", chart.URL,
			"CatalogEntry %q pins spec.chart to name %s at url %s", entry.Name, entry.Spec.Chart.Name, entry.Spec.Chart.URL))
	}
	version, err := chartref.ParseVersion(chart.Version)
	if err != nil {
		return findings
	}
	for _, entry := range p.binding(instance) {
		if problem := versionProblem(entry.Spec.Versions, version); problem != "" {
			finding := violation(versionField, chart.Version, "%s %s in CatalogEntry %q", chart.Version, problem, entry.Name)
			finding.VersionRuleOf = entry.Name
			findings = append(findings, finding)
		}
	}
	return findings
}

func (p Instances) catalogWarnings(instance *appsv1alpha1.ApplicationInstance) []Finding {
	version, err := chartref.ParseVersion(instance.Spec.Chart.Version)
	if err != nil {
		return nil
	}
	var findings []Finding
	for _, entry := range p.binding(instance) {
		if rule := firstMatch(entry.Spec.Versions.Deprecated, version, chartref.Range.Covers); rule != "" {
			findings = append(findings, Finding{Reason: appsv1alpha1.ReasonChartVersionDeprecated, Field: versionField,
				Message: fmt.Sprintf("%s is deprecated by %q of spec.versions.deprecated in CatalogEntry %q; plan an upgrade", instance.Spec.Chart.Version, rule, entry.Name)})
		}
	}
	return findings
}

// binding returns, by name, the entries whose version rules apply: the instance's own, and any that pins its chart.
func (p Instances) binding(instance *appsv1alpha1.ApplicationInstance) []*appsv1alpha1.CatalogEntry {
	var entries []*appsv1alpha1.CatalogEntry
	for _, entry := range p.Entries {
		if entry.Spec.Versions != nil && (entry.Name == instance.Spec.AppRef.CatalogID || Pins(entry, instance.Spec.Chart)) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, byEntryName)
	return entries
}

// pinning returns, by name, the entries that name a chart. The chart may be nil.
func (p Instances) pinning(chart *appsv1alpha1.ChartSpec) []*appsv1alpha1.CatalogEntry {
	var entries []*appsv1alpha1.CatalogEntry
	for _, entry := range p.Entries {
		if Pins(entry, chart) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, byEntryName)
	return entries
}

func byEntryName(a, b *appsv1alpha1.CatalogEntry) int {
	return strings.Compare(a.Name, b.Name)
}

// PinnedChart returns the address of an entry's chart as an instance would have it, or nil.
func PinnedChart(entry *appsv1alpha1.CatalogEntry) *appsv1alpha1.ChartSpec {
	if entry.Spec.Chart == nil {
		return nil
	}
	return &appsv1alpha1.ChartSpec{URL: entry.Spec.Chart.URL, Name: entry.Spec.Chart.Name}
}

// Pins reports whether an entry names a chart. The chart may be nil.
func Pins(entry *appsv1alpha1.CatalogEntry, chart *appsv1alpha1.ChartSpec) bool {
	pinned := entry.Spec.Chart
	if pinned == nil || chart == nil || pinned.Name != chart.Name {
		return false
	}
	want, wantErr := chartref.ParseURL(pinned.URL)
	got, gotErr := chartref.ParseURL(chart.URL)
	return wantErr == nil && gotErr == nil && got.Equal(want)
}

func versionProblem(rules *appsv1alpha1.VersionRules, version *semver.Version) string {
	if rule := firstMatch(rules.Forbidden, version, chartref.Range.Covers); rule != "" {
		return fmt.Sprintf("is forbidden by %q of spec.versions.forbidden", rule)
	}
	if minimum, err := chartref.ParseVersion(rules.Minimum); err == nil && version.LessThan(minimum) {
		return fmt.Sprintf("is below %s, the spec.versions.minimum", rules.Minimum)
	}
	if len(rules.Allowed) > 0 && firstMatch(rules.Allowed, version, chartref.Range.Admits) == "" {
		return fmt.Sprintf("matches none of %q, the spec.versions.allowed", rules.Allowed)
	}
	return ""
}

func firstMatch(rules []string, version *semver.Version, matches func(chartref.Range, *semver.Version) bool) string {
	for _, rule := range rules {
		if parsed, err := chartref.ParseRange(rule); err == nil && matches(parsed, version) {
			return rule
		}
	}
	return ""
}
