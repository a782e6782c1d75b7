package workflow

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The parts of Argo's API that the engine uses.

var (
	argoVersion         = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}
	workflowKind        = argoVersion.WithKind("Workflow")
	templateKind        = argoVersion.WithKind("WorkflowTemplate")
	clusterTemplateKind = argoVersion.WithKind("ClusterWorkflowTemplate")
)

const (
	// workflowLabel holds the name of a Pod's Workflow.
	workflowLabel = "workflows.argoproj.io/workflow"
	// instanceLabel says which of several Argo controllers an object is for.
	instanceLabel = "workflows.argoproj.io/controller-instanceid"
)

const (
	phaseRunning   = "Running"
	phaseSucceeded = "Succeeded"
	phaseFailed    = "Failed"
	phaseError     = "Error"

	// shutdownStop runs exit handlers; shutdownTerminate doesn't.
	shutdownStop      = "Stop"
	shutdownTerminate = "Terminate"
)

type workflow struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              workflowSpec   `json:"spec"`
	Status            workflowStatus `json:"status"`
}

type workflowSpec struct {
	WorkflowTemplateRef   templateRef  `json:"workflowTemplateRef"`
	Arguments             arguments    `json:"arguments"`
	ServiceAccountName    string       `json:"serviceAccountName,omitempty"`
	PodMetadata           *podMetadata `json:"podMetadata,omitempty"`
	ActiveDeadlineSeconds *int64       `json:"activeDeadlineSeconds,omitempty"`
	TTLStrategy           *ttlStrategy `json:"ttlStrategy,omitempty"`
	Suspend               bool         `json:"suspend,omitempty"`
	Shutdown              string       `json:"shutdown,omitempty"`
}

type templateRef struct {
	Name         string `json:"name"`
	ClusterScope bool   `json:"clusterScope,omitempty"`
}

type arguments struct {
	Parameters []argument `json:"parameters"`
}

type argument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type podMetadata struct {
	Labels map[string]string `json:"labels"`
}

type ttlStrategy struct {
	SecondsAfterCompletion *int32 `json:"secondsAfterCompletion,omitempty"`
	SecondsAfterSuccess    *int32 `json:"secondsAfterSuccess,omitempty"`
	SecondsAfterFailure    *int32 `json:"secondsAfterFailure,omitempty"`
}

type workflowStatus struct {
	Phase    string `json:"phase"`
	Message  string `json:"message"`
	Progress string `json:"progress"`
	// Nodes is empty when Argo has compressed or offloaded them.
	Nodes map[string]node `json:"nodes"`
}

type node struct {
	DisplayName string `json:"displayName"`
	Type        string `json:"type"`
	Phase       string `json:"phase"`
	Message     string `json:"message"`
}

// workflowTemplate is a WorkflowTemplate or a ClusterWorkflowTemplate.
type workflowTemplate struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              templateSpec `json:"spec"`
}

type templateSpec struct {
	Arguments             declarations `json:"arguments"`
	ServiceAccountName    string       `json:"serviceAccountName"`
	ActiveDeadlineSeconds *int64       `json:"activeDeadlineSeconds"`
	TTLStrategy           *ttlStrategy `json:"ttlStrategy"`

	// The steps nest without limit, so these stay untyped and are searched by key.
	Templates        *runtime.RawExtension `json:"templates"`
	TemplateDefaults *runtime.RawExtension `json:"templateDefaults"`
	Hooks            *runtime.RawExtension `json:"hooks"`
	Executor         *runtime.RawExtension `json:"executor"`
	PodSpecPatch     string                `json:"podSpecPatch"`
}

type declarations struct {
	Parameters []declaration `json:"parameters"`
}

type declaration struct {
	Name      string      `json:"name"`
	Value     *anyString  `json:"value"`
	Default   *anyString  `json:"default"`
	Enum      []anyString `json:"enum"`
	ValueFrom *struct{}   `json:"valueFrom"`
}

func (d declaration) choices() []string {
	var texts []string
	for _, choice := range d.Enum {
		texts = append(texts, choice.text)
	}
	return texts
}

// anyString is text that Argo also accepts as a number or a boolean. It is a struct
// because the unstructured converter calls UnmarshalJSON on nothing simpler.
type anyString struct {
	text string
}

func (s *anyString) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] != '"' {
		s.text = string(data)
		return nil
	}
	return json.Unmarshal(data, &s.text)
}
