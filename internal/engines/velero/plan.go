package velero

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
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
	// Origin and Helpers are set for a restore in place. Helpers says that it needs the backup's Pods.
	Origin  inplace.Origin `json:"origin,omitzero"`
	Helpers bool           `json:"helpers,omitempty"`
}

// Format implements engines.Checkpoint.
func (plan) Format() engines.Format {
	return engines.Format{Kind: "VeleroRestore", Version: 1}
}

func (r restore) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, err
	}
	facts, here := run.Operation.Status.Admitted.Facts, run.Operation.Namespace
	name := cmp.Or(facts[factBackupName], p.BackupName)
	backup, err := find[backupObject](ctx, r.velero, run.Client, backupKind, name)
	switch {
	case err != nil:
		return engines.Result{}, err
	case backup == nil:
		return engines.Report(engines.Failed, claims.ReasonBackupNotFound, "there is no Velero Backup %s; it was never made, or it has expired or been deleted", name), nil
	case !admitted(facts, backup, here):
		return engines.Report(engines.Failed, claims.ReasonBackupReplaced, "Velero Backup %s is not the one that this Restore was admitted for; create a new Restore", name), nil
	case backup.Status.Phase != phaseCompleted:
		// Velero itself would restore from it all the same.
		return unusable("Velero Backup %s is in phase %q, and only a Completed one is restored", name, backup.Status.Phase), nil
	}
	work := plan{Backup: name, Source: cmp.Or(originOf(backup).namespace, here), ProviderSnapshots: backup.Status.VolumeSnapshotsCompleted > 0}
	for source := range p.NamespaceMapping {
		work.Source = source
	}
	if !mayHold(backup.Spec.IncludedNamespaces, work.Source) {
		return unusable("Velero Backup %s does not hold namespace %s; name the one that it holds in namespaceMapping", name, work.Source), nil
	}
	namespace, err := claims.Read(ctx, run.Client, here)
	if err != nil {
		return engines.Result{}, err
	}
	instances, failure, err := work.choose(ctx, run, p, backup, namespace)
	if err == nil && failure == nil && p.wantsVolumes() {
		failure, err = r.checkVolumes(ctx, run, p, &work, backup, namespace, instances)
	}
	if err != nil {
		return engines.Result{}, err
	}
	if failure != nil {
		return *failure, nil
	}
	result := status{}.result(restoreKind, run.ObjectName())
	result.EngineRef = r.ref(restoreKind, run.ObjectName())
	result.Outputs = map[string]string{"restoreName": run.ObjectName()}
	result.Checkpoint = work
	return result, nil
}

func unusable(format string, args ...any) engines.Result {
	return engines.Report(engines.Failed, claims.ReasonBackupNotUsable, format, args...)
}

// mayHold reports whether a Backup's namespaces can include one. A glob is given the benefit of the doubt.
func mayHold(included []string, namespace string) bool {
	return len(included) == 0 || slices.ContainsFunc(included, func(entry string) bool {
		return entry == namespace || strings.ContainsAny(entry, "*?[{")
	})
}

// choose sets the plan's selectors and claims, and returns the applications that it covers.
// A backup without a record is taken to hold what the namespace has, or lacks, now.
func (w *plan) choose(ctx context.Context, run engines.Run, p restoreParameters, backup *backupObject, namespace *claims.Namespace) ([]claims.InstanceRecord, *engines.Result, error) {
	record := claims.ReadRecord(backup)
	w.Recorded = record != nil && originOf(backup).namespace == w.Source
	if !w.Recorded {
		instance := namespace.RecordInstance(run.Target)
		all := sets.New(instance.Claims...).Insert(namespace.Application(run.Target).Missing...)
		instance.Claims = sets.List(all)
		for _, claim := range namespace.Claims {
			all.Insert(claim.Name)
		}
		record = &claims.Record{Instances: []claims.InstanceRecord{instance}}
		for _, name := range sets.List(all) {
			record.Claims = append(record.Claims, claims.ClaimRecord{Name: name})
		}
	}
	if p.Scope == scopeNamespace {
		w.Selectors = namespaceSelectors()
		if p.wantsVolumes() {
			w.Claims = record.ClaimNames()
		}
		return record.Instances, nil, nil
	}
	instance := record.Instance(run.Target.Name)
	if instance == nil && w.Source != run.Operation.Namespace {
		// A copy's target need not have the name of its original.
		instance = record.Instance(backup.Labels[appsv1alpha1.InstanceLabel])
	}
	if instance == nil {
		return nil, new(unusable("Velero Backup %s was taken when the namespace had no instance %s", backup.Name, run.Target.Name)), nil
	}
	var siblings appsv1alpha1.ApplicationInstanceList
	if err := run.Client.List(ctx, &siblings, client.InNamespace(run.Operation.Namespace)); err != nil {
		return nil, nil, fmt.Errorf("listing instances: %w", err)
	}
	for _, sibling := range siblings.Items {
		if sibling.Name != run.Target.Name && sibling.Spec.Release != nil && sibling.Spec.Release.Name == instance.Release {
			return nil, new(unusable("the backup's objects are those of release %s, which here is instance %s's; make that the target", instance.Release, sibling.Name)), nil
		}
	}
	w.Selectors = applicationSelectors(instance)
	if p.wantsVolumes() {
		w.Claims = instance.Claims
	}
	return []claims.InstanceRecord{*instance}, nil, nil
}

// checkVolumes refuses the restores after which Velero would say Completed with
// the data not back, and those that would hang and hold up every tenant's.
func (r restore) checkVolumes(ctx context.Context, run engines.Run, p restoreParameters, work *plan, backup *backupObject, namespace *claims.Namespace, instances []claims.InstanceRecord) (*engines.Result, error) {
	if captured, known := backup.Annotations[capturedAnnotation]; known {
		if lacking := sets.New(work.Claims...).Delete(strings.Split(captured, ",")...); lacking.Len() > 0 {
			return new(engines.Report(engines.Failed, claims.ReasonVolumesMissed,
				"Velero Backup %s holds no data of %s; nothing was changed: choose another backup, or set restorePVs to false to restore objects only",
				backup.Name, claims.Join(sets.List(lacking)))), nil
		}
	}
	if existing := slices.DeleteFunc(slices.Clone(work.Claims), func(name string) bool { return namespace.Claim(name) == nil }); len(existing) > 0 && !p.InPlace {
		return new(claims.Exists(existing, "or restore into another namespace")), nil
	}
	transfers, err := r.transfers(ctx, run.Client, backupKind, backup.Name)
	if err != nil {
		return nil, err
	}
	blockers := sets.New[string]()
	for _, t := range transfers {
		if t.Kind != podVolumeBackupKind.Kind || !t.completed() || t.source().Namespace != work.Source {
			continue
		}
		if t.Status.SnapshotID == "" {
			if t.source().Name != "" {
				work.Empty = append(work.Empty, t.source().Name)
			}
			continue
		}
		blockers.Insert(blocking(t, work, namespace, instances)...)
	}
	if p.InPlace {
		return work.checkInPlace(backup, transfers, namespace, &instances[0]), nil
	}
	if blockers.Len() > 0 {
		return new(engines.Report(engines.Failed, reasonWorkloadExists,
			"a file-system restore fills only Pods that Velero creates, and %s would prevent that; nothing was changed: set inPlace, or suspend the instance, delete %s (scaling to zero is not enough) and restore again",
			claims.Join(sets.List(blockers)), engines.Plural(blockers.Len(), "that", "these"))), nil
	}
	return nil, nil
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
