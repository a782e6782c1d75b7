package policy

import (
	"time"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// History bounds how long finished Operations stay. Zero is no bound.
type History struct {
	KeepAtLeast, KeepAtMost time.Duration
}

// History returns the namespace's bounds. One that is being deleted has none, as all its Operations go anyway.
func (n Namespace) History() History {
	if n.Policy == nil || n.Policy.History == nil || n.namespace.DeletionTimestamp != nil {
		return History{}
	}
	return History{KeepAtLeast: n.Policy.History.KeepAtLeast.Value(), KeepAtMost: n.Policy.History.KeepAtMost.Value()}
}

// FinishTime returns when a finished Operation's history begins. An imported one may lack status.finishedAt.
func FinishTime(op *opsv1alpha1.Operation) time.Time {
	if op.Status.FinishedAt == nil {
		return op.CreationTimestamp.Time
	}
	return op.Status.FinishedAt.Time
}

// KeptUntil returns the time before which a finished Operation must stay. It is the zero time without keepAtLeast.
func (h History) KeptUntil(op *opsv1alpha1.Operation) time.Time {
	if h.KeepAtLeast == 0 {
		return time.Time{}
	}
	return FinishTime(op).Add(h.KeepAtLeast)
}
