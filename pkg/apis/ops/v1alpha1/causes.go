package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Causes of the server's own refusals, in both API groups. A refusal has one in
// details.causes[].reason, where apierrors.HasStatusCause finds it. These come with status 403.
const (
	// CauseNamespaceNotGated means that the namespace lacks the label that opens it to this API.
	CauseNamespaceNotGated metav1.CauseType = ReasonNamespaceNotGated
	// CauseRightMissing means that the caller lacks a right. If a parameter or a field needs it, the cause names that.
	CauseRightMissing metav1.CauseType = "RightMissing"
	// CauseRequesterRightMissing means that the requester whom the caller acts for lacks a right.
	CauseRequesterRightMissing metav1.CauseType = "RequesterRightMissing"
	// CauseRequesterLapsed is CauseRequesterRightMissing for a requester who was recorded with a credential, which can expire.
	CauseRequesterLapsed metav1.CauseType = "RequesterLapsed"
	// CauseTemplateNotAllowed means that the Cluster doesn't allow the template in the namespace.
	CauseTemplateNotAllowed metav1.CauseType = "TemplateNotAllowed"
	// CauseTypeNotAllowed means that the namespace's annotation doesn't allow the type.
	CauseTypeNotAllowed metav1.CauseType = "TypeNotAllowed"
	// CauseCapabilityMissing means that the target doesn't declare the type with the engine.
	CauseCapabilityMissing metav1.CauseType = "CapabilityMissing"
	// CauseChildrenNotAllowed means that no engine may run the children that a parameter asks for.
	CauseChildrenNotAllowed metav1.CauseType = "ChildrenNotAllowed"
	// CausePolicyViolation means that an instance would break a rule of the Cluster or the catalog.
	CausePolicyViolation metav1.CauseType = "PolicyViolation"
	// CauseNotDelegate means that the caller may not create an Operation in someone else's name.
	CauseNotDelegate metav1.CauseType = "NotDelegate"
	// CauseParentNotRunning means that a child's parent is gone or isn't running.
	CauseParentNotRunning metav1.CauseType = "ParentNotRunning"
	// CauseParentTargetDiffers means that a child has another target than its parent.
	CauseParentTargetDiffers metav1.CauseType = "ParentTargetDiffers"
	// CauseScheduleNotFound means that a tick's schedule is gone.
	CauseScheduleNotFound metav1.CauseType = "ScheduleNotFound"
	// CauseSelfApproval means that the requester tried to decide on their own Operation.
	CauseSelfApproval metav1.CauseType = "SelfApproval"
	// CauseApprovalClaimRefused means that an approval claim isn't valid, or that the server takes none.
	CauseApprovalClaimRefused metav1.CauseType = "ApprovalClaimRefused"
	// CauseBuiltInTemplate means that the template is read-only.
	CauseBuiltInTemplate metav1.CauseType = "BuiltInTemplate"
	// CauseOrphanNotSupported means that an orphaning deletion would not keep the release.
	CauseOrphanNotSupported metav1.CauseType = "OrphanNotSupported"
	// CauseDeletionProtected means that the instance's spec.deletionProtection is true.
	CauseDeletionProtected metav1.CauseType = "DeletionProtected"
	// CauseClusterExists means that there is a Cluster already.
	CauseClusterExists metav1.CauseType = "ClusterExists"
	// CauseWrongCluster means that the object is labelled for another cluster.
	CauseWrongCluster metav1.CauseType = "WrongCluster"
)

// CauseTickOutdated comes with status 409. The schedule has changed since the controller read it, or has had this tick.
const CauseTickOutdated metav1.CauseType = "TickOutdated"

// CauseRestoreNotDue comes with status 409. The target's spec.restoreFrom doesn't call for this Restore, or no longer does.
const CauseRestoreNotDue metav1.CauseType = "RestoreNotDue"

// CauseEditNotDue comes with status 409. The target's status.heldEdit doesn't call for this Upgrade, or no longer does.
const CauseEditNotDue metav1.CauseType = "EditNotDue"

// CauseCheckUnavailable comes with status 503. Something that admission depends on can't be read; try again.
const CauseCheckUnavailable metav1.CauseType = "CheckUnavailable"
