package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Cluster holds this cluster's identity, policy and health. At most one exists.
// Without one, any chart source and any template is allowed.
type Cluster struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. Any name will do.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The cluster's identity and policy.
	// +optional
	Spec ClusterSpec `json:"spec,omitempty" protobuf:"bytes,2,opt,name=spec"`
	// The engines' health, and the templates that single namespaces may run.
	// +optional
	Status ClusterStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ClusterList is a list of clusters.
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The clusters.
	Items []Cluster `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// ClusterSpec is a cluster's identity and policy. Policy judges what a request changes, so
// tightening it stops nothing that already runs.
type ClusterSpec struct {
	// The cluster's name in the fleet. An object whose label app.vworkspace.io/cluster-id
	// names another cluster is refused.
	// +optional
	ClusterID string `json:"clusterId,omitempty" protobuf:"bytes,1,opt,name=clusterId"`
	// Where charts may come from.
	// +optional
	ChartSources *ChartSources `json:"chartSources,omitempty" protobuf:"bytes,2,opt,name=chartSources"`
	// Refuses an instance whose catalogId has no CatalogEntry. Defaults to false.
	// +optional
	RequireCatalogEntry bool `json:"requireCatalogEntry,omitempty" protobuf:"varint,3,opt,name=requireCatalogEntry"`
	// What happens when inline values seem to hold a credential. Defaults to Warn.
	// +default="Warn"
	// +optional
	InlineSecrets InlineSecretsPolicy `json:"inlineSecrets,omitempty" protobuf:"bytes,4,opt,name=inlineSecrets,casttype=InlineSecretsPolicy"`
	// Which Operations may run where. The first policy that selects a namespace applies. Once any
	// policy or status.managedNamespaces entry exists, a namespace with neither may run nothing.
	// +listType=atomic
	// +optional
	NamespacePolicies []NamespacePolicy `json:"namespacePolicies,omitempty" protobuf:"bytes,5,rep,name=namespacePolicies"`
}

// ChartSources lists URL prefixes. Each is matched, at path boundaries, against a
// chart's URL followed by its name.
type ChartSources struct {
	// The prefixes that charts must come from, such as oci://registry.example.com/charts.
	// If it is empty, any source is allowed.
	// +listType=atomic
	// +optional
	Allowed []string `json:"allowed,omitempty" protobuf:"bytes,1,rep,name=allowed"`
	// Prefixes that draw a warning.
	// +listType=atomic
	// +optional
	Deprecated []string `json:"deprecated,omitempty" protobuf:"bytes,2,rep,name=deprecated"`
	// Prefixes that may be reached over plain HTTP.
	// +listType=atomic
	// +optional
	Insecure []string `json:"insecure,omitempty" protobuf:"bytes,3,rep,name=insecure"`
}

// InlineSecretsPolicy says how a credential in inline values is met.
// +enum
type InlineSecretsPolicy string

const (
	// InlineSecretsWarn accepts the instance with a warning.
	InlineSecretsWarn InlineSecretsPolicy = "Warn"
	// InlineSecretsReject refuses the instance.
	InlineSecretsReject InlineSecretsPolicy = "Reject"
)

// NamespacePolicy governs the Operations of some namespaces. It binds edits of an instance only where they are guarded.
type NamespacePolicy struct {
	// The policy's name, which refusals quote. Unique in the list.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The namespaces that the policy applies to. Without it, all.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty" protobuf:"bytes,2,opt,name=namespaceSelector"`
	// The templates that may run, by name, or "*" for all. An empty list allows none.
	// +listType=atomic
	// +optional
	AllowedOperationTemplates []string `json:"allowedOperationTemplates,omitempty" protobuf:"bytes,3,rep,name=allowedOperationTemplates"`
	// The templates that need a second person's approval, by name, or "*" for all.
	// +listType=atomic
	// +optional
	RequireApproval []string `json:"requireApproval,omitempty" protobuf:"bytes,4,rep,name=requireApproval"`
	// When Operations may start. A type that no window names may start at any time.
	// +listType=atomic
	// +optional
	MaintenanceWindows []MaintenanceWindow `json:"maintenanceWindows,omitempty" protobuf:"bytes,5,rep,name=maintenanceWindows"`
	// How long the volumes that a restore in place replaces are kept, such as 168h, unless the Restore
	// sets retainFor. Without it, they are kept until someone deletes them.
	// +optional
	RetainVolumesFor appsv1alpha1.Duration `json:"retainVolumesFor,omitempty" protobuf:"bytes,6,opt,name=retainVolumesFor,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// Has an Upgrade in the editor's name deploy each edit of an instance's chart or values, so that
	// this policy binds it. A tenant's spec.upgradePolicy can only add guards. Defaults to false.
	// +optional
	GuardEdits bool `json:"guardEdits,omitempty" protobuf:"varint,7,opt,name=guardEdits"`
	// How old an instance's newest restorable point may be, such as 26h. With it, each instance has the condition
	// Protected.
	// +optional
	RecoveryPointObjective appsv1alpha1.Duration `json:"recoveryPointObjective,omitempty" protobuf:"bytes,8,opt,name=recoveryPointObjective,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// What each namespace may keep in the server. The defaults hold without a policy too.
	// +optional
	Limits *NamespaceLimits `json:"limits,omitempty" protobuf:"bytes,9,opt,name=limits"`
	// How long finished Operations stay. By default, until they are deleted.
	// +optional
	History *OperationHistory `json:"history,omitempty" protobuf:"bytes,10,opt,name=history"`
}

