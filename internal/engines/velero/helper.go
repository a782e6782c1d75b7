package velero

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// waitContainer is the init container that Velero gives a Pod whose files it restores. The copies
// begin once it runs. It then waits for a mark in each volume, and removes the folder that holds the mark.
const waitContainer = "restore-wait"

// hasWaitContainer is the condition that Velero has files for a Pod.
var hasWaitContainer = []match{{Path: "/spec/initContainers/0/name", Value: waitContainer}}

const reasonPodCannotStart = "PodCannotStart"

// While a Pod whose volumes are to be filled doesn't start, Velero begins no Restore of any tenant.
const (
	// faultPatience is for a Pod that is certainly at fault.
	faultPatience = 45 * time.Second
	// startPatience is for one that may be waiting for a new node, or for a volume to be attached.
	startPatience = 3 * time.Minute
	// podInterval is how often the Events of such a Pod are read.
	podInterval = 10 * time.Second
)

// podRules make a helper of each Pod through which a wanted claim was copied, since Velero fills a volume only through
// a Pod of the same name. All other Pods become one that is never scheduled, and that no copy matches.
func podRules(run engines.Run, work stagePlan, area staging.Area, copies []transfer) []rule {
	byPod := map[string][]staging.Volume{}
	for _, volume := range area.Volumes {
		if claim := work.claim(volume.Claim); claim.Method == inFiles {
			byPod[claim.Pod] = append(byPod[claim.Pod], volume)
		}
	}
	var helpers []rule
	for _, pod := range slices.Sorted(maps.Keys(byPod)) {
		helper := rule{named(podsResource, pod), []patch{
			// Velero matches copies by the namespace too, and maps it only afterwards.
			set("/metadata", metav1.ObjectMeta{Namespace: work.Source, Name: pod}),
			set("/spec", helperSpec(work, byPod[pod], volumesOf(pod, copies))),
		}}
		helper.Conditions.Matches = hasWaitContainer
		for _, field := range []string{"image", "command", "args"} {
			from := "/initContainers/0/" + field
			helper.Patches = append(helper.Patches, keep(from, "/spec"+from), keep(from, "/spec/containers/0/"+field))
		}
		helpers = append(helpers, helper)
	}
	unused := corev1.PodSpec{
		SchedulingGates:              []corev1.PodSchedulingGate{{Name: "ops.vworkspace.io/never"}},
		Containers:                   []corev1.Container{helperContainer("unused", nil)},
		AutomountServiceAccountToken: new(false),
	}
	unused.Containers[0].Image = "unused.invalid/unused:0"
	return replaceAll(podsResource, metav1.ObjectMeta{Namespace: work.Source, Name: unusedName(run)}, unused, helpers)
}

// helperSpec returns a Pod that runs Velero's own program, which podRules fills in, on the wanted volumes.
// It has no fsGroup, so the kubelet changes no owner and no mode.
func helperSpec(work stagePlan, wanted []staging.Volume, copied []string) corev1.PodSpec {
	spec := corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		NodeSelector:                  map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
	}
	var mounts []corev1.VolumeMount
	unwanted, nodes := sets.New(copied...), sets.New[string]()
	for _, volume := range wanted {
		name := work.claim(volume.Claim).Volume
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volume.Claim}}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: "/restores/" + name})
		unwanted.Delete(name)
		nodes.Insert(volume.Node)
	}
	// Velero restores every copy of a Pod, even one whose volume the Pod lacks, but none into a volume of this type.
	for _, name := range sets.List(unwanted) {
		source := corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{}}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
	spec.InitContainers = []corev1.Container{helperContainer(waitContainer, mounts)}
	// A Pod must have a container. This one finds no volume to wait for, and ends.
	const nothing = "vworkspace-nothing"
	empty := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: nothing, VolumeSource: empty})
	spec.Containers = []corev1.Container{helperContainer("done", []corev1.VolumeMount{{Name: nothing, MountPath: "/restores"}})}
	if nodes.Delete("").Len() > 0 {
		// The volumes may be within reach of the application's tainted nodes alone.
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		selector := &corev1.NodeSelector{}
		for _, node := range sets.List(nodes) {
			isNode := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
			term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{isNode}}
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
		}
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector}}
	}
	return spec
}

// helperContainer runs as root, which owns the mark's folder, and may enter a volume of any owner and mode.
// It asks for next to nothing, since the application still takes up its part of the node.
func helperContainer(name string, mounts []corev1.VolumeMount) corev1.Container {
	amounts := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	return corev1.Container{
		Name: name, VolumeMounts: mounts,
		Resources: corev1.ResourceRequirements{Requests: amounts("1m", "16Mi"), Limits: amounts("100m", "128Mi")},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                new(int64(0)),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"DAC_OVERRIDE", "FOWNER"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

// waitState returns the state of a Pod's waitContainer, which is empty before it is known.
func waitState(pod *corev1.Pod) corev1.ContainerState {
	for _, container := range pod.Status.InitContainerStatuses {
		if container.Name == waitContainer {
			return container.State
		}
	}
	return corev1.ContainerState{}
}

// hasWaited reports whether a Pod's waitContainer has seen every copy complete, and cleaned up.
func hasWaited(pod *corev1.Pod) bool {
	ended := waitState(pod).Terminated
	return ended != nil && ended.ExitCode == 0
}

// obstacleOf says what keeps the copies into a Pod from beginning, in words that follow the Pod's
// name, or nothing if they can. It also says whether that has lasted too long.
func obstacleOf(ctx context.Context, run engines.Run, pod *corev1.Pod) (obstacle string, isOverdue bool) {
	if waitState(pod).Running != nil || hasWaited(pod) {
		return "", false
	}
	examiner := workloads.Examiner{Now: run.Clock.Now()}
	trouble := examiner.Trouble(pod)
	age := run.Clock.Since(pod.CreationTimestamp.Time)
	isOverdue = age >= startPatience || trouble.Certainty == workloads.Certain && age >= faultPatience || pod.Status.Phase == corev1.PodFailed
	return examiner.Explain(ctx, run.Client, pod, trouble), isOverdue
}

// listPods returns the Pods of a namespace by their names.
func listPods(ctx context.Context, reader client.Reader, namespace string) (map[string]*corev1.Pod, error) {
	var list corev1.PodList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	pods := map[string]*corev1.Pod{}
	for i, pod := range list.Items {
		pods[pod.Name] = &list.Items[i]
	}
	return pods, nil
}
