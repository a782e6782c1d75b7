package retention

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/retention"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// owner is an OperationSchedule or a FleetOperation whose retention is in force.
type owner struct {
	client.Object
	policy retention.Policy
}

// ownerUIDOf returns the UID of the schedule or FleetOperation that may delete a point, or nothing.
//
// A point has an owner only in the very namespace that it was taken in. That leaves out those of a lost namespace, and of
// another cluster that shares the bucket, even if a copy of our store has given that cluster the same owners.
func ownerUIDOf(point *opsv1alpha1.RestorePoint) types.UID {
	source := &point.Status.Source
	if source.InstanceUID == "" || source.NamespaceUID != point.Status.NamespaceUID {
		return ""
	}
	return cmp.Or(source.FleetOperationUID, source.ScheduleUID)
}

// readOwner reads a point's owner. It returns nil if that is gone, has no retention, or isn't acting on its spec.
func (r *Reconciler) readOwner(ctx context.Context, from client.Reader, point *opsv1alpha1.RestorePoint) (*owner, error) {
	source := &point.Status.Source
	if source.FleetOperationUID != "" {
		fleetOp := &opsv1alpha1.FleetOperation{}
		if err := from.Get(ctx, client.ObjectKey{Name: source.FleetOperation}, fleetOp); err != nil {
			return nil, client.IgnoreNotFound(fmt.Errorf("reading FleetOperation %q: %w", source.FleetOperation, err))
		}
		if fleetOp.Spec.Suspend || fleet.IsCalledOff(fleetOp) || fleet.AwaitsApproval(fleetOp) {
			return nil, nil
		}
		return newOwner(fleetOp, source.FleetOperationUID, fleetOp.Spec.Retention, fleetOp.Spec.TimeZone)
	}

	// The cache only supplies the name.
	var named opsv1alpha1.OperationScheduleList
	err := r.Cache.List(ctx, &named, client.InNamespace(point.Namespace), client.MatchingFields{schedulesByUID: string(source.ScheduleUID)})
	if err != nil || len(named.Items) == 0 {
		return nil, err
	}
	schedule := &opsv1alpha1.OperationSchedule{}
	if err := from.Get(ctx, client.ObjectKeyFromObject(&named.Items[0]), schedule); err != nil {
		return nil, client.IgnoreNotFound(fmt.Errorf("reading OperationSchedule %s: %w", named.Items[0].Name, err))
	}
	if schedule.Spec.Suspend {
		return nil, nil
	}
	return newOwner(schedule, source.ScheduleUID, schedule.Spec.Retention, schedule.Spec.TimeZone)
}

func newOwner(object client.Object, uid types.UID, rules *opsv1alpha1.Retention, timeZone string) (*owner, error) {
	if object.GetUID() != uid || object.GetDeletionTimestamp() != nil || rules == nil {
		return nil, nil
	}
	zone, err := time.LoadLocation(timeZone)
	if err != nil {
		return nil, fmt.Errorf("reading the time zone of %s: %w", object.GetName(), err)
	}
	return &owner{Object: object, policy: retention.Policy{Retention: *rules, Zone: zone}}, nil
}

func (o *owner) isHeld() bool {
	_, isSet := o.GetAnnotations()[opsv1alpha1.RetentionHeldAnnotation]
	return isSet
}
