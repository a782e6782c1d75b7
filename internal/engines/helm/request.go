package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// request is what an Upgrade asks of its target. Admission, the plan and the work all read it in this one way.
type request struct {
	operation *opsv1alpha1.Operation
	// target is the instance as Flux has it.
	target     *appsv1alpha1.ApplicationInstance
	parameters parameters
	// version is the chart version that is asked for. It is empty if that is the target's own, or a revision's.
	version string
	guards  guards
}

// newRequest reads an Operation's parameters, and the facts that admission has added, if it has yet.
func newRequest(op *opsv1alpha1.Operation, target *appsv1alpha1.ApplicationInstance) (request, error) {
	r := request{operation: op, target: target}
	err := engines.Run{Operation: op}.Parameters(&r.parameters)
	facts := op.Status.Admitted.Facts
	r.version = r.parameters.TargetVersion
	if r.parameters.ToLatest {
		r.version = facts[factToVersion]
	}
	r.guards = r.parameters.guards().and(guards{backsUp: facts[factBacksUp] != "", restores: facts[factRestores] != ""})
	return r, err
}

// isEdit reports whether the Upgrade deploys a guarded edit. No tenant can set the label.
func (r request) isEdit() bool {
	return policy.DeploysEdit(r.operation)
}

// replacesFailedEdit reports whether the Upgrade is a rollback that takes the place of an edit that has failed.
func (r request) replacesFailedEdit() bool {
	held := r.target.Status.HeldEdit
	return !r.isEdit() && r.parameters.ToRevision != 0 && held != nil && held.Phase == appsv1alpha1.HeldEditFailed
}

// editInTheWay says why the Upgrade can't be done beside what the target's spec holds, or nothing.
func (r request) editInTheWay() string {
	switch held := r.target.Status.HeldEdit; {
	case r.isEdit() && (held == nil || held.Revision != r.parameters.ToRevision):
		return fmt.Sprintf("the edit of revision %d has been replaced or taken back", r.parameters.ToRevision)
	case r.isEdit() || held == nil || r.parameters.PlanOnly:
		return ""
	case held.Phase != appsv1alpha1.HeldEditFailed:
		return fmt.Sprintf("the spec of ApplicationInstance %s holds an edit, revision %d, that has an Upgrade of its own; "+
			"wait for that, or edit the spec again", r.target.Name, held.Revision)
	case r.parameters.ToRevision == 0 || r.isSameRevision(held.Revision, r.parameters.ToRevision):
		return fmt.Sprintf("the spec of ApplicationInstance %s holds an edit, revision %d, that has failed; edit the spec again, "+
			"roll back to an earlier revision with toRevision, or retry through the annotation %s",
			r.target.Name, held.Revision, appsv1alpha1.RetryAnnotation)
	}
	return ""
}

func (r request) isSameRevision(a, b int64) bool {
	first, second := policy.FindRevision(&r.target.Status, a), policy.FindRevision(&r.target.Status, b)
	return a == b || first != nil && second != nil && first.Digest == second.Digest
}

// wanted returns the target as the whole Upgrade would leave it. If that is nil, it returns what is wrong with the request, or an error.
func (r request) wanted(ctx context.Context, reader client.Reader, rules policy.Instances) (
	wanted *appsv1alpha1.ApplicationInstance, errs field.ErrorList, err error,
) {
	if number := r.parameters.ToRevision; number != 0 {
		inputs, err := revisions.Inputs(ctx, reader, r.target, number)
		if errors.Is(err, revisions.ErrNotKept) {
			return nil, field.ErrorList{field.Invalid(engines.ParametersPath("toRevision"), number, err.Error()+"; choose another")}, nil
		} else if err != nil {
			return nil, nil, fmt.Errorf("reading revision %d: %w", number, err)
		}
		wanted = policy.WithInputs(r.target, inputs)
	} else {
		if wanted, errs = patched(r.target, r.parameters.ValuesPatch); len(errs) > 0 {
			return nil, errs, nil
		}
		wanted.Spec.Chart.Version = cmp.Or(r.version, wanted.Spec.Chart.Version)
	}
	return r.withEnforced(wanted, rules), nil, nil
}

// atStop returns the target at a stop on its way to wanted. The chart comes from
// where wanted has it, since the old address may be gone. The values change with the last leg.
func (r request) atStop(wanted *appsv1alpha1.ApplicationInstance, stop string, rules policy.Instances) *appsv1alpha1.ApplicationInstance {
	stopped := r.target.DeepCopy()
	stopped.Spec.AppRef.CatalogID, stopped.Spec.Chart = wanted.Spec.AppRef.CatalogID, wanted.Spec.Chart.DeepCopy()
	stopped.Spec.Chart.Version = stop
	return r.withEnforced(stopped, rules)
}

// withEnforced adds the catalog's present enforced values. They arrive only with another change.
func (r request) withEnforced(changed *appsv1alpha1.ApplicationInstance, rules policy.Instances) *appsv1alpha1.ApplicationInstance {
	inputs, current := policy.InputsOf(changed), policy.InputsOf(r.target)
	inputs.Enforced = rules.EnforcedValues(changed)
	if policy.SameInputs(inputs, current) {
		inputs.Enforced = current.Enforced
	}
	return policy.WithInputs(changed, inputs)
}

// stopsTo returns the stops between the target's data and wanted, and what keeps the Upgrade from walking them, if anything does.
func (r request) stopsTo(wanted *appsv1alpha1.ApplicationInstance, rules policy.Instances) (stops []string, problem string) {
	from := policy.DataVersion(r.target)
	stops = rules.Stops(wanted, from, wanted.Spec.Chart.Version)
	if problem := rules.StopViolation(wanted, from, stops); problem != "" {
		return nil, problem
	}
	// Each leg but an edit's makes a revision, which must not push out the one that the last leg needs.
	list := r.target.Status.Revisions
	index := slices.IndexFunc(list, func(revision appsv1alpha1.Revision) bool { return revision.Number == r.parameters.ToRevision })
	if index >= 0 && !r.isEdit() && len(list)-index+len(stops) > policy.MaxRevisions {
		return nil, fmt.Sprintf("revision %d would no longer be kept once the stops on the way to it are passed; ask for its version instead",
			r.parameters.ToRevision)
	}
	return stops, ""
}

// readCatalog returns the catalog's part of the policy on instances.
func readCatalog(ctx context.Context, reader client.Reader) (policy.Instances, error) {
	var entries appsv1alpha1.CatalogEntryList
	if err := reader.List(ctx, &entries); err != nil {
		return policy.Instances{}, fmt.Errorf("reading the catalog: %w", err)
	}
	return policy.Instances{Entries: policy.Pointers(entries.Items)}, nil
}
