// Package archive defines how an engine tells which backups it holds. RestorePoints are made from that.
package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// PinnedAnnotation marks the engine's objects of a pinned backup, so that the pin outlives our store.
const PinnedAnnotation = "ops.vworkspace.io/pinned"

// ErrUnavailable means that an engine can't tell just now which backups it holds.
var ErrUnavailable = errors.New("the engine is not ready")

// Archive is the backups of one engine. They are read in groups, and a group has a name.
type Archive interface {
	// Layout says where the backups are.
	Layout() Layout
	// Read returns a group's backups. Whatever it leaves out is gone. A record that is forged or damaged is no error.
	Read(ctx context.Context, from Readers, group string) ([]Backup, error)
	// Description returns nil if a point's backup has none. The server calls it too.
	Description(ctx context.Context, from Readers, point *opsv1alpha1.RestorePoint) (*bundle.Description, error)
	// Pin stops a backup's expiry, or lets it go on, and notes which in PinnedAnnotation.
	Pin(ctx context.Context, writer client.Client, backup *Backup, isPinned bool) error
	// Delete is the engine's Cleanup, for a Run that stands in for the backup's Operation.
	Delete(ctx context.Context, run engines.Run) (engines.Result, error)
}

// Layout describes an Archive.
type Layout struct {
	Engine opsv1alpha1.OperationEngine
	// API is the kind that the engine can't do without.
	API schema.GroupVersionKind
	// IsLocal means that a group is a namespace, whose backups go with it, and whose tenants can write their records.
	// Otherwise a group is the object that a point's status.engineRef names.
	IsLocal bool
	Watches []Watch
}

// GroupOf returns the name of the group that a point's backup is in.
func (l Layout) GroupOf(status *opsv1alpha1.RestorePointStatus) string {
	if l.IsLocal || status.EngineRef == nil {
		return status.Source.Namespace
	}
	return status.EngineRef.Name
}

// Watch names objects whose changes change what Read returns.
type Watch struct {
	Kind      schema.GroupVersionKind
	Namespace string
	// Label, if set, is one that the objects have. Readers.Cached finds them by its value without a search.
	Label string
	// Group names the group that an object concerns. If it is nil, an object concerns all.
	Group func(metav1.Object) string
	// Trim, if set, cuts an object down for Readers.Cached. Otherwise only its names are kept.
	Trim func(*unstructured.Unstructured) error
}

// TrimTo returns a Watch.Trim that keeps the fields of a struct, as edit leaves them.
func TrimTo[T any](edit func(*T)) func(*unstructured.Unstructured) error {
	return func(object *unstructured.Unstructured) (err error) {
		kind, typed := object.GroupVersionKind(), new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
			return err
		}
		edit(typed)
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		object.SetGroupVersionKind(kind)
		return err
	}
}

// Readers are what an Archive reads with.
type Readers struct {
	// Live decides whether a backup exists, so that no cache which is behind can make one vanish.
	Live client.Reader
	// Cached lists the kinds whose Watch has a Trim, and the Descriptions on shelves.
	Cached              client.Reader
	ControllerNamespace string
}

// Uncached returns Readers that keep no cache.
func Uncached(live client.Reader, controllerNamespace string) Readers {
	return Readers{Live: live, Cached: live, ControllerNamespace: controllerNamespace}
}

// ErrForeign is returned for the Description of another namespace's backup, which a forged label leads to.
var ErrForeign = fmt.Errorf("%w: it is of another namespace", bundle.ErrDamaged)

// Shelved returns the Description that the controller keeps for a backup, or nil.
func (r Readers) Shelved(ctx context.Context, source opsv1alpha1.RestorePointSource) (*bundle.Description, error) {
	shelf := bundle.Shelf{Namespace: r.ControllerNamespace, Operation: source.OperationUID, Purpose: bundle.OfBackup}
	description, err := shelf.Description(ctx, r.Cached)
	if description != nil && description.Source.NamespaceUID != source.NamespaceUID {
		return nil, ErrForeign
	}
	return description, err
}

// Set is the archives of all engines.
type Set []Archive

// Of returns an engine's Archive, or nil.
func (s Set) Of(engine opsv1alpha1.OperationEngine) Archive {
	if i := slices.IndexFunc(s, func(a Archive) bool { return a.Layout().Engine == engine }); i >= 0 {
		return s[i]
	}
	return nil
}

// IsPinned reports whether the backup that an Operation took is pinned.
func (s Set) IsPinned(ctx context.Context, run engines.Run) (bool, error) {
	op, name := run.Operation, run.ObjectName()
	var point opsv1alpha1.RestorePoint
	if err := run.Client.Get(ctx, client.ObjectKey{Namespace: op.Namespace, Name: name}, &point); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading RestorePoint %s: %w", name, err)
	}
	held := s.Of(op.Spec.Engine)
	if point.Spec.Pinned || IsJustEdited(&point) || held == nil {
		return point.Spec.Pinned, nil
	}
	// After a restore of our store, the engine knows of pins that the points have yet to learn.
	group := held.Layout().GroupOf(&opsv1alpha1.RestorePointStatus{
		Source: opsv1alpha1.RestorePointSource{Namespace: op.Namespace}, EngineRef: &opsv1alpha1.ObjectReference{Name: name},
	})
	backups, err := held.Read(ctx, Uncached(run.Client, run.ControllerNamespace), group)
	if IsEngineMissing(err) {
		return false, nil
	}
	return slices.ContainsFunc(backups, func(b Backup) bool { return b.Name == name && b.IsPinned }), err
}

// IsJustEdited reports whether a point's spec has changed since the controller last acted on it.
func IsJustEdited(point *opsv1alpha1.RestorePoint) bool {
	return point.Generation != point.Status.ObservedGeneration
}

// StandIn returns a Run whose ObjectName and Owns answer as a Backup Operation's did. It takes the name of any one of its objects.
func StandIn(namespace, objectName string, operation types.UID) engines.Run {
	name := objectName[:max(strings.LastIndex(objectName, "-"), 0)]
	return engines.Run{Operation: &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: operation},
		Spec:       opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup},
		Status:     opsv1alpha1.OperationStatus{Admitted: &opsv1alpha1.Admitted{}},
	}}
}

// IsEngineMissing reports whether an error of Read says that the engine isn't installed, or isn't ready.
func IsEngineMissing(err error) bool {
	return errors.Is(err, ErrUnavailable) || meta.IsNoMatchError(err) || apierrors.IsNotFound(err)
}
