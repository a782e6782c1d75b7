package general

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// maxIgnoredKeys keeps a response's headers small.
const maxIgnoredKeys = 10

// WarnOfIgnoredKeys returns the plugin that warns of labels and annotations which we don't read. It warns when one is
// set, and with each edit of the spec, whose writer may be relying on it.
func WarnOfIgnoredKeys() admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[client.Object]) error {
		findings := policy.IgnoredKeys(r.Object)
		if r.Old != nil && r.Old.GetGeneration() == r.Object.GetGeneration() {
			findings = rule.Added(findings, policy.IgnoredKeys(r.Old))
		}
		for _, finding := range findings[:min(len(findings), maxIgnoredKeys)] {
			rule.Warn(ctx, []string{finding.String()})
		}
		return nil
	}, admission.Create, admission.Update)
}
