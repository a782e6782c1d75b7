package restorepoint

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The indexes of RestorePoints.
const (
	groupIndex     = "point.group"
	engineIndex    = "point.engine"
	sourceIndex    = "point.sourceNamespace"
	instanceIndex  = "point.instance"
	operationIndex = "point.operation"
)

func indexes(archives archive.Set) map[string]client.IndexerFunc {
	by := func(key func(*opsv1alpha1.RestorePointStatus) string) client.IndexerFunc {
		return func(object client.Object) []string {
			point, _ := object.(*opsv1alpha1.RestorePoint)
			return []string{key(&point.Status)}
		}
	}
	return map[string]client.IndexerFunc{
		groupIndex:     by(func(s *opsv1alpha1.RestorePointStatus) string { return requestOf(archives, s).String() }),
		engineIndex:    by(func(s *opsv1alpha1.RestorePointStatus) string { return string(s.Engine) }),
		sourceIndex:    by(func(s *opsv1alpha1.RestorePointStatus) string { return s.Source.Namespace }),
		instanceIndex:  by(func(s *opsv1alpha1.RestorePointStatus) string { return s.Source.Instance }),
		operationIndex: by(func(s *opsv1alpha1.RestorePointStatus) string { return string(s.Source.OperationUID) }),
	}
}

// requestFor names a group of an engine's backups.
func requestFor(engine opsv1alpha1.OperationEngine, group string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: string(engine), Name: group}}
}

func requestOf(archives archive.Set, status *opsv1alpha1.RestorePointStatus) reconcile.Request {
	held := archives.Of(status.Engine)
	if held == nil {
		return requestFor(status.Engine, "")
	}
	return requestFor(status.Engine, held.Layout().GroupOf(status))
}

// router finds the groups that an object's change concerns.
type router struct {
	points   client.Reader
	archives archive.Set
}

func (r router) point(_ context.Context, object client.Object) []reconcile.Request {
	point, _ := object.(*opsv1alpha1.RestorePoint)
	return []reconcile.Request{requestOf(r.archives, &point.Status)}
}

func (r router) namespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	return r.by(ctx, sourceIndex, namespace.GetName())
}

func (r router) shelf(ctx context.Context, secret client.Object) []reconcile.Request {
	return r.by(ctx, operationIndex, secret.GetLabels()[bundle.PartLabel])
}

func (r router) by(ctx context.Context, index, value string) []reconcile.Request {
	var points opsv1alpha1.RestorePointList
	if err := r.points.List(ctx, &points, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Could not find the restore points that a change concerns")
	}
	requests := make([]reconcile.Request, len(points.Items))
	for i := range points.Items {
		requests[i] = requestOf(r.archives, &points.Items[i].Status)
	}
	return requests
}

// secretUsers remembers which Secrets each group's points depend on. No point names them all, so no index can tell.
type secretUsers struct {
	mutex   sync.Mutex
	groups  map[client.ObjectKey]sets.Set[reconcile.Request]
	secrets map[reconcile.Request][]client.ObjectKey
}

// add is called before a Secret is read, so that no later change is missed.
func (u *secretUsers) add(group reconcile.Request, secret client.ObjectKey) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.groups == nil {
		u.groups, u.secrets = map[client.ObjectKey]sets.Set[reconcile.Request]{}, map[reconcile.Request][]client.ObjectKey{}
	}
	if u.groups[secret] == nil {
		u.groups[secret] = sets.New[reconcile.Request]()
	}
	u.groups[secret].Insert(group)
	u.secrets[group] = append(u.secrets[group], secret)
}

func (u *secretUsers) forget(group reconcile.Request) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for _, secret := range u.secrets[group] {
		if u.groups[secret].Delete(group).Len() == 0 {
			delete(u.groups, secret)
		}
	}
	delete(u.secrets, group)
}

func (u *secretUsers) groupsUsing(secret client.ObjectKey) []reconcile.Request {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return u.groups[secret].UnsortedList()
}
