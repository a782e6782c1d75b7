package restorepoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/retention"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	veleroengine "github.com/vworkspace-io/vworkspace-apiserver/internal/engines/velero"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// simulatedCluster runs the real controllers of FleetOperations, restore points and retention, and the real velero engine.
// It plays the server, the controller of Operations, and Velero.
type simulatedCluster struct {
	*world
	fleetOp *opsv1alpha1.FleetOperation
	caches  fleet.Caches
	fleets  *fleet.Reconciler
	pruner  *retention.Reconciler
	// expiries has Velero's own date for each backup in the bucket.
	expiries map[string]time.Time
	// changed holds the names of the points and Velero Backups that have been written since their last reconciliation.
	changed []string
	// requeued holds those whose reconciliation asked for another after some time.
	requeued []string
	uids     int
}

func newSimulatedCluster(t *testing.T, start time.Time, spec opsv1alpha1.FleetOperationSpec) *simulatedCluster {
	s := &simulatedCluster{world: &world{t: t, now: clocktesting.NewFakePassiveClock(start)}, expiries: map[string]time.Time{}}
	archives := all.Archives(engines.Options{})
	tracker := clienttesting.NewObjectTracker(kinds, serializer.NewCodecFactory(kinds).UniversalDecoder())
	builder := fake.NewClientBuilder().WithScheme(kinds).WithObjectTracker(tracker)
	pointIndexes := indexes(archives)
	for _, i := range retention.Indexes() {
		builder.WithIndex(i.Object, i.Name, i.Keys)
		if _, isOfPoints := i.Object.(*opsv1alpha1.RestorePoint); isOfPoints {
			pointIndexes[i.Name] = i.Keys
		}
	}
	pointIndexes["status.source.instance"] = pointIndexes[instanceIndex]
	for name, of := range map[string]func(*opsv1alpha1.Operation) string{
		"spec.type":           func(op *opsv1alpha1.Operation) string { return string(op.Spec.Type) },
		"spec.targetRef.name": func(op *opsv1alpha1.Operation) string { return op.Spec.TargetRef.Name },
		"status.phase":        func(op *opsv1alpha1.Operation) string { return string(op.Status.Phase) },
	} {
		builder.WithIndex(&opsv1alpha1.Operation{}, name, func(o client.Object) []string { return []string{of(o.(*opsv1alpha1.Operation))} })
	}
	live := builder.WithInterceptorFuncs(interceptor.Funcs{
		Create: s.create, Patch: s.patch, List: listPointsFrom(tracker, pointIndexes),
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption) error {
			return c.Update(ctx, object)
		},
	}).Build()
	s.reconciler = &reconciler{cached: live, cluster: cluster{
		archives: archives, cache: live, live: live, ownNamespace: own, clock: s.now,
		served: func(schema.GroupVersionKind) bool { return true },
	}}
	s.pruner = &retention.Reconciler{Cache: live, Live: live, Writer: live, Events: &events.FakeRecorder{}, Clock: s.now}
	s.restartFleetController()

	gate := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}
	s.must(live.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team, Labels: gate}}))
	s.add(`{apiVersion: velero.io/v1, kind: BackupStorageLocation, metadata: {namespace: velero, name: default},
		status: {phase: Available, lastSyncedTime: "2026-01-01T00:00:00Z"}}`)
	s.fleetOp = &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}, Spec: spec}
	s.must(live.Create(t.Context(), s.fleetOp))
	return s
}

// listPointsFrom spares the fake client's encoding of every point for each list, which would be most of the time taken.
func listPointsFrom(tracker clienttesting.ObjectTracker, by map[string]client.IndexerFunc,
) func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
	return func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
		points, isOfPoints := list.(*opsv1alpha1.RestorePointList)
		if !isOfPoints {
			return c.List(ctx, list, options...)
		}
		version, wanted := opsv1alpha1.SchemeGroupVersion, (&client.ListOptions{}).ApplyOptions(options)
		stored, err := tracker.List(version.WithResource("restorepoints"), version.WithKind("RestorePoint"), wanted.Namespace)
		if err != nil {
			return err
		}
		points.Items = stored.(*opsv1alpha1.RestorePointList).Items
		for _, field := range cmp.Or(wanted.FieldSelector, fields.Everything()).Requirements() {
			points.Items = slices.DeleteFunc(points.Items, func(point opsv1alpha1.RestorePoint) bool {
				return !slices.Contains(by[field.Field](&point), field.Value)
			})
		}
		return nil
	}
}

// create stamps an object as the server does.
func (s *simulatedCluster) create(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
	s.uids++
	object.SetUID(types.UID(fmt.Sprint("uid-", s.uids)))
	object.SetCreationTimestamp(metav1.NewTime(s.now.Now()))
	object.SetGeneration(1)
	if op, isOperation := object.(*opsv1alpha1.Operation); isOperation {
		target := &appsv1alpha1.ApplicationInstance{}
		s.must(c.Get(ctx, client.ObjectKey{Namespace: op.Namespace, Name: op.Spec.TargetRef.Name}, target))
		op.Status = opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending, Admitted: &opsv1alpha1.Admitted{
			TargetUID: target.UID, Timeout: "1h", Parameters: &runtime.RawExtension{Raw: []byte(`{"scope":"Application"}`)},
			Fleet: &opsv1alpha1.AdmittedFleet{Name: s.fleetOp.Name, UID: s.fleetOp.UID}, Retained: s.fleetOp.Spec.Retention != nil,
		}}
	}
	return c.Create(ctx, object, options...)
}

