package velero

import (
	"context"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const reasonClassNotFound = "SnapshotClassNotFound"

// caveatsAnnotation holds, a line each, what was known at a Backup's start that its last message must say.
const caveatsAnnotation = "ops.vworkspace.io/caveats"

type backup struct {
	velero
}

func (b backup) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	_, _, result, err := b.build(ctx, run)
	return result, err
}

func (b backup) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	// A second capture would not be the one that the Backup describes.
	if existing, err := find[backupObject](ctx, b.velero, run.Client, backupKind, run.ObjectName()); err != nil {
		return engines.Result{}, err
	} else if existing != nil && run.Owns(existing) {
		return b.announceBackup(existing.Name), nil
	}
	result, err := b.start(ctx, run)
	if err == nil && result.Outcome == engines.Failed {
		err = b.removeAids(ctx, run)
	}
	return result, err
}

func (b backup) start(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, chosen, result, err := b.build(ctx, run)
	if object == nil {
		return result, err
	}
	if failure, err := mark(ctx, run, chosen); err != nil || failure.Outcome == engines.Failed {
		return failure, err
	}
	if err := describe(ctx, run, chosen, object); err != nil {
		return engines.Result{}, err
	}
	if err := carry(ctx, run, chosen, object); err != nil {
		return engines.Result{}, err
	}
	if chosen.needsPolicy {
		policy := b.policy(run)
		if err := run.Client.Create(ctx, policy, client.FieldOwner(appsv1alpha1.ManagedByOperator)); client.IgnoreAlreadyExists(err) != nil {
			return claims.Refused("ConfigMap", policy.Name, err)
		}
		object.Spec.ResourcePolicy = &corev1.TypedLocalObjectReference{Kind: "configmap", Name: policy.Name}
	}
	if err := run.IgnoreRepeated(ctx, engines.Create(ctx, run.Client, backupKind, object), backupKind, object); err != nil {
		return claims.Refused("Velero Backup", object.Name, err)
	}
	return result, nil
}

// build returns the Backup to create, what it selects and a Result that announces it, or only a failure. It changes nothing.
func (b backup) build(ctx context.Context, run engines.Run) (*backupObject, *selection, engines.Result, error) {
	var p backupParameters
	if err := run.Parameters(&p); err != nil {
		return nil, nil, engines.Result{}, err
	}
	timeout := &metav1.Duration{Duration: run.Operation.Status.Admitted.Timeout.Value()}
	annotations := map[string]string{podVolumeTimeoutAnnotation: timeout.Duration.String()}
	if isOfFleet(run.Operation) {
		annotations[fixedMethodAnnotation] = "true"
	}
	if p.SnapshotClassName != "" {
		var class snapshotv1.VolumeSnapshotClass
		err := run.Client.Get(ctx, client.ObjectKey{Name: p.SnapshotClassName}, &class)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			return nil, nil, engines.Report(engines.Failed, reasonClassNotFound,
				"snapshotClassName: there is no VolumeSnapshotClass %s", p.SnapshotClassName), nil
		}
		if err != nil {
			return nil, nil, engines.Result{}, fmt.Errorf("reading VolumeSnapshotClass %s: %w", p.SnapshotClassName, err)
		}
		annotations[snapshotClassPrefix+strings.ToLower(class.Driver)] = class.Name
	}
	chosen, err := selectContents(ctx, run, p)
	if err != nil {
		return nil, nil, engines.Result{}, err
	}
	if failure := chosen.checkVolumes(); failure != nil {
		return nil, nil, *failure, nil
	}
	aggregated, err := chosen.excludeAggregated(ctx, run)
	if err != nil {
		return nil, nil, engines.Result{}, err
	}
	object := &backupObject{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: run.ObjectName(), Labels: run.Labels(), Annotations: annotations},
		Spec: backupSpec{
			// An empty list would mean every namespace.
			IncludedNamespaces:       []string{run.Operation.Namespace},
			IncludedResources:        p.Included,
			ExcludedResources:        slices.Concat(p.Excluded, []string{operationsResource}, aggregated),
			OrLabelSelectors:         chosen.selectors,
			StorageLocation:          p.StorageLocation,
			SnapshotVolumes:          p.SnapshotVolumes,
			SnapshotMoveData:         p.SnapshotMoveData,
			DefaultVolumesToFsBackup: p.DefaultVolumesToFsBackup,
			ItemOperationTimeout:     timeout,
			CSISnapshotTimeout:       timeout,
		},
	}
	if ttl, isSet := ttlOf(run.Operation); isSet {
		object.Spec.TTL = &metav1.Duration{Duration: ttl}
	}
	return object, chosen, b.announceBackup(object.Name), nil
}

// announceBackup reports a Backup that Velero has not begun.
func (b backup) announceBackup(name string) engines.Result {
	result := status{}.result(backupKind, name)
	result.EngineRef = b.ref(backupKind, name)
	result.Outputs = map[string]string{"backupName": name}
	return result
}

// removeAids deletes what exists only for Velero to read: the parts, and the volume policy.
func (b backup) removeAids(ctx context.Context, run engines.Run) error {
	if _, err := removeParts(ctx, run); err != nil {
		return err
	}
	return b.deletePolicy(ctx, run)
}

// describe adds the annotations that say where a backup is from and what it is of.
// Velero uploads them with it, so they outlive the Operation and the cluster.
func describe(ctx context.Context, run engines.Run, chosen *selection, object *backupObject) error {
	var home corev1.Namespace
	if err := run.Client.Get(ctx, client.ObjectKey{Name: run.Operation.Namespace}, &home); err != nil {
		return fmt.Errorf("reading the namespace: %w", err)
	}
	record := claims.Record{Instances: []claims.InstanceRecord{chosen.target}}
	isWholeNamespace := chosen.Scope != scopeApplication
	if isWholeNamespace {
		var instances appsv1alpha1.ApplicationInstanceList
		if err := run.Client.List(ctx, &instances, client.InNamespace(home.Name)); err != nil {
			return fmt.Errorf("listing instances: %w", err)
		}
		for _, instance := range instances.Items {
			if instance.Name != run.Target.Name {
				record.Instances = append(record.Instances, chosen.namespace.RecordInstance(&instance))
			}
		}
	}
	for _, claim := range chosen.namespace.Claims {
		// A claim that a controller owns, such as a Pod's scratch space or a mover's cache, is its to make again.
		ofInstance := slices.ContainsFunc(record.Instances, func(i claims.InstanceRecord) bool { return slices.Contains(i.Claims, claim.Name) })
		if ofInstance || isWholeNamespace && visible(&claim) && metav1.GetControllerOf(&claim) == nil {
			record.Claims = append(record.Claims, claims.RecordClaim(&claim))
		}
	}
	annotations, err := record.Annotations()
	if err != nil {
		return err
	}
	object.Annotations[claims.RecordAnnotation] = annotations[claims.RecordAnnotation]
	object.Annotations[namespaceUIDAnnotation] = string(home.UID)
	addCaveats(object.Annotations, chosen.caveats...)
	return nil
}