// MaintenanceWindow is a recurring time in which Operations may start.
type MaintenanceWindow struct {
	// When the window opens, as a cron expression of five fields, such as "0 2 * * 6".
	// +required
	Schedule string `json:"schedule" protobuf:"bytes,1,opt,name=schedule"`
	// How long it stays open, such as 4h.
	// +required
	Duration appsv1alpha1.Duration `json:"duration" protobuf:"bytes,2,opt,name=duration,casttype=github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1.Duration"`
	// The IANA time zone of the schedule, such as Europe/Berlin. Defaults to UTC.
	// +optional
	TimeZone string `json:"timeZone,omitempty" protobuf:"bytes,3,opt,name=timeZone"`
	// The types of Operation that must wait for the window. If it is empty, all must.
	// +listType=atomic
	// +optional
	Types []OperationType `json:"types,omitempty" protobuf:"bytes,4,rep,name=types,casttype=OperationType"`
}

// ClusterStatus reports the engines' health, and holds the control plane's lists of templates.
type ClusterStatus struct {
	// The generation of the spec that the controller last saw.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,1,opt,name=observedGeneration"`
	// ControllersHealthy says whether what installs applications is in place.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,2,rep,name=conditions"`
	// Which engines can be used here. Written by the controller.
	// +listType=map
	// +listMapKey=name
	// +optional
	Engines []EngineStatus `json:"engines,omitempty" protobuf:"bytes,3,rep,name=engines"`
	// The templates that single namespaces may run. An entry replaces the list of the namespace's
	// policy. Written by an administrator or the control plane, never by the controller.
	// +listType=map
	// +listMapKey=name
	// +optional
	ManagedNamespaces []ManagedNamespace `json:"managedNamespaces,omitempty" protobuf:"bytes,4,rep,name=managedNamespaces"`
}

// EngineStatus says whether one engine can be used.
type EngineStatus struct {
	// The engine.
	// +required
	Name OperationEngine `json:"name" protobuf:"bytes,1,opt,name=name,casttype=OperationEngine"`
	// Whether the cluster serves every API that the engine needs.
	// +required
	Available bool `json:"available" protobuf:"varint,2,opt,name=available"`
	// What is missing, if anything.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,3,opt,name=message"`
}

// ManagedNamespace lists the templates of one namespace.
type ManagedNamespace struct {
	// The namespace's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The templates that may run there, by name, or "*" for all. An empty list allows none.
	// +listType=atomic
	// +optional
	AllowedOperationTemplates []string `json:"allowedOperationTemplates,omitempty" protobuf:"bytes,2,rep,name=allowedOperationTemplates"`
}
