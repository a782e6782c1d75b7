package velero

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const reasonWorkloadExists = "WorkloadExists"

// plan is a Restore's checkpoint: what to ask Velero for, and what must be there afterwards.
type plan struct {
	Backup string `json:"backup"`
	// Source is the namespace in the backup.
	Source    string                 `json:"source"`
	Selectors []metav1.LabelSelector `json:"selectors"`
	// Claims must all get their data back. Empty are those that had no files, for which Velero stores nothing.
	Claims []string `json:"claims,omitempty"`
	Empty  []string `json:"empty,omitempty"`
	// Recorded says that Claims is from the backup's record, and so is complete.
	Recorded bool `json:"recorded,omitempty"`
	// ProviderSnapshots says that the backup has snapshots by a cloud provider's plugin.
	ProviderSnapshots bool `json:"providerSnapshots,omitempty"`
	// Volumes names the staged volume of each claim that has one. It is set only within a stagedRestore.
	Volumes map[string]string `json:"volumes,omitempty"`
}

// Format implements engines.Checkpoint.
func (plan) Format() engines.Format {
	return engines.Format{Kind: "VeleroRestore", Version: 1}
}

// Prepare refuses the restores after which Velero would say Completed with
// the data not back, and those that would hang and hold up every tenant's.
func (r restore) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	chosen, failure, err := r.choose(ctx, run)
	if failure != nil || err != nil {
		return orNothing(failure), err
	}
	existing := slices.DeleteFunc(slices.Clone(chosen.claims), func(name string) bool { return chosen.namespace.Claim(name) == nil })
	if len(existing) > 0 {
		return claims.Exists(existing, "or restore into another namespace"), nil
	}
	work := plan{
		Backup: chosen.backup.Name, Source: chosen.source, Selectors: chosen.selectors, Claims: chosen.claims,
		Recorded: chosen.isRecorded, ProviderSnapshots: chosen.backup.Status.VolumeSnapshotsCompleted > 0,
	}
	staged, err := chosen.planStagedRestore(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	blockers := sets.New[string]()
	for _, t := range chosen.copies {
		switch {
		case t.Kind != podVolumeBackupKind.Kind:
		case t.Status.SnapshotID == "" && t.source().Name != "":
			work.Empty = append(work.Empty, t.source().Name)
		case t.Status.SnapshotID != "" && (staged == nil || !slices.Contains(staged.Pods, t.Spec.Pod.Name)):
			blockers.Insert(blocking(t, &work, chosen.namespace, chosen.instances)...)
		}
	}
	if blockers.Len() > 0 {
		return engines.Report(engines.Failed, reasonWorkloadExists,
			"a file-system restore fills only Pods that Velero creates, and %s would prevent that; nothing was changed: "+
				"set inPlace, or suspend the instance, delete %s (scaling to zero is not enough) and restore again",
			claims.Join(sets.List(blockers)), engines.Plural(blockers.Len(), "that", "these")), nil
	}
	result := r.announce(run.ObjectName())
	result.Checkpoint = work
	if staged != nil {
		staged.Objects = work
		if !chosen.needsWorkloadsPods(staged.Files) {
			staged.Objects.Selectors = withoutWorkloadsPods(work.Selectors)
		}
		begun := r.runner(run, staged).Begin()
		begun.EngineRef, begun.Outputs = result.EngineRef, result.Outputs
		return begun, nil
	}
	return result, nil
}

// needsWorkloadsPods reports whether the Pods of the backup's workloads must come back: to run their restore hooks,
// or to bring a claim that is neither staged nor selected. A workload that still exists makes Pods of its own.
func (c *choice) needsWorkloadsPods(files stagePlan) bool {
	for _, instance := range c.instances {
		for _, was := range instance.Workloads {
			if !slices.ContainsFunc(c.namespace.Workloads, func(w claims.Workload) bool { return w.Kind == was.Kind && w.Name == was.Name }) {
				return true
			}
		}
	}
	return slices.ContainsFunc(c.claims, func(name string) bool {
		isStaged := slices.ContainsFunc(files.Claims, func(claim storedClaim) bool { return claim.Name == name })
		return !isStaged && !slices.ContainsFunc(c.selectors, func(s metav1.LabelSelector) bool {
			selector, err := metav1.LabelSelectorAsSelector(&s)
			return err == nil && selector.Matches(labels.Set(c.stored(name).Labels))
		})
	})
}

// withoutWorkloadsPods narrows selectors by the labels that Kubernetes gives a workload's Pods and ReplicaSets.
// The cluster would refuse an old Pod whose ServiceAccount or PriorityClass has gone since.
func withoutWorkloadsPods(selectors []metav1.LabelSelector) []metav1.LabelSelector {
	var narrowed []metav1.LabelSelector
	for _, selector := range selectors {
		selector.MatchExpressions = append(slices.Clone(selector.MatchExpressions),
			metav1.LabelSelectorRequirement{Key: appsv1.DefaultDeploymentUniqueLabelKey, Operator: metav1.LabelSelectorOpDoesNotExist},
			metav1.LabelSelectorRequirement{Key: appsv1.ControllerRevisionHashLabelKey, Operator: metav1.LabelSelectorOpDoesNotExist})
		narrowed = append(narrowed, selector)
	}
	return narrowed
}

// blocking names what stands in the way of restoring one Pod's volume: that Pod, since
// Velero skips one that exists, or a workload that would delete it as one too many.
func blocking(t transfer, work *plan, namespace *claims.Namespace, instances []claims.InstanceRecord) []string {
	pod, claim := t.Spec.Pod.Name, t.source().Name
	needed := slices.Contains(work.Claims, claim)
	var blockers []string
	if slices.ContainsFunc(namespace.Pods, func(p corev1.Pod) bool { return p.Name == pod }) {
		if !needed {
			return nil
		}
		blockers = append(blockers, "Pod "+pod)
	}
	for _, workload := range namespace.Workloads {
		owned := slices.ContainsFunc(instances, func(instance claims.InstanceRecord) bool {
			return slices.ContainsFunc(instance.Workloads, func(w claims.WorkloadRecord) bool {
				return w.Kind == workload.Kind && w.Name == workload.Name && slices.Contains(w.Pods, pod)
			})
		})
		if owned || needed && workload.Selector != nil && workload.Uses(claim) {
			blockers = append(blockers, workload.String())
		}
	}
	return blockers
}
