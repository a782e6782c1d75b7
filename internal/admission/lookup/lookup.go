// Package lookup reads the objects that admission and the capabilities subresource decide by.
package lookup

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Reader reads objects for decisions. What it returns may be shared with a cache:
// don't change it. Any error but NotFound is an API error that tells the client to retry.
//
// Instance, Operation, RestorePoint, Template and the look-ups by UID are always current. The others may come from a
// cache that lacks what another replica has just stored, so a refusal that rests on them goes through Confirmed.
type Reader interface {
	// Live returns a Reader whose answers are all current, at a higher cost.
	Live() Reader

	Namespace(ctx context.Context, name string) (*corev1.Namespace, error)
	// Cluster returns nil if there is none.
	Cluster(ctx context.Context) (*opsv1alpha1.Cluster, error)
	CatalogEntries(ctx context.Context) ([]*appsv1alpha1.CatalogEntry, error)
	Instance(ctx context.Context, namespace, name string) (*appsv1alpha1.ApplicationInstance, error)
	InstancesIn(ctx context.Context, namespace string) ([]*appsv1alpha1.ApplicationInstance, error)
	// SameRelease returns the instances that have this one's release name.
	SameRelease(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) ([]*appsv1alpha1.ApplicationInstance, error)
	Operation(ctx context.Context, namespace, name string) (*opsv1alpha1.Operation, error)
	// Unfinished returns a namespace's pending and running Operations.
	Unfinished(ctx context.Context, namespace string) ([]*opsv1alpha1.Operation, error)
	// UnfinishedByUID returns the current state of a pending or running Operation, or nil.
	UnfinishedByUID(ctx context.Context, namespace string, uid types.UID) (*opsv1alpha1.Operation, error)
	// ScheduleByUID returns the current state of a schedule, or nil.
	ScheduleByUID(ctx context.Context, namespace string, uid types.UID) (*opsv1alpha1.OperationSchedule, error)
	// FleetOperationByUID returns the current state of a FleetOperation, or nil.
	FleetOperationByUID(ctx context.Context, uid types.UID) (*opsv1alpha1.FleetOperation, error)
	RestorePoint(ctx context.Context, namespace, name string) (*opsv1alpha1.RestorePoint, error)
	Template(ctx context.Context, name string) (Template, error)
	// Templates returns all templates, by name.
	Templates(ctx context.Context) ([]Template, error)
}

// Confirmed runs a check. If that refuses, it runs it again on live reads, and that answer stands.
func Confirmed(reader Reader, check func(Reader) error) error {
	if err := check(reader); refusal.Own(err) == nil {
		return err
	}
	return check(reader.Live())
}

// Template is a built-in or an administrator's template.
type Template struct {
	*opsv1alpha1.OperationTemplate
	// Capability is the other annotation that the built-in template accepts, if any.
	Capability string
}

// The store's indexes that a Reader relies on.
const (
	ReleaseIndex    = "index.release"
	UnfinishedIndex = "index.unfinished"
)

// ReleaseKey is an instance's value in ReleaseIndex.
func ReleaseKey(instance *appsv1alpha1.ApplicationInstance) string {
	if instance.Spec.Release == nil || instance.Spec.Mode == appsv1alpha1.ModePlaceholder {
		return ""
	}
	return instance.Namespace + "/" + instance.Spec.Release.Name
}

// UnfinishedKey is an Operation's value in UnfinishedIndex.
func UnfinishedKey(op *opsv1alpha1.Operation) string {
	if op.Status.Phase.Terminal() {
		return ""
	}
	return op.Namespace
}

// OperationPolicy reads the policy on a namespace's Operations.
func OperationPolicy(ctx context.Context, reader Reader, name string) (policy.Namespace, error) {
	namespace, err := reader.Namespace(ctx, name)
	if err != nil {
		return policy.Namespace{}, err
	}
	cluster, err := reader.Cluster(ctx)
	return policy.ForNamespace(cluster, namespace), err
}
