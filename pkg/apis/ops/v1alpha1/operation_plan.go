package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// OperationPlan says what an Upgrade would change. It is the answer of the plan subresource,
// for an Upgrade that is planOnly or that waits for approval. It never shows a Secret's data.
type OperationPlan struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. It holds the Operation's name and namespace.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The chart version that is deployed.
	// +optional
	FromVersion string `json:"fromVersion,omitempty" protobuf:"bytes,2,opt,name=fromVersion"`
	// The chart version that the Upgrade asks for.
	// +optional
	ToVersion string `json:"toVersion,omitempty" protobuf:"bytes,3,opt,name=toVersion"`
	// The versions that the Upgrade deploys on its way, in order. The rest of the plan compares its two ends.
	// +listType=atomic
	// +optional
	Stops []string `json:"stops,omitempty" protobuf:"bytes,4,rep,name=stops"`
	// When the plan was computed.
	// +optional
	ComputedAt *metav1.Time `json:"computedAt,omitempty" protobuf:"bytes,5,opt,name=computedAt"`
	// Why no plan could be computed. The objects are then unknown.
	// +optional
	Failure string `json:"failure,omitempty" protobuf:"bytes,6,opt,name=failure"`
	// The objects that are added, changed or removed, and the hooks that run.
	// +listType=atomic
	// +optional
	Objects []PlannedObject `json:"objects,omitempty" protobuf:"bytes,7,rep,name=objects"`
	// The claims that leave the release. They are kept, but the application no longer uses them.
	// +listType=atomic
	// +optional
	DroppedClaims []string `json:"droppedClaims,omitempty" protobuf:"bytes,8,rep,name=droppedClaims"`
	// The changes that the cluster would refuse, such as that of an immutable field, or one past a quota.
	// +listType=atomic
	// +optional
	Refusals []PlanFinding `json:"refusals,omitempty" protobuf:"bytes,9,rep,name=refusals"`
	// The values that the chart's values.schema.json refuses.
	// +listType=atomic
	// +optional
	SchemaErrors []PlanFinding `json:"schemaErrors,omitempty" protobuf:"bytes,10,rep,name=schemaErrors"`
	// The keys of the values that look mistyped.
	// +listType=atomic
	// +optional
	UnknownValues []PlanFinding `json:"unknownValues,omitempty" protobuf:"bytes,11,rep,name=unknownValues"`
	// The changes of the catalog's enforced values that arrive with this Upgrade.
	// +listType=atomic
	// +optional
	EnforcedValues []PlannedField `json:"enforcedValues,omitempty" protobuf:"bytes,12,rep,name=enforcedValues"`
	// What else a reader should know, such as what the plan can't foresee.
	// +listType=atomic
	// +optional
	Notes []string `json:"notes,omitempty" protobuf:"bytes,13,rep,name=notes"`
	// True if values and messages could come from a Secret, and are withheld because
	// the caller may not list the namespace's Secrets.
	// +optional
	ValuesWithheld bool `json:"valuesWithheld,omitempty" protobuf:"varint,14,opt,name=valuesWithheld"`
}

// PlannedObject is what an Upgrade does to one object.
type PlannedObject struct {
	// The object's group and version.
	// +required
	APIVersion string `json:"apiVersion" protobuf:"bytes,1,opt,name=apiVersion"`
	// The object's kind.
	// +required
	Kind string `json:"kind" protobuf:"bytes,2,opt,name=kind"`
	// The object's namespace, if it is another than the instance's.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,3,opt,name=namespace"`
	// The object's name.
	// +required
	Name string `json:"name" protobuf:"bytes,4,opt,name=name"`
	// What happens to it.
	// +required
	Action PlanAction `json:"action" protobuf:"bytes,5,opt,name=action,casttype=PlanAction"`
	// The fields that change, for an object that is changed.
	// +listType=atomic
	// +optional
	Fields []PlannedField `json:"fields,omitempty" protobuf:"bytes,6,rep,name=fields"`
	// The containers whose image changes.
	// +listType=atomic
	// +optional
	Images []PlannedImage `json:"images,omitempty" protobuf:"bytes,7,rep,name=images"`
}

// PlanAction is what an Upgrade does to an object.
// +enum
type PlanAction string

const (
	// PlanAdd creates it.
	PlanAdd PlanAction = "Add"
	// PlanChange changes some of its fields.
	PlanChange PlanAction = "Change"
	// PlanRemove takes it out of the release.
	PlanRemove PlanAction = "Remove"
	// PlanRunHook runs it as a hook of the chart.
	PlanRunHook PlanAction = "RunHook"
)

// PlannedField is one field that changes.
type PlannedField struct {
	// The field, such as spec.template.spec.containers[name=web].image.
	// +required
	Path string `json:"path" protobuf:"bytes,1,opt,name=path"`
	// Its present value as JSON. It is empty if there is none, or if it isn't shown.
	// +optional
	From string `json:"from,omitempty" protobuf:"bytes,2,opt,name=from"`
	// Its new value, in the same form.
	// +optional
	To string `json:"to,omitempty" protobuf:"bytes,3,opt,name=to"`
	// True if the values aren't shown.
	// +optional
	Hidden bool `json:"hidden,omitempty" protobuf:"varint,4,opt,name=hidden"`
	// True if the field differs at every render, so that its new value can't be foreseen.
	// +optional
	Volatile bool `json:"volatile,omitempty" protobuf:"varint,5,opt,name=volatile"`
}

// PlannedImage is the change of one container's image.
type PlannedImage struct {
	// The container's name.
	// +required
	Container string `json:"container" protobuf:"bytes,1,opt,name=container"`
	// Its present image, if it has one and it is shown.
	// +optional
	From string `json:"from,omitempty" protobuf:"bytes,2,opt,name=from"`
	// Its new image, if it has one and it is shown.
	// +optional
	To string `json:"to,omitempty" protobuf:"bytes,3,opt,name=to"`
}

// PlanFinding is one problem that a plan foresees.
type PlanFinding struct {
	// What it is about: an object's kind and name, or a path in the values.
	// +required
	Subject string `json:"subject" protobuf:"bytes,1,opt,name=subject"`
	// What is wrong.
	// +required
	Message string `json:"message" protobuf:"bytes,2,opt,name=message"`
}
