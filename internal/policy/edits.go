package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// MaxRevisions is how many changes an instance's status lists.
const MaxRevisions = 10

// InputsDigest stands for a set of inputs. Inline values must be normalized, as stored ones are.
func InputsDigest(inputs appsv1alpha1.ReleaseInputs) string {
	sum := sha256.New()
	// Only values that aren't JSON could fail, and none are stored.
	_ = json.NewEncoder(sum).Encode(inputs)
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// FindRevision returns the item of status.revisions that has a number, or nil.
func FindRevision(status *appsv1alpha1.ApplicationInstanceStatus, number int64) *appsv1alpha1.Revision {
	if i := slices.IndexFunc(status.Revisions, func(r appsv1alpha1.Revision) bool { return r.Number == number }); i >= 0 {
		return &status.Revisions[i]
	}
	return nil
}

// GuardsEdits reports whether the namespace's policy has every edit of a chart or of values run as an Upgrade.
func (n Namespace) GuardsEdits() bool {
	return n.Policy != nil && n.Policy.GuardEdits
}

// StricterPolicy returns each guard that one of the policies asks for. Any of them may be nil.
func StricterPolicy(policies ...*appsv1alpha1.UpgradePolicy) appsv1alpha1.UpgradePolicy {
	var stricter appsv1alpha1.UpgradePolicy
	for _, policy := range policies {
		if policy == nil {
			continue
		}
		stricter.BackupFirst = stricter.BackupFirst || policy.BackupFirst
		if policy.OnFailure == appsv1alpha1.OnFailureRollbackAndRestore {
			stricter.BackupFirst, stricter.OnFailure = true, policy.OnFailure
		}
	}
	return stricter
}

// EditParameters are all the parameters of the Upgrade that deploys a held edit.
// A guard that the edit doesn't ask for is left out, so that it can't turn off one of the template's.
type EditParameters struct {
	BackupFirst bool                       `json:"backupFirst,omitempty"`
	OnFailure   appsv1alpha1.FailurePolicy `json:"onFailure,omitempty"`
	ToRevision  int64                      `json:"toRevision"`
}

// UpgradeForEdit returns the Upgrade that an instance's status.heldEdit calls for. The field must be set.
func UpgradeForEdit(instance *appsv1alpha1.ApplicationInstance) *opsv1alpha1.Operation {
	held := instance.Status.HeldEdit
	// A bool, a string and a number always encode.
	parameters, _ := json.Marshal(EditParameters{
		BackupFirst: held.Policy.BackupFirst, OnFailure: held.Policy.OnFailure, ToRevision: held.Revision,
	})
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: instance.Namespace, Name: EditUpgradeName(instance), Labels: map[string]string{opsv1alpha1.EditLabel: string(instance.UID)},
		},
		Spec: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeUpgrade, Engine: opsv1alpha1.EngineHelm, Parameters: &runtime.RawExtension{Raw: parameters},
			TargetRef: opsv1alpha1.TargetReference{
				APIVersion: appsv1alpha1.SchemeGroupVersion.String(), Kind: "ApplicationInstance", Name: instance.Name,
			},
		},
	}
}

// EditUpgradeName returns the name that the server has chosen for the Upgrade of an instance's held edit, or "".
func EditUpgradeName(instance *appsv1alpha1.ApplicationInstance) string {
	held := instance.Status.HeldEdit
	if held == nil {
		return ""
	}
	if revision := FindRevision(&instance.Status, held.Revision); revision != nil {
		return revision.Operation
	}
	return held.Operation
}

// OutcomeOf returns what the condition Ready, which may be nil, says of the revision that Flux has.
func OutcomeOf(ready *metav1.Condition) appsv1alpha1.RevisionOutcome {
	failures := []string{appsv1alpha1.ReasonHelmReleaseFailed, appsv1alpha1.ReasonRolledBack, appsv1alpha1.ReasonChartUnreachable}
	switch {
	case ready == nil:
	case ready.Status == metav1.ConditionTrue:
		return appsv1alpha1.RevisionDeployed
	case slices.Contains(failures, ready.Reason):
		return appsv1alpha1.RevisionFailed
	}
	return appsv1alpha1.RevisionPending
}

// DeploysEdit reports whether an Operation is the Upgrade of a guarded edit.
func DeploysEdit(op *opsv1alpha1.Operation) bool {
	return op.Spec.Type == opsv1alpha1.TypeUpgrade && op.Labels[opsv1alpha1.EditLabel] != ""
}
