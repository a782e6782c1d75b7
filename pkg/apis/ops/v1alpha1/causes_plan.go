package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Why the plan subresource has no plan to give.
const (
	// CausePlanNotReady comes with status 409. The plan is being computed, for the first time or after a change; ask again.
	CausePlanNotReady metav1.CauseType = "PlanNotReady"
	// CauseNoPlan comes with status 404. The Operation exists, has no plan, and is not due to get one.
	CauseNoPlan metav1.CauseType = "NoPlan"
)
