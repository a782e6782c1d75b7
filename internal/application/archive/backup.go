package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The reasons of the condition Restorable.
const (
	ReasonAvailable           = "Available"
	ReasonInProgress          = "InProgress"
	ReasonFailed              = "Failed"
	ReasonDeleting            = "Deleting"
	ReasonVolumesMissed       = claims.ReasonVolumesMissed
	ReasonRecordDamaged       = "RecordDamaged"
	ReasonLocationUnavailable = "LocationUnavailable"
	ReasonRepositoryNotFound  = "RepositoryNotFound"
	ReasonEngineUnavailable   = "EngineUnavailable"
	// ReasonUnconfirmed goes with the status Unknown.
	ReasonUnconfirmed = "Unconfirmed"
)

// These bound what a record can put into a point.
const (
	// MaxEntries is the most volumes, images and instances that are listed of one backup.
	MaxEntries = 200
	maxText    = 256
	maxMessage = 1024
	maxBytes   = 1 << 52
)

// Backup is what an engine holds of one instance.
type Backup struct {
	// Name is that of its RestorePoint.
	Name string
	// Status lacks the conditions, and what depends on the point's namespace.
	Status opsv1alpha1.RestorePointStatus
	// Restorable is true until the Archive says otherwise.
	Restorable metav1.Condition
	// Description is nil if there is none that can be trusted.
	Description *bundle.Description
	IsPinned    bool
	// RepositorySecret names a Secret of the namespace that a restore needs, if any.
	RepositorySecret string
}

// New returns the backup of an Operation, from the labels that its objects have.
func New(run engines.Run, engine opsv1alpha1.OperationEngine, labels map[string]string, takenAt metav1.Time) Backup {
	return Backup{
		Name: run.ObjectName(),
		Status: opsv1alpha1.RestorePointStatus{
			Source: opsv1alpha1.RestorePointSource{
				ClusterID: oneline.Of(labels[appsv1alpha1.ClusterIDLabel], maxText), Namespace: run.Operation.Namespace,
				Instance:  labels[appsv1alpha1.InstanceLabel],
				Operation: oneline.Of(run.Operation.Name, maxText), OperationUID: run.Operation.UID,
			},
			Engine: engine, TakenAt: new(takenAt.Rfc3339Copy()),
			Consistency: opsv1alpha1.ConsistencyCrash, Contents: opsv1alpha1.ContentsVolumes,
		},
		Restorable: Verdict(metav1.ConditionTrue, ReasonAvailable, "The backup can be restored."),
	}
}

// IsWellNamed reports whether the names that a record has given a backup are fit for a RestorePoint.
func (b *Backup) IsWellNamed() bool {
	source := b.Status.Source
	isUID := func(uid string) bool { return uid != "" && len(validation.IsValidLabelValue(uid)) == 0 }
	return IsName(b.Name) && IsName(source.Instance) && len(validation.IsDNS1123Label(source.Namespace)) == 0 &&
		isUID(string(source.NamespaceUID)) && isUID(string(source.OperationUID)) && !b.Status.TakenAt.IsZero()
}

// IsName reports whether an object can have a name.
func IsName(text string) bool {
	return len(validation.IsDNS1123Subdomain(text)) == 0
}

// Verdict returns a condition Restorable.
func Verdict(status metav1.ConditionStatus, reason, format string, args ...any) metav1.Condition {
	message := oneline.Of(fmt.Sprintf(format, args...), maxMessage)
	return metav1.Condition{Type: opsv1alpha1.ConditionRestorable, Status: status, Reason: reason, Message: message}
}

// Refuse says why a backup can't be restored, unless an earlier call has.
func (b *Backup) Refuse(reason, format string, args ...any) {
	if b.Restorable.Status != metav1.ConditionFalse {
		b.Restorable = Verdict(metav1.ConditionFalse, reason, format, args...)
	}
}

// Doubt says why nobody can tell whether a backup can be restored, unless it is known that it can't.
func (b *Backup) Doubt(format string, args ...any) {
	if b.Restorable.Status == metav1.ConditionTrue {
		b.Restorable = Verdict(metav1.ConditionUnknown, ReasonUnconfirmed, format, args...)
	}
}

