package velero

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const reasonVolumeNotSupported = "VolumeNotSupported"

// selection is what a Backup takes. Velero chooses only by label, so where the
// labels that objects have would choose wrongly, it names labels for them to get.
type selection struct {
	backupParameters
	namespace *claims.Namespace
	target    claims.InstanceRecord
	// volumes holds the volume of each of the target's bound claims.
	volumes map[string]*corev1.PersistentVolume
	// references is what the target's workloads use, each once.
	references []workloads.Reference

	// selectors is empty for all of the namespace.
	selectors []metav1.LabelSelector
	// members is the value of memberLabel for each claim that needs one.
	members map[string]string
	// needsPolicy says that some of those values are meant for a volume policy.
	needsPolicy bool
	caveats     []string
}

func selectContents(ctx context.Context, run engines.Run, p backupParameters) (*selection, error) {
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return nil, err
	}
	s := &selection{
		backupParameters: p, namespace: namespace, target: namespace.RecordInstance(run.Target),
		volumes: map[string]*corev1.PersistentVolume{}, members: map[string]string{},
	}
	for _, workload := range namespace.Application(run.Target).Workloads {
		for _, used := range workloads.ReferencesOf(workload.Pod) {
			if used.IsOptional = false; !slices.Contains(s.references, used) {
				s.references = append(s.references, used)
			}
		}
	}
	own := s.ownSelectors(run.Operation.Namespace)
	for _, name := range s.target.Claims {
		claim := namespace.Claim(name)
		if claim == nil {
			continue
		}
		if s.volumes[name], err = claims.Volume(ctx, run.Client, claim); err != nil {
			return nil, err
		}
		if member := s.overrulingMember(name); member != "" && isOfFleet(run.Operation) {
			s.members[name], s.needsPolicy = member, true
		} else if s.needsSnapshotInstead(name) {
			s.members[name], s.needsPolicy = memberBySnapshot, true
		} else if !matchesAny(own, claim) && !s.lacksVolume(name) {
			s.members[name] = memberIncluded
		}
	}
	if p.Scope == scopeApplication {
		s.selectors = slices.Concat(own, []metav1.LabelSelector{memberSelector(s.target.Name)})
		for name := range s.neighboursDrawnIn() {
			s.members[name], s.needsPolicy = memberSkipped, true
		}
	}
	s.leaveOutUnbound()
	return s, nil
}

