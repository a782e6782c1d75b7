package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CauseFleetOutdated comes with status 409. The FleetOperation's run doesn't call for this Operation, or no longer does.
const CauseFleetOutdated metav1.CauseType = "FleetOutdated"

// CauseNeededByRun comes with status 403. The Operation is the record of a FleetOperation's run that has not ended.
const CauseNeededByRun metav1.CauseType = "NeededByRun"
