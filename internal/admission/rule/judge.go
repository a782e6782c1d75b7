package rule

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxFindings keeps a refusal, or a response's headers, readable.
const maxFindings = 20

// JudgeInstance refuses a request that would change an instance against policy, and sends
// policy's warnings to the client. Old is nil for a new instance.
func JudgeInstance(ctx context.Context, reader lookup.Reader, a admission.Attributes, changed, old *appsv1alpha1.ApplicationInstance) error {
	rules, err := lookup.InstancePolicy(ctx, reader, changed)
	if err != nil {
		return err
	}
	if violations := rules.NewViolations(changed, old); len(violations) > 0 {
		return admission.NewForbidden(a, errors.New(strings.Join(texts(violations), "; ")))
	}
	findings := append(rules.Warnings(changed), policy.IntegrateInline(changed, rules.Entry(changed))...)
	if old != nil {
		findings = append(findings, rules.Violations(changed)...)
	}
	for _, text := range texts(findings) {
		warning.AddWarning(ctx, "", text)
	}
	return nil
}

func texts(findings []policy.Finding) []string {
	var lines []string
	for _, finding := range findings[:min(len(findings), maxFindings)] {
		// A header can't hold a line break, and an administrator's message may.
		lines = append(lines, strings.Join(strings.Fields(finding.String()), " "))
	}
	if len(findings) > maxFindings {
		lines = append(lines, fmt.Sprintf("and %d more", len(findings)-maxFindings))
	}
	return lines
}
