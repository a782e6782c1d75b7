package apiserver

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestARestoredRetentionIsHeld(t *testing.T) {
	for _, retention := range []*opsv1alpha1.Retention{nil, {Last: 1}} {
		for _, owner := range []store.Object{
			&opsv1alpha1.OperationSchedule{Spec: opsv1alpha1.OperationScheduleSpec{Retention: retention}},
			&opsv1alpha1.FleetOperation{Spec: opsv1alpha1.FleetOperationSpec{Retention: retention}},
		} {
			outdate(owner)
			if _, isHeld := owner.GetAnnotations()[opsv1alpha1.RetentionHeldAnnotation]; isHeld != (retention != nil) {
				t.Errorf("a %T with the retention %v has the annotations %v", owner, retention, owner.GetAnnotations())
			}
		}
	}
}
