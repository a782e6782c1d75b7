package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var (
	kinds = scheme.New()
	today = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	blog  = requestFor("team", "blog")
)

// store holds a schedule and a FleetOperation that each keep one point, and three points of the schedule's: a, b and the newest, c.
type store struct {
	client.WithWatch
	t *testing.T
}

func newStore(t *testing.T) store {
	tracker := clienttesting.NewObjectTracker(kinds, serializer.NewCodecFactory(kinds).UniversalDecoder())
	builder := fake.NewClientBuilder().WithScheme(kinds).WithObjectTracker(tracker)
	op, point := &opsv1alpha1.Operation{}, &opsv1alpha1.RestorePoint{}
	for _, i := range append(Indexes(),
		// These stand for the server's field selectors.
		index(point, "status.source.instance", func(p *opsv1alpha1.RestorePoint) string { return p.Status.Source.Instance }),
		index(op, "spec.type", func(op *opsv1alpha1.Operation) string { return string(op.Spec.Type) }),
		index(op, "spec.targetRef.name", func(op *opsv1alpha1.Operation) string { return op.Spec.TargetRef.Name }),
		index(op, "status.phase", func(op *opsv1alpha1.Operation) string { return string(op.Status.Phase) }),
	) {
		builder.WithIndex(i.Object, i.Name, i.Keys)
	}
	s := store{builder.Build(), t}
	s.add(&opsv1alpha1.OperationSchedule{}, `{metadata: {namespace: team, name: nightly, uid: nightly-1}, spec: {retention: {last: 1}}}`)
	s.add(&opsv1alpha1.FleetOperation{}, `{metadata: {name: platform, uid: platform-1}, spec: {retention: {last: 1}}}`)
	s.add(&opsv1alpha1.Cluster{}, `{metadata: {name: cluster}, spec: {clusterId: here}}`)
	for i, name := range []string{"a", "b", "c"} {
		s.addPoint(name, today.AddDate(0, 0, i-3))
	}
	return s
}

func (s store) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s store) add(object client.Object, text string) {
	s.t.Helper()
	s.must(yaml.UnmarshalStrict([]byte(text), object))
	s.must(s.Create(s.t.Context(), object))
}

func (s store) addPoint(name string, takenAt time.Time) {
	s.add(&opsv1alpha1.RestorePoint{}, fmt.Sprintf(`{metadata: {namespace: team, name: %s, uid: point-%[1]s}, spec: {deletionPolicy: Retain},
		status: {namespaceUID: team-1, engine: velero, engineRef: {kind: Backup, name: %[1]s}, takenAt: %q,
			conditions: [{type: Restorable, status: "True", reason: Available}],
			source: {clusterId: here, namespaceUID: team-1, instance: blog, instanceUID: blog-1, operationUID: op-%[1]s, scheduleUID: nightly-1}}}`,
		name, takenAt.Format(time.RFC3339)))
}

// apply makes a change that is worded as in "point a,b {spec: {pinned: true}}". An Operation or an instance is created.
func (s store) apply(change string) {
	s.t.Helper()
	kind, text, _ := strings.Cut(change, " ")
	var objects []client.Object
	switch kind {
	case "operation":
		s.add(&opsv1alpha1.Operation{}, text)
	case "instance":
		s.add(&appsv1alpha1.ApplicationInstance{}, text)
	case "schedule":
		objects = append(objects, &opsv1alpha1.OperationSchedule{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "nightly"}})
	case "fleet":
		objects = append(objects, &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "platform"}})
	case "point":
		var names string
		names, text, _ = strings.Cut(text, " ")
		for name := range strings.SplitSeq(names, ",") {
			objects = append(objects, &opsv1alpha1.RestorePoint{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}})
		}
	}
	for _, object := range objects {
		if text == "gone" || text == "anew" {
			s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(object), object))
			s.must(s.Delete(s.t.Context(), object))
			object.SetUID("another")
			if object.SetResourceVersion(""); text == "anew" {
				s.must(s.Create(s.t.Context(), object))
			}
			continue
		}
		patch, err := yaml.YAMLToJSON([]byte(text))
		s.must(err)
		s.must(s.Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, patch)))
	}
}

