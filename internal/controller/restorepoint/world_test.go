package restorepoint

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

const (
	team = "team"
	own  = "vworkspace-system"

	blogRecord = `{"instances":[{"name":"blog","release":"blog","chart":"notes","chartVersion":"1.0.0","claims":["db","files"]}],
		"claims":[{"name":"db","size":"1Gi","storageClassName":"fast"},{"name":"files","size":"2Gi"}]}`
)

var (
	noon  = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	kinds = scheme.New()
)

// world is a cluster in memory with the real archives. Its client holds points to the server's validation.
type world struct {
	*reconciler
	t    testing.TB
	now  *clocktesting.FakePassiveClock
	wake time.Duration
	// outage, if set, answers each read of an engine's objects.
	outage error
	// writes counts the changes to points.
	writes int
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, now: clocktesting.NewFakePassiveClock(noon)}
	archives := all.Archives(engines.Options{})
	builder := fake.NewClientBuilder().WithScheme(kinds).
		WithStatusSubresource(&opsv1alpha1.RestorePoint{}, &appsv1alpha1.ApplicationInstance{})
	for name, index := range indexes(archives) {
		builder.WithIndex(&opsv1alpha1.RestorePoint{}, name, index)
	}
	builder.WithIndex(metadataOf(secretKind), shelfIndex, func(o client.Object) []string { return []string{shelfNamespace(o)} })
	live := builder.WithInterceptorFuncs(w.server()).Build()
	w.reconciler = &reconciler{cached: live, cluster: cluster{
		archives: archives, cache: live, live: live, ownNamespace: own, clock: w.now,
		served: func(schema.GroupVersionKind) bool { return true },
	}}
	w.namespace(team, "team-1", "")
	w.namespace(own, "own-1", "")
	w.add(`{apiVersion: velero.io/v1, kind: BackupStorageLocation, metadata: {namespace: velero, name: default},
		status: {phase: Available, lastSyncedTime: "2026-03-10T00:00:00Z"}}`)
	return w
}

func (w *world) server() interceptor.Funcs {
	check := func(object client.Object) error {
		point, isPoint := object.(*opsv1alpha1.RestorePoint)
		if !isPoint {
			return nil
		}
		w.writes++
		return opsvalidation.ValidateRestorePoint(point).ToAggregate()
	}
	return interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if err := check(object); err != nil {
				return err
			}
			point, isPoint := object.DeepCopyObject().(*opsv1alpha1.RestorePoint)
			if err := c.Create(ctx, object, options...); err != nil || !isPoint {
				return err
			}
			// The server keeps the status that a point is created with.
			point.ResourceVersion = object.GetResourceVersion()
			return c.Status().Update(ctx, point)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption,
		) error {
			if err := check(object); err != nil {
				return err
			}
			return c.Status().Update(ctx, object)
		},
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
			if _, isEngines := object.(*unstructured.Unstructured); isEngines && w.outage != nil {
				return w.outage
			}
			return c.Get(ctx, key, object, options...)
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if _, isEngines := list.(*snapshotv1.VolumeSnapshotList); isEngines && w.outage != nil {
				return w.outage
			}
			return c.List(ctx, list, options...)
		},
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) parse(manifest string) *unstructured.Unstructured {
	w.t.Helper()
	object := &unstructured.Unstructured{}
	w.must(yaml.Unmarshal([]byte(manifest), object))
	return object
}

func (w *world) add(manifest string) {
	w.t.Helper()
	w.must(w.live.Create(w.t.Context(), w.parse(manifest)))
}

// change applies a merge patch that is written in YAML.
func (w *world) change(object client.Object, patch string) {
	w.t.Helper()
	text, err := yaml.YAMLToJSON([]byte(patch))
	w.must(err)
	w.must(w.live.Patch(w.t.Context(), object, client.RawPatch(types.MergePatchType, text)))
}

func (w *world) exists(object client.Object) bool {
	w.t.Helper()
	err := w.live.Get(w.t.Context(), client.ObjectKeyFromObject(object), object)
	w.must(client.IgnoreNotFound(err))
	return err == nil
}

// namespace replaces the namespace of a name. Without a UID, none is left.
func (w *world) namespace(name string, uid types.UID, recovers string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: uid, Annotations: map[string]string{opsv1alpha1.RecoversAnnotation: recovers},
	}}
	w.must(client.IgnoreNotFound(w.live.Delete(w.t.Context(), namespace)))
	if uid != "" {
		w.must(w.live.Create(w.t.Context(), namespace))
	}
}

func (w *world) run(operation string) engines.Run {
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: operation, UID: types.UID("uid-" + operation)}}
	op.Spec.TargetRef.Name = "blog"
	return engines.Run{Operation: op, Client: w.live, ControllerNamespace: own}
}

// velero adds a completed Backup as the first release made it, and then applies some patches.
func (w *world) velero(operation string, patches ...string) *unstructured.Unstructured {
	w.t.Helper()
	run := w.run(operation)
	object := w.parse(`{apiVersion: velero.io/v1, kind: Backup, metadata: {namespace: velero},
		spec: {includedNamespaces: [team], storageLocation: default},
		status: {phase: Completed, startTimestamp: "2026-03-10T11:00:00Z", expiration: "2026-03-11T11:00:00Z"}}`)
	object.SetName(run.ObjectName())
	object.SetLabels(run.Labels())
	object.SetAnnotations(map[string]string{
		claims.RecordAnnotation: blogRecord, "ops.vworkspace.io/namespace-uid": "team-1", "ops.vworkspace.io/captured-claims": "db,files",
	})
	w.must(w.live.Create(w.t.Context(), object))
	for _, patch := range patches {
		w.change(object, patch)
	}
	return object
}

