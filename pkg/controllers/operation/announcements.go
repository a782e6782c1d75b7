package operation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Counting the running Operations and starting one more are two requests. Between them a second leader could do the
// same, or a write could arrive whose sender has died or given up. So each start is first announced in one Lease:
//
//  1. The Lease is read before the count, and written after it under an optimistic lock. Of two
//     processes that have counted at the same time, only one goes on.
//  2. An announced Operation counts as running for as long as the write could succeed, which
//     is until the Operation's resourceVersion changes.
const (
	startsLease      = "vworkspace-starts"
	startsAnnotation = "ops.vworkspace.io/starts"
	// announcementLife outlasts callTimeout and the minute that an API server gives a request, with a margin for clocks.
	announcementLife = 2 * time.Minute
)

// announcement says that the phase Running is being written over one version of an Operation.
type announcement struct {
	Namespace       string    `json:"namespace"`
	Name            string    `json:"name"`
	ResourceVersion string    `json:"resourceVersion"`
	Time            time.Time `json:"time"`
	// operation is that version.
	operation *opsv1alpha1.Operation
}

// announcements is the Lease, and those of its starts that may still happen.
type announcements struct {
	lease *coordinationv1.Lease
	open  []announcement
}

// others leaves out an Operation's own earlier attempt.
func (a announcements) others(op *opsv1alpha1.Operation) []*opsv1alpha1.Operation {
	var others []*opsv1alpha1.Operation
	for _, start := range a.open {
		if start.operation.UID != op.UID {
			others = append(others, start.operation)
		}
	}
	return others
}

func (r *reconciler) readAnnouncements(ctx context.Context) (announcements, error) {
	lease, err := read[coordinationv1.Lease](ctx, r.live, r.ownNamespace, startsLease)
	if err != nil {
		return announcements{}, fmt.Errorf("reading Lease %s: %w", startsLease, err)
	}
	if lease == nil {
		return announcements{lease: &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: r.ownNamespace, Name: startsLease}}}, nil
	}
	var stored []announcement
	if err := json.Unmarshal([]byte(lease.Annotations[startsAnnotation]), &stored); err != nil {
		// To wait for someone to mend it would stop all backups.
		log.FromContext(ctx).Error(err, "Replacing an annotation that can't be read", "lease", startsLease, "annotation", startsAnnotation)
		stored = nil
	}
	announced := announcements{lease: lease}
	for _, start := range stored {
		if r.clock.Since(start.Time) > announcementLife {
			continue
		}
		if start.operation, err = read[opsv1alpha1.Operation](ctx, r.live, start.Namespace, start.Name); err != nil {
			return announcements{}, err
		}
		if start.operation != nil && start.operation.ResourceVersion == start.ResourceVersion {
			announced.open = append(announced.open, start)
		}
	}
	return announced, nil
}

// announceStart fails with a conflict if another start has been announced since the Lease was read.
func (r *reconciler) announceStart(ctx context.Context, announced announcements, op *opsv1alpha1.Operation) error {
	starts := slices.DeleteFunc(announced.open, func(start announcement) bool { return start.operation.UID == op.UID })
	starts = append(starts, announcement{Namespace: op.Namespace, Name: op.Name, ResourceVersion: op.ResourceVersion, Time: r.clock.Now()})
	encoded, err := json.Marshal(starts)
	if err != nil {
		return err
	}
	lease := announced.lease
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, startsAnnotation, string(encoded))
	if lease.ResourceVersion != "" {
		err = r.live.Update(ctx, lease)
	} else if err = r.live.Create(ctx, lease); apierrors.IsAlreadyExists(err) {
		err = apierrors.NewConflict(coordinationv1.Resource("leases"), startsLease, err)
	}
	if err != nil {
		return fmt.Errorf("announcing the start in Lease %s: %w", startsLease, err)
	}
	return nil
}
