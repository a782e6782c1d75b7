package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CatalogEntryStatus is what the controller has read from the chart's repository.
type CatalogEntryStatus struct {
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,1,opt,name=observedGeneration"`
	// Ready says whether the repository could be read at the last attempt.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,2,rep,name=conditions"`
	// The chart's versions, the newest first. They stay while the repository can't be read.
	// +listType=atomic
	// +optional
	Versions []ChartVersion `json:"versions,omitempty" protobuf:"bytes,3,rep,name=versions"`
	// When the repository was last read.
	// +optional
	LastCheckedTime *metav1.Time `json:"lastCheckedTime,omitempty" protobuf:"bytes,4,opt,name=lastCheckedTime"`
}

// ChartVersion is one version of a chart.
type ChartVersion struct {
	// The chart's version.
	// +required
	Version string `json:"version" protobuf:"bytes,1,opt,name=version"`
	// The version of the application in it, if it is known.
	// +optional
	AppVersion string `json:"appVersion,omitempty" protobuf:"bytes,2,opt,name=appVersion"`
}
