package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Why an Upgrade is refused as its target stands. Each comes with status 403, and none refuses the writing of a schedule.
const (
	// CauseNoNewerVersion means that toLatest has found no version. A schedule skips the tick.
	CauseNoNewerVersion metav1.CauseType = "NoNewerVersion"
	// CauseVersionHasFailed means that a schedule's toLatest leads to, or through, a version that has failed. The tick is skipped.
	CauseVersionHasFailed metav1.CauseType = "VersionHasFailed"
	// CauseEditHeld means that the target's spec holds a guarded edit that is not deployed.
	CauseEditHeld metav1.CauseType = "EditHeld"
)

// ReasonTickSkipped is a reason of a schedule's Ready=True: the last tick had nothing to do.
const ReasonTickSkipped = "TickSkipped"
