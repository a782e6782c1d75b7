package restorepoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// maxInGroup keeps a tenant who forges records from filling our store.
const maxInGroup = 2000

// cluster is what the controllers work with.
type cluster struct {
	archives archive.Set
	// cache holds points and namespaces.
	cache        client.Reader
	live         client.Client
	served       func(schema.GroupVersionKind) bool
	ownNamespace string
	clock        clock.PassiveClock
}

// read returns a group's backups, or archive.ErrUnavailable.
func (c cluster) read(ctx context.Context, held archive.Archive, cached client.Reader, group string) ([]archive.Backup, error) {
	if api := held.Layout().API; !c.served(api) {
		return nil, fmt.Errorf("%w: the cluster doesn't serve %s", archive.ErrUnavailable, api.GroupKind())
	}
	return held.Read(ctx, archive.Readers{Live: c.live, Cached: cached, ControllerNamespace: c.ownNamespace}, group)
}

type reconciler struct {
	cluster
	cached  client.Reader
	secrets secretUsers
}

// pass is one reconciliation of one group.
type pass struct {
	*reconciler
	group   reconcile.Request
	archive archive.Archive
	// room is how many more points the group may have.
	room int
	// known holds the Secrets that have been read. One that doesn't exist is nil.
	known map[client.ObjectKey]*corev1.Secret
	wake  time.Duration
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	held := r.archives.Of(opsv1alpha1.OperationEngine(request.Namespace))
	if held == nil || request.Name == "" {
		return reconcile.Result{}, nil
	}
	r.secrets.forget(request)
	p := &pass{reconciler: r, group: request, archive: held, known: map[client.ObjectKey]*corev1.Secret{}}
	if err := p.run(ctx); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.wake}, nil
}

func (p *pass) run(ctx context.Context) error {
	// The points are read before the backups, so that a backup which is found missing went after its point was made.
	var list opsv1alpha1.RestorePointList
	if err := p.cache.List(ctx, &list, client.MatchingFields{groupIndex: p.group.String()}); err != nil {
		return err
	}
	p.room = maxInGroup - len(list.Items)
	points := map[string][]*opsv1alpha1.RestorePoint{}
	for i, point := range list.Items {
		points[point.Name] = append(points[point.Name], &list.Items[i])
	}
	backups, readErr := p.read(ctx, p.archive, p.cached, p.group.Name)
	// A kind that is missing although its engine is served is an error like any other: it is logged, and tried again.
	if readErr != nil && !errors.Is(readErr, archive.ErrUnavailable) {
		return readErr
	}
	// One backup's trouble holds up no other.
	var errs []error
	for i, backup := range backups {
		errs = append(errs, p.settle(p.follow(ctx, &backups[i], points[backup.Name])))
		delete(points, backup.Name)
	}
	for _, point := range slices.Concat(slices.Collect(maps.Values(points))...) {
		if readErr != nil {
			errs = append(errs, p.settle(p.awaitEngine(ctx, point, readErr)))
		} else {
			errs = append(errs, p.settle(p.remove(ctx, point)))
		}
	}
	return errors.Join(errs...)
}

// settle drops an error that says only that a cache was behind. The newer object's event comes sooner than the next try.
func (p *pass) settle(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		p.wakeAfter(time.Second)
		return nil
	}
	return err
}

// follow gives a backup its one point. The existing ones have its name, in any namespace.
func (p *pass) follow(ctx context.Context, backup *archive.Backup, existing []*opsv1alpha1.RestorePoint) error {
	home, err := p.place(ctx, backup.Status.Source, existing)
	if err != nil {
		return err
	}
	var point *opsv1alpha1.RestorePoint
	if i := slices.IndexFunc(existing, func(e *opsv1alpha1.RestorePoint) bool { return isAt(e, home) && standsFor(e, backup) }); i >= 0 {
		point = existing[i]
		existing = slices.Delete(existing, i, i+1)
	}
	if point != nil && point.DeletionTimestamp != nil {
		return p.finalize(ctx, point)
	}
	if isChanged, err := p.matchPin(ctx, backup, point, existing); isChanged || err != nil {
		// The expiry has changed too, and that of the backup's neighbours.
		p.wakeAfter(time.Second)
		return err
	}
	if point != nil && (home == nil || p.hasExpired(backup.Status.ExpiresAt)) {
		existing, point = append(existing, point), nil
	}
	for _, stray := range existing {
		if err := p.forget(ctx, stray); err != nil {
			return err
		}
	}
	switch {
	case home == nil || p.hasExpired(backup.Status.ExpiresAt):
		return nil
	case point == nil:
		return p.create(ctx, backup, home)
	}
	status, err := p.statusOf(ctx, backup, point)
	if err != nil {
		return err
	}
	return p.save(ctx, point, status)
}

func standsFor(point *opsv1alpha1.RestorePoint, backup *archive.Backup) bool {
	own, source := point.Status.Source, backup.Status.Source
	return own.Namespace == source.Namespace && own.NamespaceUID == source.NamespaceUID &&
		own.Instance == source.Instance && own.OperationUID == source.OperationUID
}

// hasExpired goes by the clock, as Velero collects only once an hour. It asks for a pass at an expiry that is yet to come.
func (p *pass) hasExpired(expiry *metav1.Time) bool {
	if expiry == nil {
		return false
	}
	left := expiry.Sub(p.clock.Now())
	if left > 0 {
		p.wakeAfter(min(left, 24*time.Hour))
	}
	return left <= 0
}

func (p *pass) create(ctx context.Context, backup *archive.Backup, home *corev1.Namespace) error {
	if p.room--; p.room < 0 {
		if p.room == -1 {
			log.FromContext(ctx).Info("No more of this group's backups are listed", "limit", maxInGroup)
		}
		return nil
	}
	point := &opsv1alpha1.RestorePoint{
		// Brought back by Velero, a point would have no status, and be refused.
		ObjectMeta: metav1.ObjectMeta{
			Namespace: home.Name, Name: backup.Name, Generation: 1, Labels: map[string]string{opsv1alpha1.ExcludeFromBackupLabel: "true"},
		},
		Spec:   opsv1alpha1.RestorePointSpec{Pinned: backup.IsPinned, DeletionPolicy: opsv1alpha1.DeletionPolicyRetain},
		Status: opsv1alpha1.RestorePointStatus{NamespaceUID: home.UID},
	}
	var err error
	if point.Status, err = p.statusOf(ctx, backup, point); err != nil {
		return err
	}
	if err := p.live.Create(ctx, point); !apierrors.IsAlreadyExists(err) {
		return err
	}
	// Either the cache is behind, or a forged record has taken the name for now.
	p.wakeAfter(time.Minute)
	return nil
}

// awaitEngine keeps a point whose engine can't say whether the backup exists, for as long as it may.
func (p *pass) awaitEngine(ctx context.Context, point *opsv1alpha1.RestorePoint, why error) error {
	home, err := p.place(ctx, point.Status.Source, []*opsv1alpha1.RestorePoint{point})
	if err != nil {
		return err
	}
	// If the backup turns up again, so does a point.
	if point.DeletionTimestamp != nil || !isAt(point, home) || !point.Spec.Pinned && p.hasExpired(point.Status.ExpiresAt) {
		return p.forget(ctx, point)
	}
	status := *point.Status.DeepCopy()
	p.setCondition(&status, archive.Verdict(metav1.ConditionFalse, archive.ReasonEngineUnavailable, "%v.", why))
	return p.save(ctx, point, status)
}

func (p *pass) wakeAfter(delay time.Duration) {
	if p.wake == 0 || delay < p.wake {
		p.wake = delay
	}
}
