package access

import (
	"maps"
	"slices"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ForInstance returns a requester as an instance's status.restore keeps them.
func ForInstance(requester *opsv1alpha1.Requester) *appsv1alpha1.RestoreRequester {
	kept := &appsv1alpha1.RestoreRequester{Username: requester.Username, UID: requester.UID, Groups: requester.Groups}
	for _, key := range slices.Sorted(maps.Keys(requester.Extra)) {
		kept.Extra = append(kept.Extra, appsv1alpha1.RequesterExtra{Key: key, Values: requester.Extra[key]})
	}
	return kept
}

// FromInstance is the reverse of ForInstance. It returns nil for nil.
func FromInstance(kept *appsv1alpha1.RestoreRequester) *opsv1alpha1.Requester {
	if kept == nil {
		return nil
	}
	requester := &opsv1alpha1.Requester{Username: kept.Username, UID: kept.UID, Groups: kept.Groups}
	for _, extra := range kept.Extra {
		if requester.Extra == nil {
			requester.Extra = map[string]opsv1alpha1.ExtraValue{}
		}
		requester.Extra[extra.Key] = extra.Values
	}
	return requester
}
