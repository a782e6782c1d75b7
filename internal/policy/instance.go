package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Finding is one thing that policy has to say about an instance.
type Finding struct {
	// Reason is a reason of the Warning condition.
	Reason string
	Field  string
	// Message names the rule and the fix. It never quotes the instance's values.
	Message string
	// VersionRuleOf names the CatalogEntry, if the violation is of one's rules for versions. The verb override can waive those.
	VersionRuleOf string
	// judged is what the rule looked at, so that a change from one refused value to another counts as new.
	judged string
}

// String returns the field and the message.
func (f Finding) String() string {
	return f.Field + ": " + f.Message
}

// MaxFindings keeps a refusal, or a response's headers, readable.
const MaxFindings = 20

// Texts words findings for a refusal or for warnings, each on one line.
func Texts(findings []Finding) []string {
	var lines []string
	for _, finding := range findings[:min(len(findings), MaxFindings)] {
		// A header can't hold a line break, and an administrator's message may.
		lines = append(lines, strings.Join(strings.Fields(finding.String()), " "))
	}
	if len(findings) > MaxFindings {
		lines = append(lines, fmt.Sprintf("and %d more", len(findings)-MaxFindings))
	}
	return lines
}

// Instances is the policy on ApplicationInstances.
type Instances struct {
	// Cluster is nil if there is none.
	Cluster *opsv1alpha1.Cluster
	// Entries is the whole catalog.
	Entries []*appsv1alpha1.CatalogEntry
}

// Entry returns the instance's own CatalogEntry, or nil.
func (p Instances) Entry(instance *appsv1alpha1.ApplicationInstance) *appsv1alpha1.CatalogEntry {
	for _, entry := range p.Entries {
		if entry.Name == instance.Spec.AppRef.CatalogID {
			return entry
		}
	}
	return nil
}

// Insecure reports whether the chart may be fetched over plain HTTP.
func (p Instances) Insecure(chart *appsv1alpha1.ChartSpec) bool {
	return underAny(chart, p.sources().Insecure)
}

// Violations returns each rule that the instance breaks.
func (p Instances) Violations(instance *appsv1alpha1.ApplicationInstance) []Finding {
	var findings []Finding
	id := instance.Spec.AppRef.CatalogID
	if p.spec().RequireCatalogEntry && p.Entry(instance) == nil {
		findings = append(findings, violation("spec.appRef.catalogId", id,
			"there is no CatalogEntry %q, and the Cluster's spec.requireCatalogEntry is true; kubectl get catalogentries lists the choices", id))
	}
	if chart := instance.Spec.Chart; chart != nil {
		findings = append(findings, p.sourceViolations(chart)...)
		findings = append(findings, p.catalogViolations(instance)...)
	}
	if p.spec().InlineSecrets == opsv1alpha1.InlineSecretsReject {
		for _, secret := range inlineSecrets(inlineValues(instance), inlinePath) {
			secret.Message += " (the Cluster's spec.inlineSecrets is Reject)"
			findings = append(findings, secret)
		}
	}
	return findings
}

// NewViolations returns the violations that a change brings in. Old is nil for a new instance.
func (p Instances) NewViolations(instance, old *appsv1alpha1.ApplicationInstance) []Finding {
	findings := p.Violations(instance)
	if old == nil || len(findings) == 0 {
		return findings
	}
	before := map[Finding]bool{}
	for _, finding := range p.Violations(old) {
		before[finding] = true
	}
	return slices.DeleteFunc(findings, func(f Finding) bool { return before[f] })
}

// Warnings returns what is allowed but discouraged. Integrate finds the warnings about integrations.
func (p Instances) Warnings(instance *appsv1alpha1.ApplicationInstance) []Finding {
	var findings []Finding
	if chart := instance.Spec.Chart; chart != nil {
		if underAny(chart, p.sources().Deprecated) {
			findings = append(findings, Finding{Reason: appsv1alpha1.ReasonChartSourceDeprecated, Field: "spec.chart.url",
				Message: fmt.Sprintf("%s is deprecated by the Cluster's spec.chartSources.deprecated; move to another source", chart.URL)})
		}
		findings = append(findings, p.catalogWarnings(instance)...)
	}
	if p.spec().InlineSecrets != opsv1alpha1.InlineSecretsReject {
		findings = append(findings, inlineSecrets(inlineValues(instance), inlinePath)...)
	}
	findings = append(findings, overriddenInline(instance)...)
	// A GitOps tool shows nobody the warnings of admission, so the old operator's keys are worth a condition.
	return append(findings, slices.DeleteFunc(IgnoredKeys(instance), func(f Finding) bool { return f.Reason == "" })...)
}

func (p Instances) sourceViolations(chart *appsv1alpha1.ChartSpec) []Finding {
	var findings []Finding
	if allowed := p.sources().Allowed; len(allowed) > 0 && !underAny(chart, allowed) {
		findings = append(findings, violation("spec.chart.url", chart.URL,
			"chart %s at %s is not under any prefix of the Cluster's spec.chartSources.allowed: %s", chart.Name, chart.URL, strings.Join(allowed, ", ")))
	}
	if strings.HasPrefix(chart.URL, "http://") && !p.Insecure(chart) {
		findings = append(findings, violation("spec.chart.url", chart.URL,
			"use https://; plain HTTP is allowed only under a prefix of the Cluster's spec.chartSources.insecure"))
	}
	return findings
}

func (p Instances) spec() opsv1alpha1.ClusterSpec {
	if p.Cluster == nil {
		return opsv1alpha1.ClusterSpec{}
	}
	return p.Cluster.Spec
}

func (p Instances) sources() opsv1alpha1.ChartSources {
	if sources := p.spec().ChartSources; sources != nil {
		return *sources
	}
	return opsv1alpha1.ChartSources{}
}

func underAny(chart *appsv1alpha1.ChartSpec, prefixes []string) bool {
	if len(prefixes) == 0 {
		return false
	}
	repository, err := chartref.ParseURL(chart.URL)
	if err != nil {
		return false
	}
	address := repository.Chart(chart.Name)
	return slices.ContainsFunc(prefixes, func(text string) bool {
		prefix, err := chartref.ParseURL(text)
		return err == nil && address.Under(prefix)
	})
}

func violation(path, judged, format string, args ...any) Finding {
	return Finding{Reason: appsv1alpha1.ReasonPolicyViolation, Field: path, Message: fmt.Sprintf(format, args...), judged: judged}
}

var inlinePath = field.NewPath("spec", "values", "inline")

func inlineValues(instance *appsv1alpha1.ApplicationInstance) freeform.Object {
	if instance.Spec.Values == nil {
		return nil
	}
	// Validation has refused what doesn't decode.
	values, _ := freeform.Decode(instance.Spec.Values.Inline)
	return values
}