func annotate(key, value string) string {
	quoted, _ := json.Marshal(value)
	return fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, quoted)
}

func (w *world) fileCopy(backup client.Object, claim string, size int) {
	w.add(fmt.Sprintf(`{apiVersion: velero.io/v1, kind: PodVolumeBackup, spec: {pod: {namespace: team}},
		metadata: {namespace: velero, name: %[1]s-%[2]s, labels: {velero.io/backup-name: %[1]s}, annotations: {velero.io/pvc-name: %[2]s}},
		status: {phase: Completed, progress: {totalBytes: %[3]d}}}`, backup.GetName(), claim, size))
}

func (w *world) snapshots(operation, record string, claimNames ...string) (set []*snapshotv1.VolumeSnapshot) {
	run := w.run(operation)
	for _, claim := range claimNames {
		snapshot := &snapshotv1.VolumeSnapshot{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: team, Name: run.ObjectName(claim), Labels: run.Labels(), CreationTimestamp: metav1.NewTime(noon),
				Annotations: map[string]string{claims.RecordAnnotation: record},
			},
			Spec:   snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim}},
			Status: &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(true)},
		}
		w.must(w.live.Create(w.t.Context(), snapshot))
		set = append(set, snapshot)
	}
	return set
}

// description is that of a backup of the whole application, whose Secret db-password has had other data.
func description(operation string, namespaceUID types.UID) bundle.Description {
	instance := appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "blog"}}
	return bundle.Description{
		Version: 1, Consistency: opsv1alpha1.ConsistencyStopped, Images: []string{"notes:1"}, Digest: "d",
		Manifest: &opsv1alpha1.RestorePointManifest{Instance: instance}, Secrets: []bundle.Fingerprint{{Name: "db-password", Sum: "other"}},
		Source: opsv1alpha1.RestorePointSource{
			Namespace: team, NamespaceUID: namespaceUID, Instance: "blog", Operation: operation, OperationUID: types.UID("uid-" + operation),
		},
	}
}

func (w *world) described(d bundle.Description) string {
	encoded, err := d.Encode()
	w.must(err)
	return annotate(bundle.DescriptionAnnotation, encoded)
}

func (w *world) shelve(operation string, namespaceUID types.UID) bundle.Shelf {
	run := w.run(operation)
	shelf := bundle.ShelfOf(run, bundle.OfBackup)
	w.must(shelf.Put(w.t.Context(), run, bundle.Captured{Description: description(operation, namespaceUID)}))
	return shelf
}

// settle reconciles a group as often as it takes, and then checks that one more pass writes nothing.
func (w *world) settle(engine opsv1alpha1.OperationEngine, group string) {
	w.t.Helper()
	for range 4 {
		w.writes = 0
		result, err := w.Reconcile(w.t.Context(), requestFor(engine, group))
		w.must(err)
		w.wake = result.RequeueAfter
	}
	if w.writes > 0 {
		w.t.Fatalf("the points never come to rest: %+v", w.points())
	}
}

func (w *world) points() []opsv1alpha1.RestorePoint {
	var list opsv1alpha1.RestorePointList
	w.must(w.live.List(w.t.Context(), &list))
	return list.Items
}

func (w *world) only() *opsv1alpha1.RestorePoint {
	w.t.Helper()
	points := w.points()
	if len(points) != 1 {
		w.t.Fatalf("there are %d points, want one", len(points))
	}
	return &points[0]
}

// want settles a group, and checks all points. Each is worded as in "team/nightly Available".
func (w *world) want(engine opsv1alpha1.OperationEngine, group string, want ...string) {
	w.t.Helper()
	w.settle(engine, group)
	var got []string
	for _, point := range w.points() {
		name := point.Status.Source.Operation
		if _, neighbour, isNeighbour := strings.Cut(point.Name, "."); isNeighbour {
			name += "." + neighbour
		}
		restorable := meta.FindStatusCondition(point.Status.Conditions, opsv1alpha1.ConditionRestorable)
		got = append(got, point.Namespace+"/"+name+" "+restorable.Reason)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		w.t.Fatalf("the points are %q, want %q", got, want)
	}
}

// edit changes the only point's spec as the server would.
func (w *world) edit(spec string) {
	w.t.Helper()
	point := w.only()
	w.change(point, fmt.Sprintf("{metadata: {generation: %d}, spec: %s}", point.Generation+1, spec))
	if point.Spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete {
		w.change(point, "{metadata: {finalizers: ["+opsv1alpha1.Finalizer+"]}}")
	}
}

func (w *world) deleteData() {
	w.edit("{deletionPolicy: Delete}")
	w.must(w.live.Delete(w.t.Context(), w.only()))
}

func (w *world) isPinned(operation string, engine opsv1alpha1.OperationEngine) bool {
	run := w.run(operation)
	run.Operation.Spec.Engine = engine
	isPinned, err := w.archives.IsPinned(w.t.Context(), run)
	w.must(err)
	return isPinned
}

func (w *world) manifest() (*opsv1alpha1.RestorePointManifest, error) {
	return w.archives.Manifest(w.t.Context(), archive.Uncached(w.live, own), w.only())
}
