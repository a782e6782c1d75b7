package fleet

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// maxNamePrefix keeps an Operation's name within 63 characters.
const maxNamePrefix = 36

var reservedName = regexp.MustCompile(`-run[0-9]+-[0-9a-f]{12}$`)

// IsReservedName reports whether a name has the form of a FleetOperation's Operations.
// A tenant who could take such a name first would keep the platform's work away.
func IsReservedName(name string) bool {
	return reservedName.MatchString(name)
}

// operationName gives the one name that a run's work on a subject can have, so that it can't be created twice.
func operationName(fleet *opsv1alpha1.FleetOperation, run int64, subject types.UID) string {
	prefix := strings.TrimRight(fleet.Name[:min(len(fleet.Name), maxNamePrefix)], "-")
	sum := sha256.Sum256([]byte(fleet.UID + "/" + subject))
	return fmt.Sprintf("%s-run%d-%x", prefix, run, sum[:6])
}

// SpecFor returns the spec of the Operation on one instance, before admission has filled it in.
func SpecFor(work *opsv1alpha1.FleetWork, instance string) opsv1alpha1.OperationSpec {
	work = work.DeepCopy()
	return opsv1alpha1.OperationSpec{
		TargetRef: opsv1alpha1.TargetReference{
			APIVersion: appsv1alpha1.SchemeGroupVersion.String(), Kind: "ApplicationInstance", Name: instance,
		},
		Type: work.Type, Engine: work.Engine, Template: work.Template, Parameters: work.Parameters,
		Timeout: work.Timeout, WaitTimeout: work.WaitTimeout, Approvals: work.Approvals,
		DeletionPolicy: work.DeletionPolicy, TTLSecondsAfterFinished: work.TTLSecondsAfterFinished,
	}
}

// OperationFor returns the Operation of the current run on an instance. The FleetOperation must have a run.
func OperationFor(fleet *opsv1alpha1.FleetOperation, instance *appsv1alpha1.ApplicationInstance, stage string) *opsv1alpha1.Operation {
	run := fleet.Status.Run.Number
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: instance.Namespace, Name: operationName(fleet, run, instance.UID),
			Labels: map[string]string{opsv1alpha1.FleetOperationLabel: string(fleet.UID)},
			Annotations: map[string]string{
				opsv1alpha1.FleetRunAnnotation: strconv.FormatInt(run, 10), opsv1alpha1.FleetStageAnnotation: stage,
			},
		},
		Spec: SpecFor(&fleet.Spec.Operation, instance.Name),
	}
}

// RollbackFor returns the Operation that takes back an Upgrade whose target failed the soak, by going to an earlier revision.
func RollbackFor(fleet *opsv1alpha1.FleetOperation, upgrade *opsv1alpha1.Operation, revision int64) *opsv1alpha1.Operation {
	work := opsv1alpha1.FleetWork{
		Type: opsv1alpha1.TypeUpgrade, Engine: opsv1alpha1.EngineHelm,
		Parameters: &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"toRevision":%d}`, revision)},
	}
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: upgrade.Namespace, Name: operationName(fleet, RunOf(upgrade), upgrade.UID),
			Labels: map[string]string{opsv1alpha1.FleetOperationLabel: string(fleet.UID)},
			Annotations: map[string]string{
				opsv1alpha1.FleetRunAnnotation:   upgrade.Annotations[opsv1alpha1.FleetRunAnnotation],
				opsv1alpha1.FleetStageAnnotation: upgrade.Annotations[opsv1alpha1.FleetStageAnnotation],
				opsv1alpha1.RollsBackAnnotation:  upgrade.Name,
			},
		},
		Spec: SpecFor(&work, upgrade.Spec.TargetRef.Name),
	}
}

// UIDOf returns the UID of the FleetOperation that created an Operation. It is empty for a child.
func UIDOf(op *opsv1alpha1.Operation) types.UID {
	return types.UID(op.Labels[opsv1alpha1.FleetOperationLabel])
}

// RunOf returns the number of the run that an Operation belongs to, or zero.
func RunOf(op *opsv1alpha1.Operation) int64 {
	// What can't be parsed is zero, which no run has.
	number, _ := strconv.ParseInt(op.Annotations[opsv1alpha1.FleetRunAnnotation], 10, 64)
	return number
}

// IsRollback reports whether an Operation takes back another of its run.
func IsRollback(op *opsv1alpha1.Operation) bool {
	return UIDOf(op) != "" && op.Annotations[opsv1alpha1.RollsBackAnnotation] != ""
}

// CountsAsFailure reports whether an Operation makes its target one of the run's failed instances.
func CountsAsFailure(op *opsv1alpha1.Operation) bool {
	return !IsRollback(op) && (op.Status.Phase == opsv1alpha1.PhaseFailed || op.Annotations[opsv1alpha1.SoakFailedAnnotation] != "")
}

// Needs reports whether an Operation is the record of a run that has not ended, and so must stay. The FleetOperation may be nil.
func Needs(fleet *opsv1alpha1.FleetOperation, op *opsv1alpha1.Operation) bool {
	if fleet == nil || fleet.UID != UIDOf(op) || fleet.Status.Run == nil {
		return false
	}
	return fleet.Status.Phase.Unfinished() && fleet.Status.Run.Number == RunOf(op)
}
