package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// moveLimit is how long the controller is given to move the points into their namespaces.
	moveLimit = 5 * time.Minute
	movePause = 500 * time.Millisecond
)

// Writer carries a plan out. Each write leaves a state from which a new plan goes on.
type Writer struct {
	Cluster
	Options metav1.CreateOptions
	// Wrote is told of each object, with a verb such as "created", and Failed of each application that is given up.
	Wrote  func(verb string, object runtime.Object)
	Failed func(Application, error)
}

// Write writes a plan's objects, and returns the applications that are complete. The failure of one doesn't stop the others.
func (w Writer) Write(ctx context.Context, plan *Plan) (complete []Application) {
	refused := map[string]error{}
	// All namespaces come first, so that their points move at the same time.
	for _, namespace := range plan.Namespaces {
		refused[namespace.Object.Name] = w.writeNamespace(ctx, namespace)
	}
	deadline := w.Clock.Now().Add(moveLimit)
	for _, application := range plan.Applications {
		err := refused[application.Instance.Namespace]
		if err == nil {
			err = w.writeApplication(ctx, application, deadline)
		}
		if err != nil {
			w.Failed(application, err)
		} else {
			complete = append(complete, application)
		}
	}
	return complete
}

func (w Writer) writeNamespace(ctx context.Context, namespace Namespace) error {
	namespaces := w.Kube.CoreV1().Namespaces()
	if !namespace.Exists() {
		// One that has appeared since the plan is refused here, and so is not annotated unasked.
		created, err := namespaces.Create(ctx, namespace.Object, w.Options)
		if err == nil {
			w.Wrote("created", created)
		}
		return err
	}
	// The resourceVersion keeps the annotation from any other namespace than the one that was shown.
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: namespace.Object.ResourceVersion,
		Annotations:     map[string]string{opsv1alpha1.RecoversAnnotation: namespace.Object.Annotations[opsv1alpha1.RecoversAnnotation]},
	}})
	if err != nil {
		return err
	}
	var patched *corev1.Namespace
	options := metav1.PatchOptions{FieldManager: w.Options.FieldManager, DryRun: w.Options.DryRun}
	if patched, err = namespaces.Patch(ctx, namespace.Object.Name, types.MergePatchType, patch, options); err == nil {
		w.Wrote("annotated", patched)
	}
	return err
}

func (w Writer) writeApplication(ctx context.Context, application Application, deadline time.Time) error {
	namespace := application.Instance.Namespace
	if isDryRun := len(w.Options.DryRun) > 0; isDryRun && application.Point.Namespace != namespace {
		return nil // The server can't judge the instance before its point has moved.
	}
	if !application.Exists {
		if err := w.awaitPoint(ctx, application, deadline); err != nil {
			return err
		}
		created, err := w.Client.AppsV1alpha1().ApplicationInstances(namespace).Create(ctx, application.Instance, w.Options)
		if err != nil {
			return err
		}
		w.Wrote("created", created)
	}
	var errs []error
	for _, schedule := range application.Schedules {
		created, err := w.Client.OpsV1alpha1().OperationSchedules(namespace).Create(ctx, schedule, w.Options)
		if err == nil {
			w.Wrote("created", created)
		} else if !apierrors.IsAlreadyExists(err) {
			errs = append(errs, fmt.Errorf("the instance is written, but not its schedule %s: %w", schedule.Name, err))
		}
	}
	return errors.Join(errs...)
}

// awaitPoint waits until an application's point can be restored in its own namespace.
func (w Writer) awaitPoint(ctx context.Context, application Application, deadline time.Time) error {
	namespace, planned := application.Instance.Namespace, application.Point
	for {
		var why string
		point, err := w.Client.OpsV1alpha1().RestorePoints(namespace).Get(ctx, planned.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsForbidden(err):
			return err
		case err != nil:
			why = err.Error()
		case point.Status.Source.OperationUID != planned.Status.Source.OperationUID:
			return fmt.Errorf("%s in namespace %s is another backup than the one in the plan", planned.Name, namespace)
		default:
			why = points.WhyNotWhole(point, w.Clock.Now())
		}
		if why == "" {
			return nil
		}
		if !w.Clock.Now().Before(deadline) {
			return fmt.Errorf("after %s the controller has not made %s ready in namespace %s: %s", moveLimit, planned.Name, namespace, why)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.Clock.After(movePause):
		}
	}
}