// SetChart takes the chart from a record, which may be nil. It returns the instance's entry, and refuses a backup that has none.
func (b *Backup) SetChart(record *claims.Record) *claims.InstanceRecord {
	var instance *claims.InstanceRecord
	if record != nil {
		instance = record.Instance(b.Status.Source.Instance)
	}
	if instance == nil || slices.ContainsFunc(instance.Claims, func(name string) bool { return !IsName(name) }) {
		b.Refuse(ReasonRecordDamaged, "The record of what the backup holds is missing or damaged.")
		return nil
	}
	if instance.Chart != "" {
		b.Status.Chart = &opsv1alpha1.RestorePointChart{
			Name: oneline.Of(instance.Chart, maxText), Version: oneline.Of(instance.ChartVersion, maxText),
			Release: oneline.Of(instance.Release, maxText),
		}
	}
	return instance
}

// AddVolume lists a claim. The size is that of its data, or nil if only the claim's own is known.
func (b *Backup) AddVolume(claim claims.ClaimRecord, size *int64) {
	if !IsName(claim.Name) || len(b.Status.Volumes) == MaxEntries {
		return
	}
	bytes := min(max(ptr.Deref(size, claim.Size.Value()), 0), maxBytes)
	b.Status.SizeBytes += bytes
	b.Status.Volumes = append(b.Status.Volumes, opsv1alpha1.RestorePointVolume{
		Name: claim.Name, SizeBytes: bytes, StorageClassName: oneline.Of(ptr.Deref(claim.StorageClassName, ""), maxText),
	})
}

// Describe adds what a Description says. It takes the results of reading one, and returns the error unless that is about the content.
func (b *Backup) Describe(description *bundle.Description, err error) error {
	if err == nil && description != nil && !Describes(description, b.Status.Source) {
		err = bundle.ErrDamaged
	}
	if bundle.IsUnreadable(err) {
		if b.Restorable.Status == metav1.ConditionTrue {
			b.Restorable.Message = fmt.Sprintf("Only the volumes can be restored: the backup's description of the application %v.", err)
		}
		return nil
	}
	if err != nil || description == nil {
		return err
	}
	b.Description, b.Status.Consistency = description, description.Consistency
	b.Status.Source.Operation = oneline.Of(cmp.Or(description.Source.Operation, b.Status.Source.Operation), maxText)
	b.Status.Source.ClusterID = oneline.Of(description.Source.ClusterID, maxText)
	// A tenant can make snapshots that have a real Backup's label under another name, and so lead to its Description.
	original := &opsv1alpha1.Operation{}
	original.Name, original.UID = description.Source.Operation, description.Source.OperationUID
	if (engines.Run{Operation: original}).ObjectName() == b.Name {
		b.SetOwner(description.Source)
	}
	for _, image := range description.Images[:min(len(description.Images), MaxEntries)] {
		b.Status.Images = append(b.Status.Images, oneline.Of(image, 2*maxText))
	}
	if description.HoldsApplication() {
		b.Status.Contents = opsv1alpha1.ContentsApplication
	}
	return nil
}

// SetOwner takes from a source which instance a backup is of, and the schedule or FleetOperation that took it.
func (b *Backup) SetOwner(from opsv1alpha1.RestorePointSource) {
	bounded := func(uid types.UID) types.UID { return types.UID(oneline.Of(string(uid), maxText)) }
	source := &b.Status.Source
	source.InstanceUID, source.ScheduleUID = bounded(from.InstanceUID), bounded(from.ScheduleUID)
	if IsName(from.FleetOperation) {
		source.FleetOperation, source.FleetOperationUID = from.FleetOperation, bounded(from.FleetOperationUID)
	}
}

// DescribeFromShelf is Describe for an Archive that IsLocal. It reports false for a backup that is to be left out.
func (b *Backup) DescribeFromShelf(ctx context.Context, from Readers) (bool, error) {
	if !b.IsWellNamed() {
		return false, nil
	}
	description, err := from.Shelved(ctx, b.Status.Source)
	if errors.Is(err, ErrForeign) {
		return false, nil
	}
	return true, b.Describe(description, err)
}

// Describes reports whether a Description is of the backup that has a source.
func Describes(description *bundle.Description, source opsv1alpha1.RestorePointSource) bool {
	own := description.Source
	return own.Namespace == source.Namespace && own.NamespaceUID == source.NamespaceUID &&
		own.Instance == source.Instance && own.OperationUID == source.OperationUID
}

// Living returns a namespace, or nil if it is gone or going.
func Living(ctx context.Context, reader client.Reader, name string) (*corev1.Namespace, error) {
	var namespace corev1.Namespace
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &namespace); err != nil || namespace.DeletionTimestamp != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &namespace, nil
}
