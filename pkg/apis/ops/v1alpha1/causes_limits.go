package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Causes of refusals by a namespace's limits and history.
const (
	// CauseLimitExceeded means that the write would take the namespace past limits.unfinishedOperations or limits.storedBytes.
	CauseLimitExceeded metav1.CauseType = "LimitExceeded"
	// CauseHistoryKept means that history.keepAtLeast still keeps the Operation.
	CauseHistoryKept metav1.CauseType = "HistoryKept"
)