// patch gives a point whose deletion would delete data the finalizer, as the server does.
func (s *simulatedCluster) patch(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption,
) error {
	if point, isPoint := object.(*opsv1alpha1.RestorePoint); isPoint && point.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete {
		point.Finalizers, s.changed = []string{opsv1alpha1.Finalizer}, append(s.changed, point.Name)
	}
	return c.Patch(ctx, object, patch)
}

func (s *simulatedCluster) restartFleetController() {
	s.caches = fleet.NewCaches()
	s.fleets = fleet.New(s.caches, s.live, s.live, &events.FakeRecorder{}, s.now)
}

// reconcileFleet brings the fleet controller's caches up to date, and gives it one pass. It returns the Operations that are pending then.
func (s *simulatedCluster) reconcileFleet() []opsv1alpha1.Operation {
	ctx := s.t.Context()
	for list, cache := range map[client.ObjectList]toolscache.Store{
		&opsv1alpha1.FleetOperationList{}: s.caches.Fleets, &opsv1alpha1.OperationList{}: s.caches.Operations,
		&appsv1alpha1.ApplicationInstanceList{}: s.caches.Instances, &corev1.NamespaceList{}: s.caches.Namespaces,
	} {
		var objects []any
		s.must(s.live.List(ctx, list))
		s.must(meta.EachListItem(list, func(object runtime.Object) error {
			objects = append(objects, object)
			return nil
		}))
		s.must(cache.Replace(objects, ""))
	}
	s.now.SetTime(s.now.Now().Add(time.Second))
	_, err := s.fleets.Reconcile(ctx, fleet.Identity{Name: s.fleetOp.Name, UID: s.fleetOp.UID})
	s.must(err)
	var pending opsv1alpha1.OperationList
	s.must(s.live.List(ctx, &pending, client.MatchingFields{"status.phase": string(opsv1alpha1.PhasePending)}))
	return pending.Items
}

func veleroObject(kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(schema.GroupVersionKind{Group: "velero.io", Version: "v1", Kind: kind})
	object.SetNamespace(engines.DefaultVeleroNamespace)
	object.SetName(name)
	return object
}

// backUp has the engine create its Velero Backup, and ends that as Velero would. It returns the backup's name.
func (s *simulatedCluster) backUp(op *opsv1alpha1.Operation, fails bool) string {
	ctx, engine, target := s.t.Context(), veleroengine.New(""), &appsv1alpha1.ApplicationInstance{}
	s.must(s.live.Get(ctx, client.ObjectKey{Namespace: op.Namespace, Name: op.Spec.TargetRef.Name}, target))
	run := engines.Run{
		Operation: op, Target: target, ControllerNamespace: own, Client: s.live, Clock: s.now,
		Deployer: func() (client.Client, error) { return s.live, nil },
	}
	result, err := engine.Start(ctx, run)
	backup := veleroObject("Backup", run.ObjectName())
	if s.must(err); !s.exists(backup) {
		s.t.Fatalf("the engine made no Backup: %+v", result)
	}

	// Velero takes a ttl that is missing, or zero, for its default.
	text, _, _ := unstructured.NestedString(backup.Object, "spec", "ttl")
	ttl, err := time.ParseDuration(cmp.Or(text, "0s"))
	s.must(err)
	now, outcome := s.now.Now().UTC(), "Completed"
	s.expiries[backup.GetName()] = now.Add(cmp.Or(ttl, 720*time.Hour))
	if op.Status.Phase = opsv1alpha1.PhaseSucceeded; fails {
		op.Status.Phase, outcome = opsv1alpha1.PhaseFailed, "PartiallyFailed"
	}
	s.change(backup, fmt.Sprintf(`{spec: {storageLocation: default}, status: {phase: %s, startTimestamp: %q, expiration: %q}}`,
		outcome, now.Format(time.RFC3339), s.expiries[backup.GetName()].Format(time.RFC3339)))
	s.changed = append(s.changed, backup.GetName())

	_, err = engine.Cleanup(ctx, run)
	s.must(err)
	op.Status.FinishedAt = new(metav1.NewTime(now))
	s.must(s.live.Update(ctx, op))
	return backup.GetName()
}

// expired names the backups that Velero's collector would take now.
func (s *simulatedCluster) expired() (names []string) {
	for name, expiry := range s.expiries {
		if !expiry.After(s.now.Now()) {
			names = append(names, name)
		}
	}
	return names
}

// followChanges reconciles the points that have changed, while Velero carries out the deletions that it is asked for.
func (s *simulatedCluster) followChanges() {
	ctx := s.t.Context()
	for len(s.changed) > 0 {
		name := s.changed[0]
		s.changed = s.changed[1:]
		result, err := s.Reconcile(ctx, requestFor(opsv1alpha1.EngineVelero, name))
		if s.must(err); result.RequeueAfter > deletionPoll && !slices.Contains(s.requeued, name) {
			s.requeued = append(s.requeued, name)
		}
		if request := veleroObject("DeleteBackupRequest", name); s.exists(request) {
			s.must(s.live.Delete(ctx, veleroObject("Backup", name)))
			s.must(s.live.Delete(ctx, request))
			delete(s.expiries, name)
			s.changed = append(s.changed, name)
		}
	}
}

// applyRetention brings an instance's points to rest.
func (s *simulatedCluster) applyRetention(instance string) {
	s.followChanges()
	quiet := log.IntoContext(s.t.Context(), logr.Discard())
	_, err := s.pruner.Reconcile(quiet, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: team, Name: instance}})
	s.must(err)
	s.followChanges()
}
