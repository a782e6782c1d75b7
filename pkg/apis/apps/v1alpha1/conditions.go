package v1alpha1

// Condition types of an ApplicationInstance.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionDegraded    = "Degraded"
	ConditionSuspended   = "Suspended"
	ConditionBlocked     = "Blocked"
	ConditionDeleting    = "Deleting"
	ConditionWarning     = "Warning"
)

// Reasons of the Ready condition. A blocked instance carries the reason of Blocked.
const (
	ReasonHelmReleaseReady             = "HelmReleaseReady"
	ReasonHelmReleaseReadyWithWarnings = "HelmReleaseReadyWithWarnings"
	ReasonPlaceholder                  = "Placeholder"
	ReasonReconciling                  = "Reconciling"
	ReasonInstalling                   = "Installing"
	ReasonUpgrading                    = "Upgrading"
	ReasonHelmReleaseFailed            = "HelmReleaseFailed"
	ReasonRolledBack                   = "RolledBack"
	ReasonChartUnreachable             = "ChartUnreachable"
	ReasonWaitingForSecret             = "WaitingForSecret"
)

// Reasons of the Reconciling condition.
const (
	ReasonChartSourceSyncing    = "ChartSourceSyncing"
	ReasonHelmReleaseInstalling = "HelmReleaseInstalling"
	ReasonHelmReleaseUpgrading  = "HelmReleaseUpgrading"
	ReasonStable                = "Stable"
)

// Reasons of the Degraded condition, beside ReasonChartUnreachable.
const (
	ReasonHelmReleaseDegraded = "HelmReleaseDegraded"
	ReasonUpgradeFailed       = "UpgradeFailed"
	ReasonDrifted             = "Drifted"
	ReasonWorkloadUnavailable = "WorkloadUnavailable"
	ReasonVolumeAtRisk        = "VolumeAtRisk"
	ReasonHealthy             = "Healthy"
	ReasonRecovered           = "Recovered"
)

// Reasons of the Suspended condition.
const (
	ReasonManuallySuspended   = "ManuallySuspended"
	ReasonOperationInProgress = "OperationInProgress"
	ReasonActive              = "Active"
)

// Reasons of the Blocked condition.
const (
	ReasonNamespaceNotGated   = "NamespaceNotGated"
	ReasonMissingDependencies = "MissingDependencies"
	ReasonReleaseConflict     = "ReleaseConflict"
	ReasonUnblocked           = "Unblocked"
)

// Reasons of the Deleting condition.
const (
	ReasonUninstalling             = "Uninstalling"
	ReasonWaitingForChildResources = "WaitingForChildResources"
)

// Reasons of the Warning condition.
const (
	ReasonIntegrationOverridden  = "IntegrationOverridden"
	ReasonIntegrationNotMapped   = "IntegrationNotMapped"
	ReasonIntegrationDeprecated  = "IntegrationDeprecated"
	ReasonChartSourceDeprecated  = "ChartSourceDeprecated"
	ReasonChartVersionDeprecated = "ChartVersionDeprecated"
	ReasonIgnoredAnnotation      = "IgnoredAnnotation"
	ReasonInlineSecret           = "InlineSecret"
	ReasonPolicyViolation        = "PolicyViolation"
	ReasonClaimNotInRelease      = "ClaimNotInRelease"
	ReasonFluxOutdated           = "FluxOutdated"
	ReasonSecretOverwritten      = "SecretOverwritten"
	ReasonUnknownValue           = "UnknownValue"
	ReasonNotStopped             = "NotStopped"
)

// ConditionProtected says whether an instance has a restorable point as fresh as its namespace's policy asks.
// An instance lacks it where the policy has no recoveryPointObjective.
const ConditionProtected = "Protected"
