// Package instancepolicy holds instances to the Cluster's and the catalog's rules.
package instancepolicy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type instance = *appsv1alpha1.ApplicationInstance

// maxFindings keeps a refusal, or a response's headers, readable.
const maxFindings = 20

// New returns the plugin.
func New(reader lookup.Reader, checker *access.Checker) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[instance]) error {
		if r.Old != nil && r.Object.Generation == r.Old.Generation {
			return nil
		}
		// An Upgrade was judged when it was admitted, and its rollback must never be refused.
		if options, ok := r.GetOperationOptions().(*metav1.UpdateOptions); ok && options.FieldManager == appsv1alpha1.ManagedByOperator {
			if delegate, err := checker.IsDelegate(ctx, r.GetUserInfo(), r.GetNamespace()); delegate || err != nil {
				return err
			}
		}
		return Judge(ctx, reader, r, r.Object, r.Old)
	}, admission.Create, admission.Update)
}

// Judge refuses a request that would change an instance against policy, and sends
// policy's warnings to the client. Old is nil for a new instance.
func Judge(ctx context.Context, reader lookup.Reader, a admission.Attributes, changed, old instance) error {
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
