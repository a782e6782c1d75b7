// Package plan serves operations/plan: what an Upgrade would change, as far as the caller may know it.
package plan

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var resource = opsv1alpha1.Resource("operations/plan")

// planREST renders nothing. It reads what the controller has kept.
type planREST struct {
	reader       lookup.Reader
	checker      *access.Checker
	host         client.Reader
	ownNamespace string
}

// NewREST returns the plan subresource. Host reads the cluster, in whose ownNamespace the plans are kept.
func NewREST(reader lookup.Reader, checker *access.Checker, host client.Reader, ownNamespace string) rest.Storage {
	return &planREST{reader, checker, host, ownNamespace}
}

func (*planREST) New() runtime.Object { return &opsv1alpha1.OperationPlan{} }
func (*planREST) Destroy()            {}

func (r *planREST) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	caller, ok := request.UserFrom(ctx)
	if !ok {
		return nil, apierrors.NewUnauthorized("the request has no user")
	}
	op, err := r.reader.Operation(ctx, request.NamespaceValue(ctx), name)
	if err != nil {
		return nil, err
	}
	kept, err := keptplan.Read(ctx, r.host, r.ownNamespace, op)
	isCurrent := false
	if kept != nil {
		isCurrent, err = r.isCurrent(ctx, op, kept)
	}
	switch {
	case err != nil:
		// The server's own lack of a right must not read as the caller's.
		return nil, refusal.Unavailable("the plan can't be read", err)
	// The plan of a planOnly Upgrade is computed once.
	case policy.WantsPlan(op) && (kept == nil || !isCurrent && !policy.IsPlanOnly(op)):
		return nil, r.notReady(ctx, op)
	case kept == nil:
		return nil, noPlan(op)
	}
	plan, err := r.viewFor(ctx, caller, op, kept)
	if err != nil {
		return nil, err
	}
	plan.ObjectMeta = metav1.ObjectMeta{Name: op.Name, Namespace: op.Namespace, UID: op.UID}
	switch {
	case !policy.WantsPlan(op) && !policy.IsPlanOnly(op):
		plan.Notes = append(plan.Notes, "This is the last plan from when the Upgrade was waiting. It is no longer kept up to date.")
	case !isCurrent:
		plan.Notes = append(plan.Notes, "This plan is out of date: the instance, its values or its policy have changed since it was computed.")
	}
	return plan, nil
}

// isCurrent doesn't rely on the controller, which may not have seen a change yet.
func (r *planREST) isCurrent(ctx context.Context, op *opsv1alpha1.Operation, kept *keptplan.Plan) (bool, error) {
	instance, err := r.reader.Instance(ctx, op.Namespace, op.Spec.TargetRef.Name)
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	var rules policy.Instances
	if rules.Cluster, err = r.reader.Live().Cluster(ctx); err != nil {
		return false, err
	}
	if rules.Entries, err = r.reader.Live().CatalogEntries(ctx); err != nil {
		return false, err
	}
	inputs, err := keptplan.DigestInputs(ctx, r.host, instance, rules, kept.Needs.ConfigMaps)
	return inputs == kept.Basis.Inputs, err
}

// viewFor returns as much of a plan as the caller may see.
func (r *planREST) viewFor(
	ctx context.Context, caller user.Info, op *opsv1alpha1.Operation, kept *keptplan.Plan,
) (*opsv1alpha1.OperationPlan, error) {
	if allowed, err := r.holds(ctx, caller, op.Namespace, kept.Needs); allowed || err != nil {
		return &kept.Whole, err
	}
	if kept.Probe == "" {
		return kept.Withheld, nil
	}
	// Whoever can read the Secrets has no need to probe for them.
	if requester := op.Status.RequestedBy; requester != nil {
		if allowed, err := r.holds(ctx, access.Recorded(requester), op.Namespace, kept.Needs); allowed || err != nil {
			return kept.Withheld, err
		}
	}
	whole := &kept.Whole
	return &opsv1alpha1.OperationPlan{
		FromVersion: whole.FromVersion, ToVersion: whole.ToVersion, Stops: whole.Stops, EnforcedValues: whole.EnforcedValues,
		ValuesWithheld: true,
		Failure: fmt.Sprintf("The plan is withheld, because the change %s. Even the list of objects could then tell its "+
			"requester what they may not read. It is shown to whoever may %s.", kept.Probe, kept.Needs),
	}, nil
}

func (r *planREST) holds(ctx context.Context, who user.Info, namespace string, needs keptplan.Needs) (bool, error) {
	var rights []access.Right
	if needs.Secrets {
		rights = append(rights, access.Right{Verb: "list", Namespace: namespace, Resource: "secrets"})
	}
	for _, name := range needs.ConfigMaps {
		rights = append(rights, access.Right{Verb: "get", Namespace: namespace, Resource: "configmaps", Name: name})
	}
	session := r.checker.NewSession()
	for _, right := range rights {
		if allowed, err := session.Holds(ctx, who, right); !allowed {
			return false, err
		}
	}
	return true, nil
}

func (r *planREST) notReady(ctx context.Context, op *opsv1alpha1.Operation) error {
	unfinished, err := r.reader.Unfinished(ctx, op.Namespace)
	if err != nil {
		return err
	}
	message := "its plan is being computed; ask again in a few seconds"
	if !policy.HasTurnForPlan(op, unfinished) {
		message = fmt.Sprintf("its plan is computed once fewer than %d older Upgrades wait in this namespace", policy.MaxWaitingPlans)
	}
	return refusal.Conflict(opsv1alpha1.CausePlanNotReady, "%s", message).About(opsv1alpha1.Kind("Operation"), resource, op.Name)
}

func noPlan(op *opsv1alpha1.Operation) error {
	why := "only an Upgrade that is planOnly, or that waits for approval, gets one"
	if op.Spec.Type == opsv1alpha1.TypeUpgrade && (policy.IsPlanOnly(op) || op.ApprovalRequired()) {
		why = "it has started or ended without one, or newer plans have taken its room"
	}
	missing := apierrors.NewNotFound(resource, op.Name)
	missing.ErrStatus.Message = fmt.Sprintf("Operation %s has no plan: %s", op.Name, why)
	missing.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: opsv1alpha1.CauseNoPlan, Message: why}}
	return missing
}
