package operation

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// fleetGuards returns the plugin that keeps the record of a FleetOperation's run true.
func (p *Pipeline) fleetGuards() admission.Interface {
	return admission.NewChainHandler(
		rule.Late(p.guardNewMarks, admission.Create),
		rule.Late(p.guardChangedMarks, admission.Update),
		rule.Late(p.keepRecordOfRun, admission.Delete),
		rule.OnStatus(p.guardFleetStatus),
	)
}

// requireController asks about the whole cluster, since a tenant may hold every right in its own namespace.
func (p *Pipeline) requireController(ctx context.Context, who user.Info, format string, args ...any) error {
	if isController, err := p.Checker.NewSession().IsDelegate(ctx, who, metav1.NamespaceAll); isController || err != nil {
		return err
	}
	return refusal.Forbidden(opsv1alpha1.CauseNotDelegate, format, args...)
}

// guardNewMarks keeps any other Operation from passing for a FleetOperation's, or from taking the name of one.
func (p *Pipeline) guardNewMarks(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	op := r.Object
	_, isLabelled := op.Labels[opsv1alpha1.FleetOperationLabel]
	switch {
	case isLabelled && IsImport(r):
		return refusal.Forbidden(opsv1alpha1.CauseNotDelegate, "the label %s can't be imported; remove it", opsv1alpha1.FleetOperationLabel)
	case isLabelled:
		// The pipeline has checked it.
		return nil
	}
	for _, key := range fleetAnnotations {
		if metav1.HasAnnotation(op.ObjectMeta, key) {
			return refusal.Forbidden(opsv1alpha1.CauseNotDelegate,
				"the annotation %s is only for a FleetOperation's Operations; remove it", key)
		}
	}
	if !fleet.IsReservedName(op.Name) {
		return nil
	}
	// The name of a child can have that form too.
	return p.requireController(ctx, r.GetUserInfo(),
		"a name that ends in -run<number>-<12 hexadecimal digits> is kept for the Operations of FleetOperations; choose another")
}

// guardChangedMarks lets the controller note a failed soak, and nobody change the other annotations. Validation guards the label.
func (p *Pipeline) guardChangedMarks(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	for _, key := range fleetAnnotations {
		switch {
		case r.Object.Annotations[key] == r.Old.Annotations[key]:
		case key == opsv1alpha1.SoakFailedAnnotation && fleet.UIDOf(r.Old) != "":
			return p.requireController(ctx, r.GetUserInfo(),
				"the annotation %s is accepted only from the controller; leave it as it is", key)
		default:
			return refusal.Invalid(field.Forbidden(field.NewPath("metadata", "annotations").Key(key),
				"is set only as a FleetOperation creates an Operation; leave it as it is"))
		}
	}
	return nil
}

// keepRecordOfRun refuses to delete an Operation that its run would then create again.
func (p *Pipeline) keepRecordOfRun(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	op := r.Old
	if fleet.UIDOf(op) == "" || op.DeletionTimestamp != nil {
		return nil
	}
	source, err := p.Reader.FleetOperationByUID(ctx, fleet.UIDOf(op))
	if err != nil || !fleet.Needs(source, op) {
		return err
	}
	// The namespace controller can be ahead of our cache.
	namespace, err := p.Reader.Live().Namespace(ctx, op.Namespace)
	if err != nil || namespace.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	return refusal.Forbidden(opsv1alpha1.CauseNeededByRun, "it is the record of run %d of FleetOperation %q, which would act on the "+
		"instance again without it; to stop it, set its spec.cancel, and delete it once the run has ended", fleet.RunOf(op), source.Name)
}

// guardFleetStatus keeps a tenant who holds every right in its namespace from reporting the platform's work as done.
func (p *Pipeline) guardFleetStatus(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) error {
	if rightsNamespace(r.Old) != metav1.NamespaceAll {
		return nil
	}
	right := access.Operations("update", metav1.NamespaceAll)
	right.Subresource = "status"
	return p.Checker.NewSession().Require(ctx, r.GetUserInfo(), access.Need{Right: right, By: "writing its status" + ofFleet(r.Old)})
}

// ofFleet ends the subject of a refusal, to say why a right in the namespace isn't enough.
func ofFleet(op *opsv1alpha1.Operation) string {
	if rightsNamespace(op) != metav1.NamespaceAll {
		return ""
	}
	return ", as it belongs to FleetOperation " + op.Status.Admitted.Fleet.Name + ","
}

// approvalPassedOn returns the FleetOperation's approval if the update is the controller's passing it on to an
// Operation that was created before it was given. Otherwise it returns nil.
func (p *Pipeline) approvalPassedOn(ctx context.Context, r rule.Request[*opsv1alpha1.Operation]) (*opsv1alpha1.Approvals, error) {
	op := r.Old
	if fleet.UIDOf(op) == "" || !isApproved(r.Object) || isApproved(op) {
		return nil, nil
	}
	source, err := p.Reader.FleetOperationByUID(ctx, fleet.UIDOf(op))
	if source == nil || fleet.Decision(source) != opsv1alpha1.DecisionApproved {
		return nil, err
	}
	if !fleet.IsRollback(op) && !doesWork(op, &source.Spec.Operation) {
		return nil, nil
	}
	target, err := p.Reader.Instance(ctx, op.Namespace, op.Spec.TargetRef.Name)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if err := checkSelected(ctx, p.Reader, source, target); refusal.Own(err) != nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if isController, err := p.Checker.NewSession().IsDelegate(ctx, r.GetUserInfo(), metav1.NamespaceAll); !isController {
		return nil, err
	}
	return source.Spec.Approvals, nil
}

// doesWork reports whether an admitted Operation does what a FleetOperation asks for now, which is what its approver has seen.
func doesWork(op *opsv1alpha1.Operation, work *opsv1alpha1.FleetWork) bool {
	spec := &op.Spec
	followsTemplate := spec.Template == work.Template || work.Template == "" && templates.Reserved(spec.Template)
	runsOnEngine := slices.Contains([]opsv1alpha1.OperationEngine{"", spec.Engine}, work.Engine)
	return spec.Type == work.Type && followsTemplate && runsOnEngine && equality.Semantic.DeepEqual(spec.Parameters, work.Parameters)
}
