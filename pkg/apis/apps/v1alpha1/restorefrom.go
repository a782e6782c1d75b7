package v1alpha1

import "k8s.io/apimachinery/pkg/types"

// RestoreFrom names the RestorePoint that a new instance starts from. The instance's
// release.name and chart version must be the point's.
type RestoreFrom struct {
	// The RestorePoint's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The RestorePoint's namespace, if it is not the instance's. The writer must be
	// allowed to create Restores and Pods there, and to list its Secrets.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,2,opt,name=namespace"`
	// Maps the names of the backup's StorageClasses to this cluster's.
	// +optional
	StorageClassMapping map[string]string `json:"storageClassMapping,omitempty" protobuf:"bytes,3,rep,name=storageClassMapping"`
}

// RestoreStatus follows spec.restoreFrom.
type RestoreStatus struct {
	// How far it has come.
	// +optional
	Phase RestorePhase `json:"phase,omitempty" protobuf:"bytes,1,opt,name=phase,casttype=RestorePhase"`
	// The UID that the RestorePoint had when the instance was created. Set by the server.
	// +optional
	RestorePointUID types.UID `json:"restorePointUID,omitempty" protobuf:"bytes,2,opt,name=restorePointUID,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// Who created the instance. The Restore needs this user's rights. Set by the server.
	// +optional
	RequestedBy *RestoreRequester `json:"requestedBy,omitempty" protobuf:"bytes,3,opt,name=requestedBy"`
	// The Restore Operation that does the work.
	// +optional
	Operation string `json:"operation,omitempty" protobuf:"bytes,4,opt,name=operation"`
}

// RestorePhase says how far spec.restoreFrom has come.
// +enum
type RestorePhase string

const (
	// RestorePending means that the data is not in place yet, and so nothing is installed.
	RestorePending RestorePhase = "Pending"
	// RestoreDone means that the data has been put in place.
	RestoreDone RestorePhase = "Done"
	// RestoreSkipped means that the release or kept claims were there, and nothing was restored.
	RestoreSkipped RestorePhase = "Skipped"
)

// RestoreRequester is a user, as the authenticator described them.
type RestoreRequester struct {
	// The user's name.
	// +required
	Username string `json:"username" protobuf:"bytes,1,opt,name=username"`
	// The user's UID, if the authenticator gave one.
	// +optional
	UID string `json:"uid,omitempty" protobuf:"bytes,2,opt,name=uid"`
	// The user's groups at the time of the request.
	// +listType=atomic
	// +optional
	Groups []string `json:"groups,omitempty" protobuf:"bytes,3,rep,name=groups"`
	// What else the authenticator said about the user.
	// +listType=atomic
	// +optional
	Extra []RequesterExtra `json:"extra,omitempty" protobuf:"bytes,4,rep,name=extra"`
}

// RequesterExtra is one more thing that an authenticator said about a user.
type RequesterExtra struct {
	// What it is about.
	// +required
	Key string `json:"key" protobuf:"bytes,1,opt,name=key"`
	// What was said.
	// +listType=atomic
	// +optional
	Values []string `json:"values,omitempty" protobuf:"bytes,2,rep,name=values"`
}

// The reasons of Ready while spec.restoreFrom is at work, and of Blocked when it has failed.
const (
	ReasonRestoring     = "Restoring"
	ReasonRestoreFailed = "RestoreFailed"
)