// ownSelectors match objects of the target by the labels that they have anyway, and none that leads to another's claim.
// Velero adds the running Pods of each claim by itself.
func (s *selection) ownSelectors(namespace string) []metav1.LabelSelector {
	selectors := []metav1.LabelSelector{{
		MatchLabels:      map[string]string{appsv1alpha1.InstanceLabel: s.target.Name},
		MatchExpressions: []metav1.LabelSelectorRequirement{lacksLabel(opsv1alpha1.OperationLabel)},
	}}
	if release := s.target.Release; release != "" {
		selectors = append(selectors,
			metav1.LabelSelector{MatchLabels: map[string]string{claims.ReleaseNameLabel: release, claims.ReleaseNamespaceLabel: namespace}},
			metav1.LabelSelector{MatchLabels: map[string]string{"owner": "helm", "name": release}})
	}
	for _, workload := range s.target.Workloads {
		if selector := workloadSelector(workload); !s.reachesAnothersClaim(selector) {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

func (s *selection) reachesAnothersClaim(selector metav1.LabelSelector) bool {
	only := []metav1.LabelSelector{selector}
	matchesClaim := slices.ContainsFunc(s.namespace.Claims, func(claim corev1.PersistentVolumeClaim) bool {
		return matchesAny(only, &claim) && s.isAnothers(claim.Name)
	})
	return matchesClaim || slices.ContainsFunc(s.namespace.Pods, func(pod corev1.Pod) bool {
		return matchesAny(only, &pod) && slices.ContainsFunc(claims.Mounted(pod.Spec), s.isAnothers)
	})
}

func (s *selection) isAnothers(claim string) bool {
	return s.namespace.Claim(claim) != nil && !slices.Contains(s.target.Claims, claim) && !slices.Contains(s.target.Unbound, claim)
}

// neighboursDrawnIn names the claims of others that Velero takes whatever the selectors
// say: with a claim it takes every Pod that mounts it, and with a Pod all of its claims.
func (s *selection) neighboursDrawnIn() sets.Set[string] {
	drawnIn := sets.New[string]()
	for queue := slices.Clone(s.target.Claims); len(queue) > 0; queue = queue[1:] {
		for _, pod := range s.namespace.Users(queue[0]) {
			for _, name := range claims.Mounted(pod.Spec) {
				if s.isAnothers(name) && !drawnIn.Has(name) {
					drawnIn.Insert(name)
					queue = append(queue, name)
				}
			}
		}
	}
	return drawnIn
}

// needsSnapshotInstead reports whether Velero would store nothing of a claim that it could snapshot. It takes no
// snapshot if a Pod asks for the files, and copies none unless that Pod runs and a main container mounts them.
// A CronJob's finished Pod is the usual case.
func (s *selection) needsSnapshotInstead(claim string) bool {
	if volume := s.volumes[claim]; isFalse(s.SnapshotVolumes) || volume == nil || volume.Spec.CSI == nil {
		return false
	}
	// Where the parameter is not set, Velero's own default may be either.
	byDefault := s.DefaultVolumesToFsBackup
	return !isFalse(byDefault) && s.isAskedForInVain(claim, true) || !isTrue(byDefault) && s.isAskedForInVain(claim, false)
}

// isAskedForInVain reports whether Pods ask for a claim's files, and none of them could offer these.
func (s *selection) isAskedForInVain(claim string, byDefault bool) bool {
	isAskedFor := false
	for _, pod := range s.namespace.Pods {
		volume := volumeForFiles(&pod, claim, byDefault)
		if volume == "" {
			continue
		}
		isAskedFor = true
		// One that is starting may well run by the time Velero comes to it.
		if mountsVolume(&pod, volume) && !claims.Ended(pod) && !s.waitsForVolume(pod) {
			return false
		}
	}
	return isAskedFor
}

// mountsVolume reports whether one of a Pod's main containers mounts a volume.
func mountsVolume(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume })
	})
}

// leaveOutUnbound narrows the selectors if there is an object that would make Velero fail for lack of a volume.
func (s *selection) leaveOutUnbound() {
	hasClaim := slices.ContainsFunc(s.namespace.Claims, func(claim corev1.PersistentVolumeClaim) bool { return s.lacksVolume(claim.Name) })
	if !hasClaim && !slices.ContainsFunc(s.namespace.Pods, s.waitsForVolume) {
		return
	}
	if len(s.selectors) == 0 {
		s.selectors = []metav1.LabelSelector{{}}
	}
	for i := range s.selectors {
		s.selectors[i].MatchExpressions = append(s.selectors[i].MatchExpressions, lacksLabel(withoutVolumeLabel))
	}
}

func (s *selection) lacksVolume(name string) bool {
	claim := s.namespace.Claim(name)
	return claim == nil || claim.Status.Phase != corev1.ClaimBound
}

// waitsForVolume reports whether a Pod would lead Velero to a claim that is unbound or gone.
func (s *selection) waitsForVolume(pod corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodRunning && slices.ContainsFunc(claims.Mounted(pod.Spec), s.lacksVolume)
}

// checkVolumes refuses a volume that Velero can't store in any way, however it is set up.
func (s *selection) checkVolumes() *engines.Result {
	asksForNoData := !s.keepsClaims() || isFalse(s.SnapshotVolumes) && !isTrue(s.DefaultVolumesToFsBackup)
	if asksForNoData {
		return nil
	}
	for _, name := range s.target.Claims {
		if volume := s.volumes[name]; volume != nil && volume.Spec.HostPath != nil {
			return new(engines.Report(engines.Failed, reasonVolumeNotSupported,
				"claim %s is on a hostPath volume, which Velero can neither snapshot nor copy; use engine volsync with copyMethod Direct, "+
					"or move the data to a class that makes local or CSI volumes", name))
		}
	}
	return nil
}
