package claims

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// RecordAnnotation holds a Record, as JSON, on the object that stands for a backup.
const RecordAnnotation = "ops.vworkspace.io/contents"

// originalAnnotation marks a restored claim that stands in its original's place, unlike a copy.
const originalAnnotation = "ops.vworkspace.io/replaces-original"

// Record says what a backup was taken of. It is kept with the backup, which outlives
// its Operation and is read by later releases: add fields, and never change one.
type Record struct {
	Instances []InstanceRecord `json:"instances,omitempty"`
	Claims    claimRecords     `json:"claims,omitempty"`
}

// InstanceRecord is an application at the time of a backup.
type InstanceRecord struct {
	Name    string `json:"name"`
	Release string `json:"release,omitempty"`
	Chart   string `json:"chart,omitempty"`
	// ChartVersion is the version that was running, and so the one that wrote the data.
	ChartVersion string `json:"chartVersion,omitempty"`
	// Claims names all of its claims but the Unbound ones, whether or not the backup holds them.
	Claims    []string         `json:"claims,omitempty"`
	Workloads []WorkloadRecord `json:"workloads,omitempty"`
	// Unbound names its claims that had never had a volume. No backup holds them, and no restore expects them.
	Unbound []string `json:"unbound,omitempty"`
}

// WorkloadRecord is a workload that kept Pods running.
type WorkloadRecord struct {
	Kind     string               `json:"kind"`
	Name     string               `json:"name"`
	Selector metav1.LabelSelector `json:"selector"`
	Pods     []string             `json:"pods,omitempty"`
}

// ClaimRecord is what it takes to create a claim again. It has no field that could
// reach a volume or a snapshot outside the namespace.
type ClaimRecord struct {
	Name                      string                              `json:"name"`
	Labels                    map[string]string                   `json:"labels,omitempty"`
	Annotations               map[string]string                   `json:"annotations,omitempty"`
	AccessModes               []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
	Size                      resource.Quantity                   `json:"size"`
	StorageClassName          *string                             `json:"storageClassName,omitempty"`
	VolumeAttributesClassName *string                             `json:"volumeAttributesClassName,omitempty"`
	VolumeMode                *corev1.PersistentVolumeMode        `json:"volumeMode,omitempty"`
}

// RecordInstance describes an instance as it is now.
func (n *Namespace) RecordInstance(instance *appsv1alpha1.ApplicationInstance) InstanceRecord {
	application := n.Application(instance)
	toBackUp, neverBound := n.splitByBinding(application)
	record := InstanceRecord{
		Name: instance.Name, Release: releaseName(instance), ChartVersion: instance.Status.DeployedVersion,
		Claims: slices.Concat(toBackUp, application.Lost), Unbound: neverBound,
	}
	if instance.Spec.Chart != nil {
		record.Chart = instance.Spec.Chart.Name
	}
	for _, workload := range application.Workloads {
		selector, err := metav1.LabelSelectorAsSelector(workload.Selector)
		if err != nil || workload.Selector == nil || selector.Empty() {
			continue
		}
		entry := WorkloadRecord{Kind: workload.Kind, Name: workload.Name, Selector: *workload.Selector}
		for _, pod := range n.Pods {
			if selector.Matches(labels.Set(pod.Labels)) {
				entry.Pods = append(entry.Pods, pod.Name)
			}
		}
		record.Workloads = append(record.Workloads, entry)
	}
	return record
}

// RecordClaim describes a claim as it is now.
func RecordClaim(claim *corev1.PersistentVolumeClaim) ClaimRecord {
	return ClaimRecord{
		Name: claim.Name, Labels: ownLabels(claim.Labels), Annotations: helmAnnotations(claim.Annotations),
		AccessModes: claim.Spec.AccessModes, Size: *claim.Spec.Resources.Requests.Storage(),
		StorageClassName: claim.Spec.StorageClassName, VolumeAttributesClassName: claim.Spec.VolumeAttributesClassName,
		VolumeMode: claim.Spec.VolumeMode,
	}
}

// New returns an empty claim like the recorded one, with more labels. Under the recorded
// name it takes its place in the release again; under another it is a copy outside the release.
func (c ClaimRecord) New(namespace, name string, more map[string]string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      c.AccessModes,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: c.Size}},
			StorageClassName: c.StorageClassName, VolumeAttributesClassName: c.VolumeAttributesClassName,
			VolumeMode: c.VolumeMode,
		},
	}
	if len(c.AccessModes) == 0 {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	maps.Copy(claim.Labels, more)
	if name == c.Name {
		// Filtered again, since a tenant may be able to edit a record.
		claim.Annotations = helmAnnotations(c.Annotations)
		maps.Copy(claim.Labels, ownLabels(c.Labels))
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, originalAnnotation, "true")
	}
	return claim
}

// NoSmallerThan returns the record at the size of a claim, which may be nil, if that has grown since.
func (c ClaimRecord) NoSmallerThan(claim *corev1.PersistentVolumeClaim) ClaimRecord {
	if claim != nil && claim.Spec.Resources.Requests.Storage().Cmp(c.Size) > 0 {
		c.Size = *claim.Spec.Resources.Requests.Storage()
	}
	return c
}

// ownLabels leaves out the marks of an earlier restore.
func ownLabels(all map[string]string) map[string]string {
	own := maps.Clone(all)
	maps.DeleteFunc(own, func(key, _ string) bool {
		return key == opsv1alpha1.OperationLabel || strings.HasPrefix(key, "velero.io/") && key != opsv1alpha1.ExcludeFromBackupLabel
	})
	return own
}

// helmAnnotations keeps those by which Helm knows its own claim, whether to keep it, and that a hook made it.
func helmAnnotations(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return !strings.HasPrefix(key, "meta.helm.sh/") && key != "helm.sh/resource-policy" && key != "helm.sh/hook"
	})
	return kept
}

// Instance returns the recorded instance of that name, or nil.
func (r *Record) Instance(name string) *InstanceRecord {
	i := slices.IndexFunc(r.Instances, func(instance InstanceRecord) bool { return instance.Name == name })
	if i < 0 {
		return nil
	}
	return &r.Instances[i]
}

// ClaimNames names the recorded claims.
func (r *Record) ClaimNames() []string {
	names := make([]string, len(r.Claims))
	for i, claim := range r.Claims {
		names[i] = claim.Name
	}
	return names
}

// Annotations returns annotations that hold the record.
func (r *Record) Annotations() (map[string]string, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encoding the backup's record: %w", err)
	}
	return map[string]string{RecordAnnotation: string(data)}, nil
}

// ReadRecord returns an object's record, or nil if it has none that can be read.
func ReadRecord(object metav1.Object) *Record {
	var record Record
	if json.Unmarshal([]byte(object.GetAnnotations()[RecordAnnotation]), &record) != nil {
		return nil
	}
	return &record
}
