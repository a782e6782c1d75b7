package v1alpha1

// Retention says which backups of an instance stay. Each rule keeps the newest restorable point of each of that many
// periods, and counts only periods that have one. A point stays if any rule keeps it. So do the newest restorable
// point, the newest verified one, and pinned ones.
type Retention struct {
	// Keeps this many of the newest points.
	// +optional
	Last int32 `json:"last,omitempty" protobuf:"varint,1,opt,name=last"`
	// Keeps one point for each of this many hours.
	// +optional
	Hourly int32 `json:"hourly,omitempty" protobuf:"varint,2,opt,name=hourly"`
	// Keeps one point for each of this many days.
	// +optional
	Daily int32 `json:"daily,omitempty" protobuf:"varint,3,opt,name=daily"`
	// Keeps one point for each of this many weeks, which begin on Monday.
	// +optional
	Weekly int32 `json:"weekly,omitempty" protobuf:"varint,4,opt,name=weekly"`
	// Keeps one point for each of this many months.
	// +optional
	Monthly int32 `json:"monthly,omitempty" protobuf:"varint,5,opt,name=monthly"`
	// Keeps one point for each of this many years.
	// +optional
	Yearly int32 `json:"yearly,omitempty" protobuf:"varint,6,opt,name=yearly"`
}
