package fleetoperation

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// verb is a verb on the type's subresource, and the part of a write that needs it.
type verb struct {
	name, neededBy string
}

// authorizeChange checks the rights to act on the work that is stored. Those to ask for new work are checked apart.
func (p rules) authorizeChange(ctx context.Context, r request) error {
	subject, verbs := r.Old, []verb{{"delete", "deleting this FleetOperation"}}
	switch {
	case r.Old == nil:
		subject, verbs = r.Object, verbsToEnd(r.Object, &opsv1alpha1.FleetOperation{})
	case r.Object != nil:
		verbs = verbsToUpdate(r.Object, r.Old)
	}
	if len(verbs) == 0 {
		return nil
	}
	// If the template can't be told, the name is empty, which needs the right on all of them.
	template, err := p.FleetTemplateName(ctx, &subject.Spec.Operation)
	if err != nil {
		return err
	}
	rights := p.Checker.NewSession()
	for _, verb := range verbs {
		right := access.Type(verb.name, metav1.NamespaceAll, subject.Spec.Operation.Type, template)
		if err := rights.Require(ctx, r.GetUserInfo(), access.Need{Right: right, By: verb.neededBy}); err != nil {
			return err
		}
	}
	return nil
}

// verbsToUpdate returns the verbs that an update needs. Any change without a verb of its own needs update.
func verbsToUpdate(edited, old object) []verb {
	spec, was := &edited.Spec, &old.Spec
	verbs, isSameRequest := verbsToEnd(edited, old), fleet.SameRequest(edited, old)
	if isSameRequest && fleet.Decision(edited) != fleet.Decision(old) {
		verbs = append(verbs, verb{"approve", "setting spec.approvals.decision"})
	}
	changesPace := spec.Suspend != was.Suspend ||
		!ptr.Equal(spec.MaxParallel, was.MaxParallel) || !ptr.Equal(spec.MaxFailures, was.MaxFailures)
	dropsOwner := len(rule.Added(old.OwnerReferences, edited.OwnerReferences)) > 0
	changesOnlyBookkeeping := len(verbs) == 0 && rule.ChangesBookkeeping(edited, old)
	if !isSameRequest || changesPace || dropsOwner || rule.ChangesMetadata(edited, old) || changesOnlyBookkeeping {
		verbs = append(verbs, verb{"update", "this change"})
	}
	return verbs
}

// verbsToEnd returns the verbs for cancelling a FleetOperation, and for arranging its deletion.
func verbsToEnd(edited, old object) []verb {
	var verbs []verb
	if edited.Spec.Cancel && !old.Spec.Cancel {
		verbs = append(verbs, verb{"cancel", "setting spec.cancel"})
	}
	if len(rule.Added(edited.OwnerReferences, old.OwnerReferences)) > 0 {
		verbs = append(verbs, verb{"delete", "setting an ownerReference"})
	}
	return verbs
}
