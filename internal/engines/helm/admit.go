package helm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (engine) Admit(ctx context.Context, asked engines.Request) (engines.Admission, error) {
	r, err := newRequest(asked.Operation, asked.Target)
	if err != nil {
		return engines.Admission{}, err
	}
	var supplied parameters
	if err := asked.SuppliedParameters(&supplied); err != nil {
		return engines.Admission{}, err
	}
	r.guards = r.guards.and(guardsOf(r.target.Spec.UpgradePolicy))
	admission := engines.Admission{Children: r.plannedChildren(), Rights: r.rightToEdit(supplied)}
	if r.target.Spec.Chart == nil {
		path := field.NewPath("spec", "targetRef", "name")
		admission.Errors = field.ErrorList{field.Invalid(path, r.target.Name, "is a placeholder, which has no release to upgrade")}
	} else if err := r.admitChange(ctx, asked, &admission); err != nil {
		return engines.Admission{}, err
	}
	if r.parameters.PlanOnly {
		return admitPlanOnly(admission), nil
	}
	return admission, nil
}

// admitChange adds to an admission what depends on the change itself.
func (r request) admitChange(ctx context.Context, asked engines.Request, admission *engines.Admission) error {
	rules, err := readCatalog(ctx, asked.Reader)
	if err != nil {
		return err
	}
	if r.parameters.ToLatest {
		// The status follows from the same rule, but can be a moment behind.
		r.version = rules.AvailableVersion(r.target)
	}
	wanted, errs, err := r.wanted(ctx, asked.Reader, rules)
	if admission.Errors = errs; wanted == nil {
		return err
	}
	stops, stopProblem := r.stopsTo(wanted, rules)
	admission.Becomes, admission.Facts = wanted, r.facts(wanted, stops)
	admission.Rights = append(admission.Rights, r.rightsToSecrets(wanted)...)
	admission.Refusal, admission.Warnings = r.refusal(stops, stopProblem), r.warnings(wanted, stops)
	return nil
}

// rightToEdit returns the right that changing more than the version needs. A guarded edit was checked as it was stored.
func (r request) rightToEdit(supplied parameters) []engines.Right {
	var name string
	switch {
	case supplied.ValuesPatch != nil:
		name = "valuesPatch"
	case supplied.ToRevision != 0 && !r.isEdit():
		name = "toRevision"
	default:
		return nil
	}
	return []engines.Right{{Field: engines.ParametersPath(name), ResourceAttributes: authorizationv1.ResourceAttributes{
		Verb: "update", Group: appsv1alpha1.GroupName, Resource: "applicationinstances", Namespace: r.target.Namespace, Name: r.target.Name,
	}}}
}

// rightsToSecrets are needed even where a template fixes the revision: its author can't know what that names.
func (r request) rightsToSecrets(wanted *appsv1alpha1.ApplicationInstance) []engines.Right {
	var rights []engines.Right
	for _, name := range r.newSecrets(wanted) {
		rights = append(rights, engines.Right{Field: engines.ParametersPath("toRevision"), ResourceAttributes: authorizationv1.ResourceAttributes{
			Verb: "get", Resource: "secrets", Namespace: r.target.Namespace, Name: name,
		}})
	}
	return rights
}

// newSecrets names the Secrets that the requester must be allowed to get.
func (r request) newSecrets(wanted *appsv1alpha1.ApplicationInstance) []string {
	if r.isEdit() {
		return nil
	}
	var names []string
	for _, secret := range policy.NewlyNamedSecrets(policy.InputsOf(wanted), policy.InputsOf(r.target)) {
		names = append(names, secret.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// plannedChildren lists the children that an upgrade may create, each with the field that asks for it.
func (r request) plannedChildren() []engines.Child {
	asked := r.parameters.guards()
	backupField, restoreField := field.NewPath("spec", "upgradePolicy"), field.NewPath("spec", "upgradePolicy")
	switch {
	case asked.restores:
		backupField, restoreField = engines.ParametersPath("onFailure"), engines.ParametersPath("onFailure")
	case asked.backsUp:
		backupField = engines.ParametersPath("backupFirst")
	}
	var children []engines.Child
	if r.guards.backsUp {
		children = append(children, engines.Child{Type: opsv1alpha1.TypeBackup, Field: backupField})
	}
	if r.guards.restores {
		children = append(children, engines.Child{Type: opsv1alpha1.TypeRestore, Field: restoreField})
	}
	return children
}

// refusal returns why the Upgrade can't be had as the target and the catalog are now, or nil.
func (r request) refusal(stops []string, stopProblem string) *refusal.Error {
	switch {
	case r.parameters.ToLatest && r.version == "":
		return refusal.Forbidden(opsv1alpha1.CauseNoNewerVersion,
			"toLatest finds nothing to upgrade to: the catalog knows no version of ApplicationInstance %s that is allowed and newer than %s",
			r.target.Name, r.target.Spec.Chart.Version)
	case r.operation.Labels[opsv1alpha1.FleetOperationLabel] != "" && isOlder(r.version, r.target.Spec.Chart.Version):
		// The run skips such an instance, but chooses by a cache.
		return refusal.Forbidden(opsv1alpha1.CauseNoNewerVersion, "ApplicationInstance %s is at %s, and a FleetOperation downgrades nothing",
			r.target.Name, r.target.Spec.Chart.Version)
	case r.parameters.ToLatest && r.operation.Labels[opsv1alpha1.ScheduleLabel] != "" && !r.parameters.PlanOnly:
		for _, version := range append(slices.Clone(stops), r.version) {
			if policy.HasEverFailed(r.target, version) {
				return refusal.Forbidden(opsv1alpha1.CauseVersionHasFailed,
					"the upgrade to %s is not tried, since version %s has already failed on ApplicationInstance %s; create an Upgrade to try again",
					r.version, version, r.target.Name)
			}
		}
	}
	if problem := r.editInTheWay(); problem != "" {
		return refusal.Forbidden(opsv1alpha1.CauseEditHeld, "%s", problem)
	}
	if stopProblem != "" {
		return refusal.Forbidden(opsv1alpha1.CausePolicyViolation, "%s", stopProblem)
	}
	return nil
}

func (r request) warnings(wanted *appsv1alpha1.ApplicationInstance, stops []string) []string {
	var warnings []string
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if r.target.Spec.Suspend {
		warn("ApplicationInstance %s is suspended; the upgrade fails unless spec.suspend is false by the time it starts", r.target.Name)
	}
	if len(stops) > 0 {
		warn("the upgrade to %s passes through %s, which it may not skip; the values change with the last leg",
			wanted.Spec.Chart.Version, strings.Join(stops, ", "))
	}
	if r.isEdit() {
		return warnings
	}
	p := r.parameters
	if p.BackupFirst != nil && !*p.BackupFirst && r.guards.backsUp || p.OnFailure == appsv1alpha1.OnFailureRollback && r.guards.restores {
		warn("spec.upgradePolicy of ApplicationInstance %s applies all the same; parameters can only add guards to it", r.target.Name)
	}
	if p.ToRevision != 0 {
		warn("toRevision deploys the chart and values of revision %d, and doesn't roll data back; restore a Backup for that", p.ToRevision)
	}
	return append(warnings, gitOpsWarnings(r.target.ManagedFields, r.target, wanted)...)
}
