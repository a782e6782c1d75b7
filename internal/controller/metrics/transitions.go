package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// transitions counts Operations as they start and finish. History that a process finds, or that is imported, isn't counted.
// Nor is a plan, whose failure would pass for that of an upgrade.
type transitions struct {
	finished       *prometheus.CounterVec
	duration, wait *prometheus.HistogramVec
}

func newTransitions(all []engines.Engine) transitions {
	seconds := []float64{1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600}
	t := transitions{
		finished: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "vworkspace_operations_finished_total", Help: "Operations that reached a final phase.",
		}, []string{"type", "engine", "result"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "vworkspace_operation_duration_seconds", Help: "Time from an Operation's start to its end.", Buckets: seconds,
		}, []string{"type", "engine"}),
		wait: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "vworkspace_operation_wait_seconds", Help: "Time from an Operation's creation to its start.", Buckets: seconds,
		}, []string{"type", "engine"}),
	}
	// A series that began at 1 would hide its first Operation from increase().
	for _, engine := range all {
		for _, template := range engine.Templates() {
			kind, name := string(template.Type), string(engine.Name())
			t.duration.WithLabelValues(kind, name)
			t.wait.WithLabelValues(kind, name)
			for _, result := range []opsv1alpha1.OperationPhase{opsv1alpha1.PhaseSucceeded, opsv1alpha1.PhaseFailed, opsv1alpha1.PhaseCancelled} {
				t.finished.WithLabelValues(kind, name, string(result))
			}
		}
	}
	return t
}

func (t transitions) observe(old, op *opsv1alpha1.Operation) {
	if old.UID != op.UID || old.Status.Phase.Terminal() || policy.IsPlanOnly(op) {
		return
	}
	kind, engine, status := string(op.Spec.Type), string(op.Spec.Engine), op.Status
	if old.Status.StartedAt == nil && status.StartedAt != nil {
		t.wait.WithLabelValues(kind, engine).Observe(max(0, status.StartedAt.Sub(op.CreationTimestamp.Time).Seconds()))
	}
	if !status.Phase.Terminal() {
		return
	}
	t.finished.WithLabelValues(kind, engine, string(status.Phase)).Inc()
	if status.StartedAt != nil && status.FinishedAt != nil {
		t.duration.WithLabelValues(kind, engine).Observe(max(0, status.FinishedAt.Sub(status.StartedAt.Time).Seconds()))
	}
}
