package instance

import (
	"context"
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

// maxFindings also bounds the names in one message.
const maxFindings = policy.MaxFindings

// Policy returns the plugin that holds instances to the Cluster's and the catalog's rules.
func Policy(reader lookup.Reader, checker *access.Checker) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[object]) error {
		if r.Old != nil && r.Object.Generation == r.Old.Generation {
			return nil
		}
		rights := checker.NewSession()
		if isChecked, err := isWriteOfOperation(ctx, reader, rights, r); isChecked || err != nil {
			return err
		}
		var override Override
		if r.Old == nil && policy.AwaitsRestore(&r.Object.Status) {
			override = func(need access.Need) error { return rights.Require(ctx, r.GetUserInfo(), need) }
		}
		warnings, err := CheckChange(ctx, reader, r.Object, r.Old, override)
		rule.Warn(ctx, warnings)
		return err
	}, admission.Create, admission.Update)
}

// isWriteOfOperation reports whether the controller edits an instance for a running Upgrade, or for a Restore
// that reverts it. The change was checked when the Operation was admitted, and taking it back must never be refused.
func isWriteOfOperation(ctx context.Context, reader lookup.Reader, rights *access.Session, r rule.Request[object]) (bool, error) {
	op, err := writingOperation(ctx, reader, rights, r)
	return op != nil, err
}

// Override refuses unless whoever asks for a change holds a right. It is for a change
// to the chart version that wrote a backup's data, which the catalog may no longer allow.
type Override func(access.Need) error

// CheckChange refuses a change that brings an instance a new violation of policy. Otherwise it returns policy's
// warnings, which include the violations that remain. Old is nil for a new instance, and override for most changes.
func CheckChange(ctx context.Context, reader lookup.Reader, changed, old object, override Override) ([]string, error) {
	var rules policy.Instances
	err := lookup.Confirmed(reader, func(reader lookup.Reader) (err error) {
		if rules.Cluster, err = reader.Cluster(ctx); err != nil {
			return err
		}
		if rules.Entries, err = reader.CatalogEntries(ctx); err != nil {
			return err
		}
		violations, err := override.waive(rules.NewViolations(changed, old))
		if len(violations) > 0 {
			return refusal.Forbidden(opsv1alpha1.CausePolicyViolation, "%s", strings.Join(policy.Texts(violations), "; "))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	findings := append(rules.Warnings(changed), policy.IntegrateInline(changed, rules.Entry(changed))...)
	// A new instance has no violation but those that were waived.
	if old != nil || override != nil {
		findings = append(findings, rules.Violations(changed)...)
	}
	return policy.Texts(findings), nil
}

// waive returns the violations that stand. One that a right would have waived names that right.
func (override Override) waive(violations []policy.Finding) ([]policy.Finding, error) {
	var standing []policy.Finding
	for _, violation := range violations {
		if override != nil && violation.VersionRuleOf != "" {
			right := access.Right{Verb: "override", Group: appsv1alpha1.GroupName, Resource: "catalogentries", Name: violation.VersionRuleOf}
			err := override(access.Need{Right: right, By: "restoring that version"})
			if err == nil {
				continue
			}
			if refusal.Own(err) == nil {
				return nil, err
			}
			violation.Message += ", and " + err.Error()
		}
		standing = append(standing, violation)
	}
	return standing, nil
}
