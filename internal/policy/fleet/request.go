// Package fleet holds the decisions about FleetOperations that the server, the controller and the plugin must agree on.
//
// A run keeps no list of its instances. Each of its Operations has a name that follows from the run and
// the instance, and stays until the run has ended, so the Operations themselves say what has been done.
package fleet

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// SameRequest reports whether an edit leaves the requester's request as it was. Any other edit clears the approval.
func SameRequest(edited, old *opsv1alpha1.FleetOperation) bool {
	spec, was := edited.Spec, old.Spec
	spec.Suspend, spec.Cancel, spec.MaxParallel, spec.MaxFailures = was.Suspend, was.Cancel, was.MaxParallel, was.MaxFailures
	// A decision is no part of the request, but asking for one is.
	spec.Approvals = was.Approvals
	return requiresApproval(edited) == requiresApproval(old) && equality.Semantic.DeepEqual(spec, was)
}

func requiresApproval(fleet *opsv1alpha1.FleetOperation) bool {
	return fleet.Spec.Approvals != nil && ptr.Deref(fleet.Spec.Approvals.Required, false)
}

// Decision returns the second person's decision, or nothing.
func Decision(fleet *opsv1alpha1.FleetOperation) opsv1alpha1.ApprovalDecision {
	return ptr.Deref(fleet.Spec.Approvals, opsv1alpha1.Approvals{}).Decision
}

// AwaitsApproval reports whether nothing may start before a second person has decided.
func AwaitsApproval(fleet *opsv1alpha1.FleetOperation) bool {
	return (fleet.Spec.IgnoreWindows || requiresApproval(fleet)) && Decision(fleet) == ""
}

// IsCalledOff reports whether a FleetOperation was cancelled or denied.
func IsCalledOff(fleet *opsv1alpha1.FleetOperation) bool {
	return fleet.Spec.Cancel || Decision(fleet) == opsv1alpha1.DecisionDenied
}

// Halts reports whether a number of failed instances is past maxFailures.
func Halts(spec *opsv1alpha1.FleetOperationSpec, failed int32) bool {
	if spec.MaxFailures != nil {
		return failed > *spec.MaxFailures
	}
	return failed > 0 && policy.ChangesTarget(spec.Operation.Type)
}

// Selector is a FleetSelector that has been parsed.
type Selector struct {
	namespaces, instances labels.Selector
	catalogID             string
}

// ParseSelector parses a selector. One that validation would refuse selects nothing.
func ParseSelector(selector opsv1alpha1.FleetSelector) Selector {
	return Selector{parseLabels(selector.NamespaceSelector), parseLabels(selector.InstanceSelector), selector.CatalogID}
}

func parseLabels(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// Selects reports whether an instance matches, and its namespace is gated.
func (s Selector) Selects(namespace *corev1.Namespace, instance *appsv1alpha1.ApplicationInstance) bool {
	return policy.Gated(namespace) && (s.catalogID == "" || s.catalogID == instance.Spec.AppRef.CatalogID) &&
		s.namespaces.Matches(labels.Set(namespace.Labels)) && s.instances.Matches(labels.Set(instance.Labels))
}
