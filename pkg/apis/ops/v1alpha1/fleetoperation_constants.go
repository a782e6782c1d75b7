package v1alpha1

// FleetOperationLabel holds the UID of the FleetOperation that created an Operation. Only the controller may set it.
// That Operation's children lack it; status.admitted.fleet marks them too.
const FleetOperationLabel = "ops.vworkspace.io/fleet-operation"

// Annotations on the Operations of a FleetOperation.
const (
	// FleetRunAnnotation holds the number of the run.
	FleetRunAnnotation = "ops.vworkspace.io/fleet-run"
	// FleetStageAnnotation holds the name of the stage.
	FleetStageAnnotation = "ops.vworkspace.io/fleet-stage"
	// SoakFailedAnnotation says why the target of an Operation that succeeded did not pass the soak.
	SoakFailedAnnotation = "ops.vworkspace.io/soak-failed"
	// RollsBackAnnotation holds the name of the Upgrade that this one takes back after a failed soak.
	RollsBackAnnotation = "ops.vworkspace.io/rolls-back"
)

// FleetStageRest is the stage of the instances that none of spec.stages takes.
const FleetStageRest = "rest"

// More reasons of an Operation's Blocked condition.
const (
	// ReasonFleetBusy means that its FleetOperation has spec.maxParallel Operations running.
	ReasonFleetBusy = "FleetBusy"
	// ReasonFleetPaused means that its FleetOperation is suspended or halted, or waits for approval.
	ReasonFleetPaused = "FleetPaused"
	// ReasonEngineBusy means that it waits for its turn at the engine.
	ReasonEngineBusy = "EngineBusy"
)
