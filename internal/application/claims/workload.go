package claims

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Workload is a Deployment, StatefulSet, DaemonSet or CronJob, or a live Pod that has no controller.
type Workload struct {
	metav1.ObjectMeta
	Kind string
	// Selector matches the Pods that the workload keeps running. A CronJob and a Pod have none.
	Selector *metav1.LabelSelector
	Pod      corev1.PodSpec
	// PodAnnotations are those of the Pods that it keeps running.
	PodAnnotations map[string]string

	templates       []corev1.PersistentVolumeClaim
	first, replicas int32
}

// String returns the kind and the name.
func (w Workload) String() string {
	return w.Kind + " " + w.Name
}

// Uses reports whether the workload mounts a claim, or would at some number of replicas.
func (w Workload) Uses(claim string) bool {
	return slices.Contains(Mounted(w.Pod), claim) || w.Template(claim) != nil
}

// VolumeOf returns the name under which the workload's Pods have a claim as a volume, or nothing.
func (w Workload) VolumeOf(claim string) string {
	for _, volume := range w.Pod.Volumes {
		if volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim {
			return volume.Name
		}
	}
	if w.Template(claim) == nil {
		return ""
	}
	return claim[:strings.LastIndex(claim, "-"+w.Name+"-")]
}

// Template returns what a StatefulSet would create under that claim's name, or nil.
func (w Workload) Template(claim string) *corev1.PersistentVolumeClaim {
	for _, template := range w.templates {
		if !MadeFrom(template.Name, w.Name, claim) {
			continue
		}
		made := template.DeepCopy()
		made.Name = claim
		for key, value := range ptr.Deref(w.Selector, metav1.LabelSelector{}).MatchLabels {
			metav1.SetMetaDataLabel(&made.ObjectMeta, key, value)
		}
		return made
	}
	return nil
}

// MadeFrom reports whether a claim has a name that a StatefulSet gives to those of one template.
func MadeFrom(template, statefulSet, claim string) bool {
	suffix, found := strings.CutPrefix(claim, template+"-"+statefulSet+"-")
	ordinal, err := strconv.ParseUint(suffix, 10, 31)
	return found && err == nil && strconv.FormatUint(ordinal, 10) == suffix
}

// maxReplicas bounds the names that one StatefulSet can make us list.
const maxReplicas = 1000

// needs names the claims that the workload mounts at its present size.
func (w Workload) needs() []string {
	names := Mounted(w.Pod)
	for _, template := range w.templates {
		for i := range min(w.replicas, maxReplicas) {
			names = append(names, fmt.Sprintf("%s-%s-%d", template.Name, w.Name, w.first+i))
		}
	}
	return names
}

// Ended reports whether a Pod will never run again.
func Ended(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Mounted names the claims of a Pod.
func Mounted(pod corev1.PodSpec) []string {
	var names []string
	for _, volume := range pod.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

func readWorkloads(ctx context.Context, reader client.Reader, namespace string, pods []corev1.Pod) ([]Workload, error) {
	var (
		deployments  appsv1.DeploymentList
		statefulSets appsv1.StatefulSetList
		daemonSets   appsv1.DaemonSetList
		cronJobs     batchv1.CronJobList
		workloads    []Workload
	)
	for _, list := range []client.ObjectList{&deployments, &statefulSets, &daemonSets, &cronJobs} {
		if err := reader.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("listing workloads: %w", err)
		}
	}
	for _, d := range deployments.Items {
		workloads = append(workloads, Workload{
			ObjectMeta: d.ObjectMeta, Kind: "Deployment", Selector: d.Spec.Selector,
			Pod: d.Spec.Template.Spec, PodAnnotations: d.Spec.Template.Annotations,
		})
	}
	for _, s := range statefulSets.Items {
		workloads = append(workloads, Workload{
			ObjectMeta: s.ObjectMeta, Kind: "StatefulSet", Selector: s.Spec.Selector,
			Pod: s.Spec.Template.Spec, PodAnnotations: s.Spec.Template.Annotations,
			templates: s.Spec.VolumeClaimTemplates,
			first:     ptr.Deref(s.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start,
			replicas:  ptr.Deref(s.Spec.Replicas, 1),
		})
	}
	for _, d := range daemonSets.Items {
		workloads = append(workloads, Workload{
			ObjectMeta: d.ObjectMeta, Kind: "DaemonSet", Selector: d.Spec.Selector,
			Pod: d.Spec.Template.Spec, PodAnnotations: d.Spec.Template.Annotations,
		})
	}
	for _, c := range cronJobs.Items {
		workloads = append(workloads, Workload{ObjectMeta: c.ObjectMeta, Kind: "CronJob", Pod: c.Spec.JobTemplate.Spec.Template.Spec})
	}
	for _, p := range pods {
		if metav1.GetControllerOf(&p) == nil && !Ended(p) {
			workloads = append(workloads, Workload{ObjectMeta: p.ObjectMeta, Kind: "Pod", Pod: p.Spec})
		}
	}
	return workloads, nil
}
