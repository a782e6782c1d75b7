package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CatalogHooks lists commands by occasion. Those of one occasion run in order, and one that fails ends the Operation.
type CatalogHooks struct {
	// Bring the data to rest before a backup.
	// +listType=atomic
	// +optional
	BeforeBackup []Hook `json:"beforeBackup,omitempty" protobuf:"bytes,1,rep,name=beforeBackup"`
	// Let the application go on. They run if any of beforeBackup began, whatever has happened since.
	// +listType=atomic
	// +optional
	AfterBackup []Hook `json:"afterBackup,omitempty" protobuf:"bytes,2,rep,name=afterBackup"`
	// Run once the application is up on restored data.
	// +listType=atomic
	// +optional
	AfterRestore []Hook `json:"afterRestore,omitempty" protobuf:"bytes,3,rep,name=afterRestore"`
	// Check that restored data is sound.
	// +listType=atomic
	// +optional
	Verify []Hook `json:"verify,omitempty" protobuf:"bytes,4,rep,name=verify"`
}

// Hook is a command that runs in one ready Pod that a workload of the release owns.
// After a crash of the controller it can run again, so it must be safe to repeat.
type Hook struct {
	// Names the hook in messages. A DNS label that is unique in its list.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// Chooses among the release's Pods. Without it, any will do.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty" protobuf:"bytes,2,opt,name=podSelector"`
	// The container to run in. By default the one that kubectl exec would choose.
	// +optional
	Container string `json:"container,omitempty" protobuf:"bytes,3,opt,name=container"`
	// The program and its arguments. No shell reads them.
	// +listType=atomic
	// +required
	Command []string `json:"command" protobuf:"bytes,4,rep,name=command"`
	// How long the command may take, such as 30s or 5m. Defaults to 1m.
	// +optional
	Timeout Duration `json:"timeout,omitempty" protobuf:"bytes,5,opt,name=timeout,casttype=Duration"`
}