func (s store) left() string {
	var points opsv1alpha1.RestorePointList
	s.must(s.List(s.t.Context(), &points))
	var names []string
	for _, point := range points.Items {
		names = append(names, point.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// reconciler writes to the store, which deletes a point only with its data.
func (s store) reconciler(cache client.Reader) *Reconciler {
	writer := interceptor.NewClient(s, interceptor.Funcs{
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			stored := &opsv1alpha1.RestorePoint{}
			if s.must(c.Get(ctx, client.ObjectKeyFromObject(object), stored)); stored.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete {
				s.t.Errorf("point %s is deleted without its data", stored.Name)
			}
			return c.Delete(ctx, object, options...)
		},
	})
	return &Reconciler{Cache: cache, Live: s, Writer: writer, Events: &events.FakeRecorder{}, Clock: clocktesting.NewFakePassiveClock(today)}
}

func TestWhatIsDeleted(t *testing.T) {
	const (
		all     = "a b c"
		ofFleet = `point a,b,c {status: {source: {scheduleUID: null, fleetOperation: platform, fleetOperationUID: platform-1}}}`
		held    = ` {metadata: {annotations: {ops.vworkspace.io/retention-held: ""}}}`
	)
	source := func(points, fields string) string { return "point " + points + " {status: {source: {" + fields + "}}}" }
	unrestorable := func(points, reason string) string {
		return "point " + points + ` {status: {conditions: [{type: Restorable, status: "False", reason: ` + reason + `}]}}`
	}
	backupOfC := func(phase string) string {
		return `operation {metadata: {namespace: team, name: c, uid: op-c}, spec: {type: Backup, targetRef: {name: blog}},
			status: {phase: ` + phase + `}}`
	}
	restore := func(namespace, phase, facts string) string {
		return fmt.Sprintf(`operation {metadata: {namespace: %s, name: back}, spec: {type: Restore, engine: velero},
			status: {phase: %s, admitted: {facts: {%s}}}}`, namespace, phase, facts)
	}
	startsFromA := func(phase string) string {
		return `instance {metadata: {namespace: other, name: copy}, spec: {restoreFrom: {namespace: team, name: a}},
			status: {restore: {phase: ` + phase + `}}}`
	}
	const ofA = "restorePoint: a.neighbour, restorePointOperationUID: op-a"
	for name, c := range map[string]struct {
		changes []string
		want    string
		// isFromCache is set if only the cache is asked for the changes.
		isFromCache bool
	}{
		"a schedule's":       {want: "c"},
		"a FleetOperation's": {changes: []string{ofFleet}, want: "c"},

		"a wider retention":            {changes: []string{`schedule {spec: {retention: {last: 2}}}`}, want: "b c"},
		"no retention":                 {changes: []string{`schedule {spec: {retention: null}}`}, want: all},
		"a suspended schedule":         {changes: []string{`schedule {spec: {suspend: true}}`}, want: all},
		"a held schedule":              {changes: []string{"schedule" + held}, want: all},
		"a deleted schedule":           {changes: []string{"schedule gone"}, want: all},
		"a schedule made anew":         {changes: []string{"schedule anew"}, want: all},
		"a deleted FleetOperation":     {changes: []string{ofFleet, "fleet gone"}, want: all},
		"a FleetOperation made anew":   {changes: []string{ofFleet, "fleet anew"}, want: all},
		"a suspended FleetOperation":   {changes: []string{ofFleet, `fleet {spec: {suspend: true}}`}, want: all},
		"a cancelled FleetOperation":   {changes: []string{ofFleet, `fleet {spec: {cancel: true}}`}, want: all},
		"an unapproved FleetOperation": {changes: []string{ofFleet, `fleet {spec: {approvals: {required: true}}}`}, want: all},
		"the owner's time zone": {
			changes: []string{
				`schedule {spec: {timeZone: Asia/Tokyo, retention: {last: 0, daily: 3}}}`, `point b {status: {takenAt: "2026-03-08T16:00:00Z"}}`,
			},
			want: "a c",
		},

		"a person's":             {changes: []string{source("a", "scheduleUID: null")}, want: "a c"},
		"a person's is no newer": {changes: []string{source("c", "scheduleUID: null")}, want: "b c"},
		"another schedule's":     {changes: []string{source("a,b", "scheduleUID: other")}, want: all},
		"a lost namespace's":     {changes: []string{source("a,b", "namespaceUID: team-0")}, want: all},
		"another cluster's":      {changes: []string{source("a,b", "clusterId: there")}, want: all},
		"from before the ID":     {changes: []string{source("a,b", "clusterId: null")}, want: "c"},
		"an earlier instance's":  {changes: []string{source("a,b", "instanceUID: blog-0")}, want: "b c"},
		"another engine's":       {changes: []string{`point a,b {status: {engine: snapshot}}`}, want: "b c"},

		"a pinned one":                {changes: []string{`point a {spec: {pinned: true}}`}, want: "a c"},
		"the newest is gone":          {changes: []string{"point c gone"}, want: "b"},
		"the newest is being deleted": {changes: []string{`point c {metadata: {finalizers: [a.b/c]}}`, "point c gone"}, want: "b c"},
		"the newest has failed":       {changes: []string{unrestorable("c", "Failed")}, want: "b c"},
		"old failures":                {changes: []string{unrestorable("a", "Failed"), unrestorable("b", "VolumesMissed")}, want: "c"},
		"a bucket out of reach":       {changes: []string{unrestorable("a,b", "LocationUnavailable")}, want: all},
		"a Backup that still runs":    {changes: []string{backupOfC("Running")}, want: "b c"},
		"a Backup that has failed":    {changes: []string{backupOfC("Failed")}, want: "b c"},
		"a Backup that has succeeded": {changes: []string{backupOfC("Succeeded")}, want: "c"},
		"the newest verified": {
			changes: []string{`point a {status: {conditions: [{type: Restorable, status: "True"}, {type: Verified, status: "True"}]}}`}, want: "a c",
		},

		"a pending Restore":           {changes: []string{restore("team", "Pending", ofA)}, want: "a c"},
		"another namespace's Restore": {changes: []string{restore("other", "Running", ofA)}, want: "a c"},
		"a finished Restore":          {changes: []string{restore("team", "Failed", ofA)}, want: "c"},
		"a Restore without a point":   {changes: []string{restore("team", "Running", "")}, want: all},
		"a Restore by Velero's name":  {changes: []string{restore("other", "Running", "backupName: b")}, want: "b c"},
		"an instance that waits":      {changes: []string{startsFromA("Pending")}, want: "a c", isFromCache: true},
		"an instance that is filled":  {changes: []string{startsFromA("Done")}, want: "c"},
	} {
		// A cache that has seen none of the changes must lead to no other deletion.
		for _, isStale := range []bool{false, true} {
			if isStale && c.isFromCache {
				continue
			}
			t.Run(fmt.Sprintf("%s, stale=%t", name, isStale), func(t *testing.T) {
				live := newStore(t)
				cache := live
				if isStale {
					cache = newStore(t)
				}
				for _, change := range c.changes {
					live.apply(change)
				}
				_, err := live.reconciler(cache).Reconcile(t.Context(), blog)
				if live.must(err); live.left() != c.want {
					t.Errorf("%q are left, want %q", live.left(), c.want)
				}
			})
		}
	}
}

func TestNothingIsDeletedWhileAReadFails(t *testing.T) {
	outage := errors.New("the server is down")
	for _, failing := range []string{"OperationSchedule", "RestorePointList", "OperationList"} {
		s := newStore(t)
		r := s.reconciler(s)
		r.Live = interceptor.NewClient(s, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
				if strings.HasSuffix(fmt.Sprintf("%T", object), failing) {
					return outage
				}
				return c.Get(ctx, key, object)
			},
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if strings.HasSuffix(fmt.Sprintf("%T", list), failing) {
					return outage
				}
				return c.List(ctx, list, options...)
			},
		})
		if _, err := r.Reconcile(t.Context(), blog); !errors.Is(err, outage) || s.left() != "a b c" {
			t.Errorf("without %s: got %v, and %q are left", failing, err, s.left())
		}
	}
}

