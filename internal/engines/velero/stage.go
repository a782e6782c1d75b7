package velero

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// stager fills new volumes with one Velero Restore into the Area's namespace. Rules replace
// all that it restores there, so that nothing of the tenant's runs. For each claim:
//
//	Files:     the Area provisions the claim, and Velero fills it through a helper Pod.
//	Snapshot:  Velero restores the VolumeSnapshot, and the Area provisions a volume from it.
//	DataMover: Velero creates the claim as the Area describes it and fills it, and the Area adopts it.
type stager struct {
	velero
}

var _ staging.Source = stager{}

// stagingName is that of the Velero Restore that stages, and of its rules.
func stagingName(run engines.Run) string {
	return run.ObjectName("staged")
}

// Fill implements staging.Source.
func (s stager) Fill(ctx context.Context, run engines.Run, area staging.Area) (engines.Result, error) {
	var work stagePlan
	if err := run.Checkpoint(&work); err != nil {
		return engines.Result{}, err
	}
	result, err := s.fill(ctx, run, &work, area)
	result.Checkpoint = work
	return result, err
}

func (s stager) fill(ctx context.Context, run engines.Run, work *stagePlan, area staging.Area) (engines.Result, error) {
	area = work.withRoom(area)
	object, err := find[restoreObject](ctx, s.velero, run.Client, restoreKind, stagingName(run))
	switch {
	case err != nil:
		return engines.Result{}, err
	case object != nil && run.Owns(object):
		return s.follow(ctx, run, *work, area, object)
	case object != nil || work.IsRequested:
		return engines.Vanished("Velero Restore", stagingName(run)), nil
	}
	// Velero's queue is entered only when nothing else could keep it waiting.
	provisioned, err := area.Each(func(volume staging.Volume) (engines.Result, error) {
		if method := work.claim(volume.Claim).Method; method != inFiles && method != inNothing {
			return engines.Result{Outcome: engines.Succeeded}, nil
		}
		return area.ProvisionAs(ctx, run, volume, volume.Claim)
	})
	needsVelero := work.uses(inFiles) || work.uses(inSnapshot) || work.uses(inUpload)
	if err != nil || provisioned.Outcome != engines.Succeeded || !needsVelero {
		return provisioned, err
	}
	result, err := s.request(ctx, run, *work, area)
	work.IsRequested = result.Outcome == engines.Running
	return result, err
}

// request creates the Velero Restore, and what it needs.
func (s stager) request(ctx context.Context, run engines.Run, work stagePlan, area staging.Area) (engines.Result, error) {
	backup, err := find[backupObject](ctx, s.velero, run.Client, backupKind, work.Backup)
	switch {
	case err != nil:
		return engines.Result{}, err
	case backup == nil || backup.UID != work.BackupUID:
		return backupNotFound(work.Backup), nil
	}
	copies, err := s.copiesIn(ctx, run.Client, work.Backup, work.Source)
	if err != nil {
		return engines.Result{}, err
	}
	for _, name := range placeholderNames(run, work) {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: area.Namespace, Name: name}, Spec: placeholderSpec()}
		if err := run.Client.Create(ctx, claim, client.FieldOwner(appsv1alpha1.ManagedByOperator)); client.IgnoreAlreadyExists(err) != nil {
			return claims.Refused("the placeholder claim", name, err)
		}
	}
	object := s.newRestore(run, stagingName(run), work.Backup, work.Source, area.Namespace)
	spec, rules := &object.Spec, append(podRules(run, work, area, copies), claimRules(run, work, area)...)
	spec.IncludedResources = []string{claimsResource}
	if work.uses(inFiles) {
		// Older Veleros restore files only if the filters include volumes too. Yet none may come back, or be bound again.
		spec.IncludedResources = append(spec.IncludedResources, podsResource, volumesResource)
		rules = append(rules, volumeRules(run)...)
	}
	if !work.uses(inSnapshot) {
		spec.IncludeClusterResources = new(false)
	}
	if work.uses(inSnapshot) {
		// Older Veleros restore a claim's snapshot only if the filters include it.
		spec.IncludedResources = append(spec.IncludedResources,
			"volumesnapshots.snapshot.storage.k8s.io", "volumesnapshotcontents.snapshot.storage.k8s.io")
		spec.ExistingResourcePolicy = policyUpdate
	}
	if err := s.storeRules(ctx, run, object, rules); err != nil {
		return claims.Refused("ConfigMap", object.Name, err)
	}
	return s.create(ctx, run, object)
}

// Dismantle implements staging.Source. A Restore that has ended is kept, with its log, until the Operation is deleted.
func (s stager) Dismantle(ctx context.Context, run engines.Run, area staging.Area) (engines.Result, error) {
	fetch, err := s.dismantle(ctx, run, area, fetchName(run))
	if err != nil {
		return engines.Result{}, err
	}
	result, err := s.dismantle(ctx, run, area, stagingName(run))
	if fetch.Outcome == engines.Running {
		return fetch, err
	}
	return result, err
}

// dismantle ends one Velero Restore into the Area's namespace.
func (s stager) dismantle(ctx context.Context, run engines.Run, area staging.Area, name string) (engines.Result, error) {
	object, err := find[restoreObject](ctx, s.velero, run.Client, restoreKind, name)
	if err != nil && !meta.IsNoMatchError(err) {
		return engines.Result{}, err
	}
	if object != nil && run.Owns(object) {
		if result, err := s.abandon(ctx, run, object, area.Namespace); err != nil || result.Outcome == engines.Running {
			return result, err
		}
		if run.Operation.DeletionTimestamp != nil {
			if err := deleteRestore(ctx, run.Client, object); err != nil {
				return engines.Result{}, err
			}
		}
	}
	return engines.Report(engines.Succeeded, "", "Velero Restore %s writes nothing more", name), s.deleteRules(ctx, run.Client, name)
}
