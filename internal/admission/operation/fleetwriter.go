package operation

import (
	"cmp"
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// A FleetOperation's writer is checked on an Operation whose namespace and target stand for all of them.
const (
	anyNamespace = "vworkspace-any-namespace"
	anyInstance  = "vworkspace-any-instance"
)

// FleetDecision is what the server makes of the work that a FleetOperation asks for.
type FleetDecision struct {
	// Grants are the rights that the writer was found to hold, for status.grants.
	Grants access.Grants
	// Engine is empty if it depends on the target, or on a template that is missing.
	Engine   opsv1alpha1.OperationEngine
	Warnings []string
}

// AdmitFleetWork checks a FleetOperation's writer as if they created its Operation on every instance
// of every namespace. What depends on a target or on a namespace's policy is left to each Operation's admission.
func (p *Pipeline) AdmitFleetWork(ctx context.Context, spec *opsv1alpha1.FleetOperationSpec, caller user.Info,
	toleratesMissingTemplate bool,
) (FleetDecision, error) {
	r := p.newFleetReview(&spec.Operation, caller)
	r.Tolerate.MissingTemplate, r.Retained = toleratesMissingTemplate, spec.Retention != nil
	if err := r.resolve(ctx); err != nil {
		return FleetDecision{}, err
	}
	r.answerable = []user.Info{caller}
	check := r.checkWorkOnAnyTarget
	if r.decision.Spec.Template == "" {
		check = r.checkWorkOnAnyEngine
	}
	if err := check(ctx); err != nil {
		return FleetDecision{}, err
	}
	if spec.Operation.Type == opsv1alpha1.TypeUpgrade {
		if err := r.recordGuardRights(ctx); err != nil {
			return FleetDecision{}, err
		}
	}
	return FleetDecision{Grants: *r.recorded, Engine: r.decision.Spec.Engine, Warnings: r.decision.Warnings}, nil
}

// FleetTemplateName returns the template that a FleetOperation's Operations follow, or "" if that can't be told.
func (p *Pipeline) FleetTemplateName(ctx context.Context, work *opsv1alpha1.FleetWork) (string, error) {
	return p.newFleetReview(work, nil).templateName(ctx)
}

func (p *Pipeline) newFleetReview(work *opsv1alpha1.FleetWork, caller user.Info) *review {
	op := &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: anyNamespace, Name: anyInstance}, Spec: fleet.SpecFor(work, anyInstance),
	}
	r := p.newReview(Request{Operation: op, Caller: caller})
	r.recorded = &access.Grants{}
	unrestricted := policy.ForNamespace(nil, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: anyNamespace}})
	r.policy = &namespacePolicy{Namespace: unrestricted, wasRead: true, isFinal: true}
	return r
}

// checksFleetWriter reports whether the review is of a FleetOperation's writer, and so has no real namespace or target.
func (r *review) checksFleetWriter() bool {
	return r.recorded != nil
}

// checkWorkOnAnyTarget runs the stages that need no namespace and no target.
func (r *review) checkWorkOnAnyTarget(ctx context.Context) error {
	for _, run := range []func(context.Context) error{r.authorize, r.checkParameters, r.checkRetention, r.askEngine} {
		if err := run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkWorkOnAnyEngine is for work whose engine each target chooses. It must pass on one of the type's engines at least.
func (r *review) checkWorkOnAnyEngine(ctx context.Context) error {
	var forbidden, invalid error
	hasPassed := false
	for _, builtIn := range r.builtInsOf(r.decision.Spec.Type) {
		onEngine := *r
		onEngine.useBuiltIn(builtIn.Engine.Name())
		err := onEngine.checkWorkOnAnyTarget(ctx)
		switch refused := refusal.Own(err); {
		case err == nil:
			hasPassed = true
		case refused == nil:
			return err
		case refused.Code == http.StatusForbidden:
			forbidden = cmp.Or(forbidden, err)
		default:
			invalid = cmp.Or(invalid, err)
		}
	}
	if hasPassed {
		return nil
	}
	return cmp.Or(forbidden, invalid)
}

// recordGuardRights adds what the writer holds of the rights to an Upgrade's children. Any target's
// upgradePolicy may ask for those, on any engine, and the Upgrade must still work when the writer has left.
func (r *review) recordGuardRights(ctx context.Context) error {
	for _, child := range []opsv1alpha1.OperationType{opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore} {
		names := []string{""}
		for _, builtIn := range r.builtInsOf(child) {
			names = append(names, builtIn.Name)
		}
		for _, name := range names {
			right := access.Type("create", metav1.NamespaceAll, child, name)
			if r.recorded.Cover(right) {
				continue
			}
			isHeld, err := r.rights.Holds(ctx, r.Caller, right)
			if err != nil {
				return err
			}
			if isHeld {
				*r.recorded = r.recorded.With(right)
			}
		}
	}
	return nil
}

// requireEverywhere is require for a FleetOperation's writer. It records the right.
func (r *review) requireEverywhere(ctx context.Context, need access.Need) error {
	need.Right = everywhere(need.Right)
	if err := r.rights.Require(ctx, r.Caller, need); err != nil {
		return err
	}
	*r.recorded = r.recorded.With(need.Right)
	return nil
}

// everywhere turns a right in the stand-in namespace, or to the stand-in target, into the right to all.
func everywhere(right access.Right) access.Right {
	if right.Namespace == anyNamespace {
		right.Namespace = metav1.NamespaceAll
	}
	if right.Group == appsv1alpha1.GroupName && right.Name == anyInstance {
		right.Name = ""
	}
	return right
}
