package velero

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const reasonClassNotFound = "SnapshotClassNotFound"

type backup struct {
	velero
}

func (b backup) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	_, result, err := b.build(ctx, run)
	return result, err
}

func (b backup) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, result, err := b.build(ctx, run)
	if object == nil {
		return result, err
	}
	if err := run.IgnoreRepeated(ctx, engines.Create(ctx, run.Client, backupKind, object), backupKind, object); err != nil {
		return claims.Refused("Velero Backup", object.Name, err)
	}
	return result, nil
}

// build returns the Backup to create and a Result that announces it, or only a failure.
func (b backup) build(ctx context.Context, run engines.Run) (*backupObject, engines.Result, error) {
	var p backupParameters
	if err := run.Parameters(&p); err != nil {
		return nil, engines.Result{}, err
	}
	annotations, err := describe(ctx, run)
	if err != nil {
		return nil, engines.Result{}, err
	}
	timeout := run.Operation.Status.Admitted.Timeout.Value()
	annotations[podVolumeTimeoutAnnotation] = timeout.String()
	if p.SnapshotClassName != "" {
		var class snapshotv1.VolumeSnapshotClass
		err := run.Client.Get(ctx, client.ObjectKey{Name: p.SnapshotClassName}, &class)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			return nil, engines.Report(engines.Failed, reasonClassNotFound, "snapshotClassName: there is no VolumeSnapshotClass %s", p.SnapshotClassName), nil
		}
		if err != nil {
			return nil, engines.Result{}, fmt.Errorf("reading VolumeSnapshotClass %s: %w", p.SnapshotClassName, err)
		}
		annotations[snapshotClassPrefix+strings.ToLower(class.Driver)] = class.Name
	}
	object := &backupObject{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: run.ObjectName(), Labels: run.Labels(), Annotations: annotations},
		Spec: backupSpec{
			// An empty list would mean every namespace.
			IncludedNamespaces:       []string{run.Operation.Namespace},
			IncludedResources:        p.Included,
			ExcludedResources:        append(p.Excluded, operationsResource),
			StorageLocation:          p.StorageLocation,
			SnapshotVolumes:          p.SnapshotVolumes,
			SnapshotMoveData:         p.SnapshotMoveData,
			DefaultVolumesToFsBackup: p.DefaultVolumesToFsBackup,
			ItemOperationTimeout:     &metav1.Duration{Duration: timeout},
		},
	}
	if ttl, valid := parseTTL(p.TTL); valid {
		object.Spec.TTL = &metav1.Duration{Duration: ttl}
	}
	result := object.Status.result(backupKind, object.Name)
	result.EngineRef = b.ref(backupKind, object.Name)
	result.Outputs = map[string]string{"backupName": object.Name}
	return object, result, nil
}

// describe returns the annotations that say where a backup is from and what it is of.
// Velero uploads them with it, so they outlive the Operation and the cluster.
func describe(ctx context.Context, run engines.Run) (map[string]string, error) {
	var home corev1.Namespace
	if err := run.Client.Get(ctx, client.ObjectKey{Name: run.Operation.Namespace}, &home); err != nil {
		return nil, fmt.Errorf("reading the namespace: %w", err)
	}
	var instances appsv1alpha1.ApplicationInstanceList
	if err := run.Client.List(ctx, &instances, client.InNamespace(home.Name)); err != nil {
		return nil, fmt.Errorf("listing instances: %w", err)
	}
	namespace, err := claims.Read(ctx, run.Client, home.Name)
	if err != nil {
		return nil, err
	}
	record := claims.Record{Instances: []claims.InstanceRecord{namespace.RecordInstance(run.Target)}}
	for _, instance := range instances.Items {
		if instance.Name != run.Target.Name {
			record.Instances = append(record.Instances, namespace.RecordInstance(&instance))
		}
	}
	for _, claim := range namespace.Claims {
		// A claim that a controller owns, such as a Pod's scratch space or a mover's cache, is its to make again.
		ofInstance := slices.ContainsFunc(record.Instances, func(i claims.InstanceRecord) bool { return slices.Contains(i.Claims, claim.Name) })
		if ofInstance || visible(&claim) && metav1.GetControllerOf(&claim) == nil {
			record.Claims = append(record.Claims, claims.RecordClaim(&claim))
		}
	}
	annotations, err := record.Annotations()
	if err != nil {
		return nil, err
	}
	annotations[namespaceUIDAnnotation] = string(home.UID)
	return annotations, nil
}

func (b backup) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	object, err := find[backupObject](ctx, b.velero, run.Client, backupKind, run.ObjectName())
	if err != nil {
		return engines.Result{}, err
	}
	if object == nil || !run.Owns(object) {
		return engines.Vanished("Velero Backup", run.ObjectName()), nil
	}
	result := object.Status.resultAt(backupKind, object.ObjectMeta, run.Clock.Now())
	if object.Status.Phase != phaseCompleted && object.Status.Phase != phasePartiallyFailed {
		return result, nil
	}
	record := claims.ReadRecord(object)
	if record == nil || record.Instance(run.Operation.Spec.TargetRef.Name) == nil {
		return engines.Report(engines.Failed, claims.ReasonVolumesMissed,
			"Velero Backup %s has lost annotation %s, so its volumes can't be counted", object.Name, claims.RecordAnnotation), nil
	}
	taken, err := b.audit(ctx, run, object)
	if err != nil {
		return engines.Result{}, err
	}
	if err := noteCaptured(ctx, run.Client, object, taken.captured); err != nil {
		return engines.Result{}, err
	}
	expected := taken.expected(record.Instance(run.Operation.Spec.TargetRef.Name).Claims)
	var missed []string
	for _, name := range expected {
		if !taken.captured.Has(name) {
			missed = append(missed, fmt.Sprintf("%s (%s)", name, taken.whyMissed(name)))
		}
	}
	captured := len(expected) - len(missed)
	result.Outputs = map[string]string{"volumesCaptured": strconv.Itoa(captured), "volumesExpected": strconv.Itoa(len(expected))}
	result.Message += fmt.Sprintf(", and holds the data of %d of %s", captured, engines.Count(len(expected), "volume"))
	if len(missed) > 0 {
		result.Message += "; missing: " + claims.Join(missed)
		if result.Outcome == engines.Succeeded {
			result.Outcome, result.Reason = engines.Failed, claims.ReasonVolumesMissed
		}
	}
	if result.Outcome == engines.Failed {
		result = explain(result, taken.transfers)
	}
	return result, nil
}

// noteCaptured lets a Restore know beforehand which claims would come back empty.
func noteCaptured(ctx context.Context, writer client.Writer, object *backupObject, captured sets.Set[string]) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		UID: object.UID, Annotations: map[string]string{capturedAnnotation: strings.Join(sets.List(captured), ",")},
	}})
	if err == nil {
		err = writer.Patch(ctx, engines.Partial(backupKind, object.ObjectMeta), client.RawPatch(types.MergePatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("annotating Velero Backup %s: %w", object.Name, err)
	}
	return nil
}

// visible reports whether Velero finds a volume behind a claim.
func visible(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil && claim.Labels[opsv1alpha1.ExcludeFromBackupLabel] != "true"
}

func (b backup) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return b.stop(ctx, run, backupKind, b.Observe)
}
