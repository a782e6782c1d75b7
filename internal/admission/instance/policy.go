package instance

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// maxFindings keeps a refusal, or a response's headers, readable.
const maxFindings = 20

// Policy returns the plugin that holds instances to the Cluster's and the catalog's rules.
func Policy(reader lookup.Reader, checker *access.Checker) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		if r.Old != nil && r.Object.Generation == r.Old.Generation {
			return nil
		}
		// An Upgrade was checked when it was admitted, and its rollback must never be refused.
		if r.Old != nil && r.FieldManager() == appsv1alpha1.ManagedByOperator {
			if delegate, err := checker.NewSession().IsDelegate(ctx, r.GetUserInfo(), r.GetNamespace()); delegate || err != nil {
				return err
			}
		}
		warnings, err := CheckChange(ctx, reader, r.Object, r.Old)
		rule.Warn(ctx, warnings)
		return err
	}, admission.Create, admission.Update)
}

// CheckChange refuses a change that brings an instance a new violation of policy. Otherwise it
// returns policy's warnings, which include the violations that it had before. Old is nil for a new instance.
func CheckChange(ctx context.Context, reader lookup.Reader, changed, old *appsv1alpha1.ApplicationInstance) ([]string, error) {
	var rules policy.Instances
	err := lookup.Confirmed(reader, func(reader lookup.Reader) (err error) {
		if rules.Cluster, err = reader.Cluster(ctx); err != nil {
			return err
		}
		if rules.Entries, err = reader.CatalogEntries(ctx); err != nil {
			return err
		}
		if violations := rules.NewViolations(changed, old); len(violations) > 0 {
			return refusal.Forbidden(opsv1alpha1.CausePolicyViolation, "%s", strings.Join(texts(violations), "; "))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	findings := append(rules.Warnings(changed), policy.IntegrateInline(changed, rules.Entry(changed))...)
	if old != nil {
		findings = append(findings, rules.Violations(changed)...)
	}
	return texts(findings), nil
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
