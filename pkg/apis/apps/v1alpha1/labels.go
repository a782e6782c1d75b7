package v1alpha1

// Labels on the objects that are made for an instance.
const (
	// InstanceLabel holds the name of the ApplicationInstance that an object belongs to.
	InstanceLabel = "app.vworkspace.io/application-instance"
	// ManagedByLabel is set to ManagedByOperator on what the controller creates.
	ManagedByLabel = "app.vworkspace.io/managed-by"
	// ManagedByOperator is the value of ManagedByLabel, and the controller's field manager.
	ManagedByOperator = "vworkspace-operator"
	// ClusterIDLabel names the cluster that an object is meant for.
	ClusterIDLabel = "app.vworkspace.io/cluster-id"
)

// The label that opens a namespace to this API.
const (
	GateLabel = "managed-by"
	GateValue = "vworkspace"
)

// Annotations on an ApplicationInstance.
const (
	// RetryAnnotation retries a stalled release whenever its value changes.
	RetryAnnotation = "apps.vworkspace.io/retry"
	// AdoptAnnotation, set to "true", takes over an existing HelmRelease.
	AdoptAnnotation = "apps.vworkspace.io/adopt"
)

// Annotations that the controller keeps on an application's claims.
const (
	// ClaimOfAnnotation holds the name of the release whose data the claim holds.
	ClaimOfAnnotation = "apps.vworkspace.io/claim-of"
	// OnUninstallAnnotation says what an uninstall under deletionPolicy Delete does
	// to the claim: OnUninstallDeleted or OnUninstallKept.
	OnUninstallAnnotation = "apps.vworkspace.io/on-uninstall"
	// LeftoverAnnotation is "true" on a claim that an uninstall under deletionPolicy Delete
	// has left behind, without the rest of the application's data. The next install removes it.
	LeftoverAnnotation = "apps.vworkspace.io/leftover"
	// RestoredForAnnotation holds the UID of the instance whose spec.restoreFrom has put the claim in place. The install removes it.
	RestoredForAnnotation = "apps.vworkspace.io/restored-for"
)

// The values of OnUninstallAnnotation.
const (
	OnUninstallDeleted = "Deleted"
	OnUninstallKept    = "Kept"
)

// Finalizer holds an ApplicationInstance until its release is uninstalled.
const Finalizer = "apps.vworkspace.io/finalizer"

// DeployerServiceAccount is the account that Helm runs as in each gated namespace.
const DeployerServiceAccount = "vworkspace-deployer"