func TestAPinAfterTheLastReadWins(t *testing.T) {
	s := newStore(t)
	r := s.reconciler(s)
	r.Writer = interceptor.NewClient(s, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			s.apply(`point a {spec: {pinned: true}}`)
			return c.Patch(ctx, object, patch)
		},
	})
	result, err := r.Reconcile(t.Context(), blog)
	if s.must(err); s.left() != "a b c" || result.RequeueAfter == 0 {
		t.Errorf("%q are left, and the result is %+v", s.left(), result)
	}
}

func TestABacklogIsDeletedInPartsAndThenNothingIsAsked(t *testing.T) {
	s := newStore(t)
	for i := range maxDeletions {
		s.addPoint(fmt.Sprint("old-", i), today.AddDate(-1, 0, i))
	}
	r := s.reconciler(s)
	result, err := r.Reconcile(t.Context(), blog)
	if s.must(err); s.left() != "a b c" || result.RequeueAfter == 0 {
		t.Fatalf("%q are left, and the result is %+v", s.left(), result)
	}
	_, err = r.Reconcile(t.Context(), blog)
	s.must(err)
	r.Live, r.Writer = nil, nil
	result, err = r.Reconcile(t.Context(), blog)
	if s.must(err); s.left() != "c" || !result.IsZero() {
		t.Errorf("%q are left, and the result is %+v", s.left(), result)
	}
}
