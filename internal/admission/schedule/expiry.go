package schedule

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// expiryWarnings says so if the engine deletes backups that the history limit seems to keep.
func expiryWarnings(pipeline *operation.Pipeline, schedule object, decision operation.Decision) []string {
	builtIn, missing := pipeline.Catalog.For(decision.Spec.Type, decision.Spec.Engine)
	if missing != nil || decision.Spec.Type != opsv1alpha1.TypeBackup || schedule.Spec.SuccessfulHistoryLimit == nil {
		return nil
	}
	engine, expires := builtIn.Engine.(engines.Expiring)
	if !expires || decision.Admitted.Retained {
		return nil
	}
	lifetime := engine.Lifetime(&opsv1alpha1.Operation{Status: opsv1alpha1.OperationStatus{Admitted: &decision.Admitted}})
	next := func(after time.Time) time.Time {
		return policy.NextTick(schedule.Spec.Schedule, schedule.Spec.TimeZone, after)
	}
	limit, first := *schedule.Spec.SuccessfulHistoryLimit, next(pipeline.Clock.Now())
	last := first
	for range limit - 1 {
		last = next(last)
	}
	if last.Sub(first) < lifetime {
		return nil
	}
	return []string{fmt.Sprintf("spec.successfulHistoryLimit is %d, but engine %s deletes each backup after %s, so fewer can be restored; "+
		"set spec.operation.parameters.ttl to %dh or more, or set spec.retention",
		limit, decision.Spec.Engine, duration.HumanDuration(lifetime), int(next(last).Sub(first).Hours())+1)}
}
