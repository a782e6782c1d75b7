package instance

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var catalogValuesPath = field.NewPath("status", "catalogValues")

// Stamps returns the plugin that owns status.revisions, status.catalogValues and status.heldEdit. It writes them
// over whatever a client has sent, by any route, and the strategy stores them as it leaves them.
func Stamps(reader lookup.Reader, checker *access.Checker, host client.Reader, clock clock.PassiveClock) admission.Interface {
	s := stamper{reader: reader, checker: checker, host: host, clock: clock}
	return admission.NewChainHandler(
		rule.Early(s.stampNew, admission.Create),
		rule.Early(s.stampUpdate, admission.Update),
		rule.OnStatus(s.stampStatus),
	)
}

type stamper struct {
	reader  lookup.Reader
	checker *access.Checker
	host    client.Reader
	clock   clock.PassiveClock
}

// stampNew gives a new instance the catalog's values and its first revision.
func (s stamper) stampNew(ctx context.Context, r rule.Request[object]) error {
	created := r.Object
	copyStamps(created, &appsv1alpha1.ApplicationInstance{})
	if !isManaged(created) {
		return nil
	}
	freeform.Normalize(inlineOf(created.Spec.Values), nil)
	catalog, err := s.readCatalog(ctx)
	if err != nil {
		return err
	}
	created.Status.CatalogValues = &appsv1alpha1.CatalogValues{Defaults: catalog.DefaultValues(created)}
	setEnforced(created, catalog.EnforcedValues(created))
	s.addRevision(created, policy.InputsOf(created), r.GetUserInfo().GetName(), "")
	return nil
}

// stampUpdate records a change of the inputs. A write that changes none reads nothing.
func (s stamper) stampUpdate(ctx context.Context, r rule.Request[object]) error {
	changed, old := r.Object, r.Old
	stated, stored := policy.InputsOf(changed).Enforced, policy.InputsOf(old)
	copyStamps(changed, old)
	if !isManaged(changed) || !isManaged(old) {
		return nil
	}
	freeform.Normalize(inlineOf(changed.Spec.Values), inlineOf(old.Spec.Values))
	isEdit := !policy.SameInputs(policy.InputsOf(changed), stored)
	if r.FieldManager() == appsv1alpha1.ManagedByOperator {
		freeform.Normalize(stated, stored.Enforced)
		if isEdit || !equality.Semantic.DeepEqual(stated, stored.Enforced) {
			op, err := writingOperation(ctx, s.reader, s.checker.NewSession(), r)
			if err != nil {
				return err
			} else if op != nil {
				return s.stampWriteOfOperation(changed, old, op, stated)
			}
		}
	}
	if isEdit {
		return s.stampEdit(ctx, r)
	}
	if isRetry(changed, old) {
		s.holdAgain(r)
	}
	return nil
}

// stampWriteOfOperation records what the controller writes for an Operation, which has had its guards. It replaces a held edit.
func (s stamper) stampWriteOfOperation(changed, old object, op *opsv1alpha1.Operation, enforced *runtime.RawExtension) error {
	if errs := freeform.Validate(enforced, freeform.MaxValuesBytes, catalogValuesPath.Child("enforced")); len(errs) > 0 {
		return refusal.Invalid(errs...)
	}
	addFormerSpec(changed, old)
	setEnforced(changed, enforced)
	changed.Status.HeldEdit = nil
	s.addRevision(changed, policy.InputsOf(changed), requesterOf(op), op.Name)
	return nil
}

// addRevision appends a revision, drops the oldest if need be, and returns the new one's number.
func (s stamper) addRevision(instance object, inputs appsv1alpha1.ReleaseInputs, by, operation string) int64 {
	revisions, number := instance.Status.Revisions, int64(1)
	if len(revisions) > 0 {
		number = revisions[len(revisions)-1].Number + 1
	}
	revisions = append(revisions, appsv1alpha1.Revision{
		Number: number, Version: inputs.Chart.Version, By: by, At: metav1.NewTime(s.clock.Now()).Rfc3339Copy(),
		Outcome: appsv1alpha1.RevisionPending, Operation: operation, Digest: policy.InputsDigest(inputs),
	})
	instance.Status.Revisions = revisions[max(0, len(revisions)-policy.MaxRevisions):]
	return number
}

// addFormerSpec gives an instance that was stored without revisions a first one, for the spec that is being replaced.
func addFormerSpec(changed, old object) {
	if len(old.Status.Revisions) > 0 {
		return
	}
	outcome := appsv1alpha1.RevisionPending
	if ready := meta.FindStatusCondition(old.Status.Conditions, appsv1alpha1.ConditionReady); ready != nil &&
		ready.ObservedGeneration == old.Generation {
		outcome = policy.OutcomeOf(ready)
	}
	changed.Status.Revisions = []appsv1alpha1.Revision{{
		Number: 1, Version: old.Spec.Chart.Version, At: old.CreationTimestamp, Outcome: outcome,
		Digest: policy.InputsDigest(policy.InputsOf(old)),
	}}
}

// copyStamps overwrites an object's stamps. It shares the values, which are replaced and never changed.
func copyStamps(to, from object) {
	to.Status.Revisions, to.Status.CatalogValues, to.Status.HeldEdit = slices.Clone(from.Status.Revisions), from.Status.CatalogValues, nil
	if held := from.Status.HeldEdit; held != nil {
		to.Status.HeldEdit = new(*held)
	}
}

func setEnforced(instance object, enforced *runtime.RawExtension) {
	instance.Status.CatalogValues = policy.WithEnforced(instance.Status.CatalogValues, enforced)
}

func (s stamper) readCatalog(ctx context.Context) (policy.Instances, error) {
	entries, err := s.reader.CatalogEntries(ctx)
	return policy.Instances{Entries: entries}, err
}

// isManaged is false for a placeholder, and for an instance that validation is about to refuse for lack of a chart or a release.
func isManaged(instance object) bool {
	return instance.Spec.Mode != appsv1alpha1.ModePlaceholder && instance.Spec.Chart != nil && instance.Spec.Release != nil
}

func inlineOf(values *appsv1alpha1.ValuesSpec) *runtime.RawExtension {
	return ptr.Deref(values, appsv1alpha1.ValuesSpec{}).Inline
}

func requesterOf(op *opsv1alpha1.Operation) string {
	return ptr.Deref(op.Status.RequestedBy, opsv1alpha1.Requester{}).Username
}
