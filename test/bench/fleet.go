package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
	appsinformers "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/informers/externalversions/apps/v1alpha1"
	opsinformers "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/informers/externalversions/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const (
	instancesPerNamespace = 10
	historyPerInstance    = 5
	// writesPerNamespace are two ServiceAccounts and their bindings.
	writesPerNamespace = 4
	// trackedLabel marks the Operations that are run, and not only stored.
	trackedLabel = "tracked"
)

// fleet is a cluster that is filled with instances.
type fleet struct {
	*site
	population
	size int

	instanceStates  *tracker[appsv1alpha1.ApplicationInstance]
	operationStates *tracker[opsv1alpha1.Operation]
	stopTracking    context.CancelFunc
}

// newFleet returns once the namespaces for so many instances are ready.
func newFleet(ctx context.Context, size int, without ...string) (*fleet, error) {
	s, err := newSite(ctx, without...)
	if err != nil {
		return nil, err
	}
	f := &fleet{site: s, population: population{ours, size / instancesPerNamespace}, size: size}
	var tracking context.Context
	tracking, f.stopTracking = context.WithCancel(ctx)
	err = cmp.Or(f.track(tracking), f.addNamespaces(ctx, f.namespaces, ours))
	if err == nil && !slices.Contains(without, cluster.Controller) {
		err = process.Await(ctx, "the namespaces' accounts", func(context.Context) error {
			if sent, err := f.traffic(); sent.writes < writesPerNamespace*f.namespaces {
				return errors.Join(err, fmt.Errorf("the controller has written %d times", sent.writes))
			}
			return nil
		})
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *fleet) track(ctx context.Context) error {
	config := rest.CopyConfig(f.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	clientset, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}
	if f.instanceStates, err = track[appsv1alpha1.ApplicationInstance](ctx, appsinformers.NewApplicationInstanceInformer(clientset, "", 0, nil)); err != nil {
		return err
	}
	f.operationStates, err = track[opsv1alpha1.Operation](ctx, opsinformers.NewFilteredOperationInformer(clientset, "", 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = trackedLabel }))
	return err
}

func (f *fleet) close() {
	f.stopTracking()
	f.site.close()
}

type instanceState func(*appsv1alpha1.ApplicationInstance) bool

func materialized(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance != nil && instance.Status.HelmReleaseRef != nil
}

func ready(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance != nil && meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionReady)
}

func hasReason(conditionType, reason string) instanceState {
	return func(instance *appsv1alpha1.ApplicationInstance) bool {
		if instance == nil {
			return false
		}
		condition := meta.FindStatusCondition(instance.Status.Conditions, conditionType)
		return condition != nil && condition.Reason == reason
	}
}

func (f *fleet) awaitAll(ctx context.Context, first, count int, reached instanceState) error {
	for i := first; i < first+count; i++ {
		if err := f.instanceStates.await(ctx, f.key(i), reached); err != nil {
			return err
		}
	}
	return nil
}

// materialize creates instances while the controller is paused, and returns how long it then takes over them.
func (f *fleet) materialize(ctx context.Context, first, count int) (time.Duration, error) {
	controller := f.Processes.PID(cluster.Controller)
	if controller == 0 {
		return 0, context.Cause(f.Processes.Health())
	}
	if err := syscall.Kill(controller, syscall.SIGSTOP); err != nil {
		return 0, err
	}
	err := f.each(ctx, first, count, sending(f.create))
	start := time.Now()
	if err := cmp.Or(err, syscall.Kill(controller, syscall.SIGCONT)); err != nil {
		return 0, err
	}
	err = f.awaitAll(ctx, first, count, materialized)
	return time.Since(start), err
}

// fill makes all instances, and returns once they are Ready.
func (f *fleet) fill(ctx context.Context) error {
	if _, err := f.materialize(ctx, 0, f.size); err != nil {
		return err
	}
	return f.install(ctx, 0, f.size)
}

// addHistory stores finished Operations, as the move from CRDs does.
func (f *fleet) addHistory(ctx context.Context) error {
	at := metav1.Now()
	return f.each(ctx, 0, f.size*historyPerInstance, func(ctx context.Context, _ caller, i int) error {
		op := f.operation(i%f.size, "past-"+strconv.Itoa(i))
		op.Annotations = map[string]string{opsv1alpha1.ImportedAnnotation: at.UTC().Format(time.RFC3339)}
		op.Status = opsv1alpha1.OperationStatus{
			Phase: opsv1alpha1.PhaseSucceeded, StartedAt: &at, FinishedAt: &at, Outputs: map[string]string{"jobName": op.Name, "exitCode": "0"},
			EngineRef: &opsv1alpha1.ObjectReference{Kind: "Job", Name: op.Name, Namespace: op.Namespace},
		}
		for _, name := range []string{opsv1alpha1.ConditionAccepted, opsv1alpha1.ConditionRunning, opsv1alpha1.ConditionBlocked, opsv1alpha1.ConditionSucceeded} {
			status := metav1.ConditionTrue
			if name == opsv1alpha1.ConditionRunning || name == opsv1alpha1.ConditionBlocked {
				status = metav1.ConditionFalse
			}
			op.Status.Conditions = append(op.Status.Conditions, metav1.Condition{
				Type: name, Status: status, Reason: "JobSucceeded", Message: "Job " + op.Name + " succeeded", ObservedGeneration: 1, LastTransitionTime: at,
			})
		}
		return f.admin.send(ctx, request{method: http.MethodPost, path: f.operations(i % f.size), body: encode(op)})
	})
}

// request creates an Operation on instance i, for the controller to run. With no node, its Job never ends.
func (f *fleet) request(ctx context.Context, user caller, i int, name string) (metav1.ObjectMeta, error) {
	op := f.operation(i, name)
	op.Labels = map[string]string{trackedLabel: "true"}
	return op.ObjectMeta, user.send(ctx, request{method: http.MethodPost, path: f.operations(i), body: encode(op)})
}

func started(op *opsv1alpha1.Operation) bool {
	return op != nil && op.Status.Phase == opsv1alpha1.PhaseRunning
}

// start returns once a new Operation runs.
func (f *fleet) start(ctx context.Context, user caller, i int, name string) (metav1.ObjectMeta, error) {
	key, err := f.request(ctx, user, i, name)
	if err != nil {
		return key, err
	}
	return key, f.operationStates.await(ctx, key, started)
}
