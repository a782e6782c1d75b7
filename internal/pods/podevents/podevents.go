// Package podevents reads the Events in which alone Kubernetes says why a Pod was refused, or can't mount a volume.
package podevents

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Last returns an object's newest Event with one of the reasons, or nil.
func Last(ctx context.Context, reader client.Reader, object metav1.Object, reasons ...string) (*corev1.Event, error) {
	events := &corev1.EventList{}
	about := client.MatchingFields{"involvedObject.uid": string(object.GetUID())}
	if err := reader.List(ctx, events, client.InNamespace(object.GetNamespace()), about); err != nil {
		return nil, fmt.Errorf("listing the Events of %s: %w", object.GetName(), err)
	}
	var last *corev1.Event
	for _, event := range events.Items {
		if slices.Contains(reasons, event.Reason) && (last == nil || last.LastTimestamp.Before(&event.LastTimestamp)) {
			last = &event
		}
	}
	return last, nil
}
