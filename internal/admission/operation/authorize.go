package operation

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apiserver/pkg/audit"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// authorize checks the rights on the Operation's type. It comes before any engine looks something up.
func (r *review) authorize(ctx context.Context) error {
	spec := &r.decision.Spec
	if via := cmp.Or(r.Via, r.mandate.via); via != "" {
		if err := r.require(ctx, access.Need{Right: access.Operations("create", r.namespace()), By: via}); err != nil {
			return err
		}
	}
	if !r.isInquiry {
		auditType(ctx, spec)
	}
	for _, verb := range r.verbsToCreate() {
		right, err := r.typeRight(ctx, verb.name)
		if err != nil {
			return err
		}
		if err := r.require(ctx, access.Need{Right: right, By: verb.neededBy}); err != nil {
			return err
		}
	}
	return nil
}

// verbsToCreate returns the verbs that the new Operation needs on its type.
func (r *review) verbsToCreate() []verb {
	// The owner that the server itself sets needs no right.
	var baseline opsv1alpha1.Operation
	for _, owner := range r.Operation.OwnerReferences {
		if r.decision.Owner != nil && owner.UID == r.decision.Owner.UID {
			baseline.OwnerReferences = append(baseline.OwnerReferences, owner)
		}
	}
	verbs, _ := verbsToEnd(r.Operation, &baseline)
	// What a webhook added to a child or a tick, such as a TTL, is not the requester's doing.
	if r.delegation != nil {
		asked, _ := verbsToEnd(r.Sent, &baseline)
		verbs = slices.DeleteFunc(verbs, func(v verb) bool { return !slices.Contains(asked, v) })
	}
	return append([]verb{{"create", "an Operation of type " + string(r.decision.Spec.Type)}}, verbs...)
}

// typeRight returns a verb on the Operation's type and template. While the target is missing, the template
// may be unknown. It then picks a built-in template on which the verb is held, or else names no template.
func (r *review) typeRight(ctx context.Context, verb string) (access.Right, error) {
	spec := &r.decision.Spec
	right := access.Type(verb, r.namespace(), spec.Type, spec.Template)
	if spec.Template != "" {
		return right, nil
	}
	for _, builtIn := range r.builtInsOf(spec.Type) {
		narrow := access.Type(verb, r.namespace(), spec.Type, builtIn.Name)
		if held, err := r.rights.Holds(ctx, r.Caller, everywhere(narrow)); held || err != nil {
			return narrow, err
		}
	}
	return right, nil
}

// require refuses unless each answerable user holds a right. The cause tells the caller from a recorded requester.
func (r *review) require(ctx context.Context, need access.Need) error {
	if r.checksFleetWriter() {
		return r.requireEverywhere(ctx, need)
	}
	for _, who := range r.answerable {
		if who != r.Caller && r.mandate.grants.Cover(need.Right) {
			continue
		}
		var err error
		if r.isInquiry {
			err = r.rights.Check(ctx, who, need.Right)
		} else {
			err = r.rights.Require(ctx, who, need)
		}
		if refused := refusal.Own(err); refused != nil && who != r.Caller {
			refused.Cause.Type = opsv1alpha1.CauseRequesterRightMissing
			if access.HasCredentials(r.decision.Requester) {
				refused.Cause.Type = opsv1alpha1.CauseRequesterLapsed
				refused.Cause.Message += "; the credential that was recorded with that user may have expired"
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// auditType adds the type and the template to the audit log. A key is set once
// in a request; where that has several Operations, each check names its own.
func auditType(ctx context.Context, spec *opsv1alpha1.OperationSpec) {
	log := audit.AuditContextFrom(ctx)
	if !log.Enabled() {
		return
	}
	if _, set := log.GetEventAnnotation(access.AuditPrefix + "type"); !set {
		audit.AddAuditAnnotations(ctx, access.AuditPrefix+"type", string(spec.Type), access.AuditPrefix+"template", spec.Template)
	}
}
