package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var lastBackupResult = prometheus.NewDesc("vworkspace_instance_last_backup_result",
	"1 for how an instance's last Backup ended, if one is known.", []string{"namespace", "name", "result"}, nil)

// lastBackups remembers how each instance's last Backup ended, since its Operation may be pruned at once.
// A new process learns it from the Operations that are left, and from the restore points.
type lastBackups struct {
	instances client.Reader

	mutex sync.Mutex
	// endings is keyed by the instance's UID.
	endings map[types.UID]ending
}

type ending struct {
	result opsv1alpha1.OperationPhase
	at     time.Time
	// isOfOperation tells an Operation's own word from what its point suggests.
	isOfOperation bool
}

// supersedes decides a tie in the same way in whichever order the two were seen.
func (e ending) supersedes(other ending) bool {
	switch {
	case !e.at.Equal(other.at):
		return e.at.After(other.at)
	case e.isOfOperation != other.isOfOperation:
		return e.isOfOperation
	default:
		return e.result == opsv1alpha1.PhaseFailed || other.result == opsv1alpha1.PhaseCancelled
	}
}

// follow has the informers report to it for as long as they run.
func (l *lastBackups) follow(ctx context.Context, informers cache.Informers) error {
	observer := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { l.observe(ctx, object) },
		UpdateFunc: func(_, object any) { l.observe(ctx, object) },
	}
	for object, handler := range map[client.Object]toolscache.ResourceEventHandler{
		&opsv1alpha1.Operation{}:            observer,
		&opsv1alpha1.RestorePoint{}:         observer,
		&appsv1alpha1.ApplicationInstance{}: toolscache.ResourceEventHandlerFuncs{DeleteFunc: l.forget},
	} {
		informer, err := informers.GetInformer(ctx, object)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	return nil
}

func (l *lastBackups) observe(ctx context.Context, object any) {
	var key client.ObjectKey
	var seen ending
	switch object := object.(type) {
	case *opsv1alpha1.Operation:
		key, seen = client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.TargetRef.Name}, endingOfOperation(object)
	case *opsv1alpha1.RestorePoint:
		key, seen = client.ObjectKey{Namespace: object.Namespace, Name: object.Status.Source.Instance}, endingOfPoint(object)
	}
	if seen.result == "" {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var instance appsv1alpha1.ApplicationInstance
	err := l.instances.Get(ctx, key, &instance, client.UnsafeDisableDeepCopy)
	// What is older than the instance was a namesake's.
	if err != nil || seen.at.Before(instance.CreationTimestamp.Time) || !seen.supersedes(l.endings[instance.UID]) {
		return
	}
	if l.endings == nil {
		l.endings = map[types.UID]ending{}
	}
	l.endings[instance.UID] = seen
}

func endingOfOperation(op *opsv1alpha1.Operation) ending {
	if op.Spec.Type != opsv1alpha1.TypeBackup || !op.Status.Phase.Terminal() || op.Status.FinishedAt == nil {
		return ending{}
	}
	return ending{result: op.Status.Phase, at: op.Status.FinishedAt.Time, isOfOperation: true}
}

// endingOfPoint goes by when the backup was begun, so its own Operation, which ended later, has the last word.
func endingOfPoint(point *opsv1alpha1.RestorePoint) ending {
	restorable := meta.FindStatusCondition(point.Status.Conditions, opsv1alpha1.ConditionRestorable)
	if restorable == nil || point.Status.TakenAt == nil {
		return ending{}
	}
	switch restorable.Reason {
	case archive.ReasonAvailable:
		return ending{result: opsv1alpha1.PhaseSucceeded, at: point.Status.TakenAt.Time}
	case archive.ReasonFailed, archive.ReasonVolumesMissed:
		return ending{result: opsv1alpha1.PhaseFailed, at: point.Status.TakenAt.Time}
	default:
		return ending{}
	}
}

func (l *lastBackups) forget(object any) {
	if missed, wasMissed := object.(toolscache.DeletedFinalStateUnknown); wasMissed {
		object = missed.Obj
	}
	if instance, isInstance := object.(*appsv1alpha1.ApplicationInstance); isInstance {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		delete(l.endings, instance.UID)
	}
}

// resultOf is empty for an instance of which no Backup is known.
func (l *lastBackups) resultOf(instance *appsv1alpha1.ApplicationInstance) opsv1alpha1.OperationPhase {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.endings[instance.UID].result
}
