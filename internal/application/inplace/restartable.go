package inplace

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// checkRestart refuses a running workload that refers to an object which has since been deleted.
// Its Pods would start neither on the restored data nor, afterwards, on the old.
func (r *restore) checkRestart(ctx context.Context) (*engines.Result, error) {
	checked := sets.New[workloads.Reference]()
	for _, w := range r.namespace.Application(r.run.Target).Workloads {
		ours := workloads.Workload{Kind: w.Kind, Name: w.Name, UID: w.UID}
		isRunning := slices.ContainsFunc(r.namespace.Pods, func(pod corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodRunning && ours.Runs(&pod)
		})
		if !isRunning || !r.isStoppable(w) {
			continue
		}
		for _, needed := range workloads.ReferencesOf(w.Pod) {
			if needed.IsOptional || checked.Has(needed) {
				continue
			}
			checked.Insert(needed)
			object := &metav1.PartialObjectMetadata{}
			object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(needed.Kind))
			switch err := r.run.Client.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: needed.Name}, object); {
			case apierrors.IsNotFound(err):
				return refuse(reasonCannotRestart, "%s needs %s %s, which does not exist, so it could not start again once stopped; create that first",
					w, needed.Kind, needed.Name), nil
			case apierrors.IsForbidden(err):
				// The server, which previews a restore, may read no Secret.
			case err != nil:
				return nil, fmt.Errorf("looking for %s %s: %w", needed.Kind, needed.Name, err)
			}
		}
	}
	return nil, nil
}
